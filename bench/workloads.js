// What api.js and stock.js each do to their cloud, as a member of a project.
import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from '../dist/client/api-client.js';
import { createNet, createRouter, prepareConnection } from '../dist/lab/provisioning.js';
import { ikePolicy, siteConnection, vpnService } from '../dist/model/vpn.js';
import { PSK } from '../test/support/world.js';
import { rounds, timed } from './figures.js';
import { connect, load } from './load.js';

const SITES = 10;
const PER_SITE = 100;
const WARM_UP = { seconds: 3 };
const MEASURED = { seconds: 5 };

/** `cloud` has url, token, externalId, peer, serverMemory(), agentMemory() and stopAgents(). */
export async function runWorkloads(cloud) {
  const api = new Client(cloud.url, cloud.token);
  const sites = [];
  for (let number = 0; number < SITES; number++) sites.push(await addSite(cloud, api, sites));
  const agentMemory = await cloud.agentMemory();
  // Or the agents' attempts to reach a thousand peers would be most of what is measured.
  await cloud.stopAgents();

  const steady = async (request) => {
    await load(cloud, request, WARM_UP);
    return load(cloud, request, MEASURED);
  };
  const shown = await steady((n) => ['GET', `${siteConnection.path}/${sites[n % SITES].id}`]);
  const policies = await steady((n) => ['POST', ikePolicy.path, { ikepolicy: { name: `policy ${n}` } }]);
  const post = (siteOf, count) =>
    load(
      cloud,
      (n) => {
        const address = `198.18.${n >> 7}.${1 + (n & 127)}`;
        const attributes = { ...sites[siteOf(n)].attributes, peer_address: address, peer_id: address };
        return ['POST', siteConnection.path, { [siteConnection.singular]: attributes }];
      },
      { count },
    );
  // All clients work on one router at a time: they wait for the same lock, but can share transactions.
  const connections = await post((n) => Math.floor(n / (PER_SITE - 1)), SITES * (PER_SITE - 1));
  const send = connect(cloud.url, cloud.token);
  const listed = JSON.parse(await send('GET', siteConnection.path))[siteConnection.plural].length;
  if (listed !== SITES * PER_SITE) throw new Error(`The list has ${listed} connections.`);
  const lists = await rounds(30, () => timed(() => send('GET', siteConnection.path)));
  await send.close();
  const serverMemory = await cloud.serverMemory();
  const spread = await post((n) => n % SITES, 500);

  return {
    'POST of a first connection to ACTIVE': { times: sites.map(({ activeMs }) => activeMs) },
    'POST of a service': { times: sites.map(({ serviceMs }) => serviceMs) },
    'GET of a connection, 16 clients': shown,
    'POST of a policy, 16 clients': policies,
    'POST of a connection, 16 clients': connections,
    'List of 1,000 connections': { times: lists },
    'Server memory, after all that': { mib: serverMemory },
    'Memory of an agent, without IKE daemons': { mib: agentMemory },
    'POST of a connection, 16 clients on 10 routers': spread,
  };
}

/** A new router, its first service, and its first connection to a peer that is ready. */
async function addSite({ externalId, peer }, api, earlier) {
  const cidr = `10.50.${earlier.length}.0/24`;
  const { subnetIds } = await createNet(api, {}, [cidr]);
  const router_id = await createRouter(api, externalId, subnetIds);
  let service;
  const serviceMs = await timed(async () => (service = await api.create(vpnService, { router_id })));
  const farSide = { gateway: service.external_v4_ip, psk: PSK, children: [[peer.cidr, cidr]] };
  await peer.configure(...earlier.map((site) => site.farSide), farSide);
  const desired = { peerAddress: peer.address, peerCidrs: [peer.cidr], psk: PSK };
  const attributes = await prepareConnection(api, { subnetIds, service }, desired);

  const start = performance.now();
  const { id } = await api.create(siteConnection, attributes);
  while ((await api.show(siteConnection, id)).status !== 'ACTIVE') {
    const waited = performance.now() - start;
    if (waited > 180_000) throw new Error(`Connection ${id} has not come up.`);
    // A slow cloud is polled seldom, so that the polls do not slow it further.
    await sleep(Math.max(5, waited / 50));
  }
  return { id, attributes, farSide, serviceMs, activeMs: performance.now() - start };
}
