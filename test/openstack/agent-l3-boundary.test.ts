// Culvert's firewall among neutron-l3-agent's own rules. Each test goes on from the last.
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { createServer, type Server } from 'node:http';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { ip } from '../../dist/linux/ip.js';
import { port } from '../../dist/model/network.js';
import { siteConnection } from '../../dist/model/vpn.js';
import { Probes, runIn } from './support/probes.js';
import { CTL_NAMESPACE, Stock } from './support/stock.js';
import { startAgent } from './support/swap.js';

/** They cover the LAN and the metadata address. */
const PEER_CIDRS = ['10.0.0.0/8', '169.0.0.0/8'];

const probes = new Probes();
const metadataAgents: Server[] = [];
let stock: Stock;
let site: Awaited<ReturnType<Stock['addSite']>>;
let exposed: Awaited<ReturnType<Stock['addMachine']>>;
let floating: Awaited<ReturnType<Stock['addFloatingIp']>>;
let peer: Awaited<ReturnType<Stock['addPeer']>>;
let uplink: Awaited<ReturnType<Stock['addUplinkHost']>>;
let connection: { id: string };
let withoutConnection: Awaited<ReturnType<typeof otherTraffic>>;

/** What the L3 agent's proxy passes a machine's request to. It answers with that machine's address. */
async function mockMetadataAgent(n) {
  const path = join(stock.dir, `host${n}`, 'neutron', 'metadata_proxy');
  rmSync(path, { force: true });
  const server = createServer(({ headers }, response) => response.end(headers['x-forwarded-for']));
  metadataAgents.push(server);
  await once(server.listen(path), 'listening');
}

/** All that is for no peer. */
async function otherTraffic() {
  const { namespace, address } = site.machine;
  const curl = ['-sS', '-m', '5', '--noproxy', '*', 'http://169.254.169.254/'];
  return {
    metadata: await runIn(namespace, 'curl', ...curl).catch(String),
    snat: await probes.ask(namespace, uplink.address),
    floatingOut: await probes.ask(exposed.namespace, uplink.address),
    floatingIn: await probes.ask(uplink.namespace, floating.address),
    floatingFromLan: await probes.ask(namespace, floating.address),
    inbound: await probes.inject(uplink, { to: address, via: site.gateway }),
  };
}

beforeAll(async () => {
  stock = await Stock.up(['--l3', '--agents', '0', '--metadata']);
  for (const n of [1, 2]) await Promise.all([startAgent(stock, n), mockMetadataAgent(n)]);
  site = await stock.addSite(1, { api: stock.admin });
  exposed = await stock.addMachine('exposed', 'host1', site.networkId);
  floating = await stock.addFloatingIp(exposed);
  [peer, uplink] = [await stock.addPeer(1), await stock.addUplinkHost()];
  await peer.addAddress('169.0.0.1');
  await probes.listen('machine', site.machine.namespace);
  await probes.listen('exposed', exposed.namespace);
  await probes.listen('far', peer.hostNamespace);
  await probes.listen('uplink', uplink.namespace);
});

afterAll(async () => {
  probes.stop();
  for (const server of metadataAgents) server.close();
  await stock?.release();
});

test('without a connection, the router gives metadata, SNAT and floating IPs', async () => {
  await expect.poll(otherTraffic).toMatchObject({
    // The proxy listens on an IPv6 socket.
    metadata: `::ffff:${site.machine.address}`,
    snat: `uplink from ${site.gateway}`,
    floatingOut: `uplink from ${floating.address}`,
    floatingIn: `exposed from ${uplink.address}`,
  });
  withoutConnection = await otherTraffic();
});

test("IKE keeps ports 500 and 4500, though the router's SNAT picks random ones", async () => {
  connection = await stock.connect(
    site,
    peer,
    { peerCidrs: PEER_CIDRS },
    { children: [[PEER_CIDRS.join(), site.cidr]] },
  );
  await probes.answers(site.machine.namespace, peer.host, `far from ${site.machine.address}`);
  const [{ host }] = (await stock.admin.request('GET', `routers/${site.routerId}/l3-agents`)).agents;
  const inRouter = ['ip', 'netns', 'exec', `qrouter-${site.routerId}`];
  expect(await stock.run(`host${host.at(-1)}`, ...inRouter, 'iptables-save', '-t', 'nat')).toContain(
    `--to-source ${site.gateway} --random-fully`,
  );
  const sources = [...peer.log.matchAll(/received packet: from (\S+)/g)].map(([, source]) => source);
  expect(new Set(sources)).toEqual(new Set([`${site.gateway}[500]`, `${site.gateway}[4500]`]));
});

test('metadata, SNAT and floating IPs work under covering peer CIDRs as without a connection', async () => {
  expect(await otherTraffic()).toEqual(withoutConnection);
  await probes.answers(exposed.namespace, peer.host, `far from ${exposed.address}`);
  await probes.answers(peer.hostNamespace, exposed.address, `exposed from ${peer.host}`);
});

test("the uplink's forged packets neither enter the tunnel nor pass for the peer's", async () => {
  const via = site.gateway;
  expect([
    await probes.inject(uplink, { from: '10.1.0.77', to: peer.host, via }),
    await probes.inject(uplink, { from: '10.101.0.77', to: site.machine.address, via }),
    await probes.inject(uplink, { from: '10.101.0.77', to: floating.address, via }),
  ]).toEqual([[], [], []]);
});

test('a disabled connection leaves the other traffic alone too', async () => {
  await stock.becomes(stock.admin, connection, 'ACTIVE');
  await stock.admin.update(siteConnection, connection.id, { admin_state_up: false });
  await probes.answers(site.machine.namespace, peer.host, 'no answer');
  expect(await otherTraffic()).toEqual(withoutConnection);
  await stock.admin.remove(siteConnection, connection.id);
});

test("a distributed router sends a floating IP's traffic round the tunnel, unless the machine routes it to the SNAT port", async () => {
  const dvr = await stock.addSite(3, { api: stock.admin, router: { distributed: true } });
  const far = await stock.addPeer(3);
  const { namespace, address } = dvr.machine;
  await probes.listen('far-3', far.hostNamespace);
  // The external network's gateway answers for the far host, so it shows what has left in clear.
  await probes.listen('internet', CTL_NAMESPACE);
  await ip(CTL_NAMESPACE, [['address', 'add', `${far.host}/32`, 'dev', 'lo']]);
  onTestFinished(() => ip(CTL_NAMESPACE, [['address', 'delete', `${far.host}/32`, 'dev', 'lo']]));
  await stock.connect(dvr, far);
  await probes.answers(namespace, far.host, `far-3 from ${address}`);

  const floatingIp = await stock.addFloatingIp(dvr.machine);
  await expect
    .poll(() => probes.inject({ namespace, address }, { to: far.host, via: '10.3.0.1' }))
    .toEqual(['internet']);
  const [snat] = await stock.admin.list(port, `device_id=${dvr.routerId}&device_owner=network:router_centralized_snat`);
  await ip(namespace, [['route', 'add', far.cidr, 'via', snat.fixed_ips[0].ip_address]]);
  await probes.answers(namespace, far.host, `far-3 from ${address}`);
  await probes.answers(namespace, uplink.address, `uplink from ${floatingIp.address}`);
});
