// What one project's allowed use costs the agent, and what it does to another project's router on the same host.
// The provider is l3, with server, MariaDB, RabbitMQ and the peer on the same cores.
import { setTimeout as sleep } from 'node:timers/promises';
import { createNet, createSite, prepareConnection } from '../dist/lab/provisioning.js';
import { siteConnection } from '../dist/model/vpn.js';
import { waitFor } from '../dist/runtime/wait.js';
import { Cloud } from '../test/support/cloud.js';
import { PSK } from '../test/support/world.js';
import { cpuOf, memoryOf, report, rounded, rounds, timed } from './figures.js';

const CONNECTIONS = 8;
/** On each side, which makes 900 pairs. */
const SUBNETS = 30;
const IDLE_SECONDS = 60;
const PATIENT = { timeoutMs: 300_000, everyMs: 100 };

const cloud = new Cloud({ provider: 'l3', cluster: true, hosts: 1, config: '[DEFAULT]\ndebug = false\n' });
const [host] = cloud.lab.hosts;
const heavy = [];

const numbered = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** A router whose IKEv1 peers never answer. */
async function addHeavyRouter(api) {
  const cidrs = numbered(SUBNETS, (index) => `10.100.${index}.0/24`);
  const site = await createSite(api, 'heavy', cloud.wan.id, (await createNet(api, {}, cidrs)).subnetIds);
  for (let number = 0; number < CONNECTIONS; number++) {
    const peerCidrs = numbered(SUBNETS, (index) => `10.${110 + number}.${index}.0/24`);
    const desired = { peerAddress: `203.0.113.${200 + number}`, peerCidrs, psk: PSK, ike: { ike_version: 'v1' } };
    await api.create(siteConnection, await prepareConnection(api, site, desired));
  }
  heavy.push(site);
}

function allUnreachable(api) {
  const listed = () => api.list(siteConnection, 'status_reason=peer_unreachable&fields=id');
  return waitFor(
    'every peer to be silent',
    async () => (await listed()).length === heavy.length * CONNECTIONS,
    PATIENT,
  );
}

async function idleCost() {
  const daemons = heavy.map(({ routerId }) => cloud.daemonPid(host, routerId));
  const spent = () => [cpuOf(host.agent.pid), daemons.reduce((sum, pid) => sum + cpuOf(pid), 0)];
  const before = spent();
  await sleep(IDLE_SECONDS * 1000);
  const [agent, ike] = spent().map((now, index) => rounded((100 * (now - before[index])) / IDLE_SECONDS));
  const mib = Math.round(memoryOf(host.agent.pid));
  console.log(
    `  Idle: the agent and its programs ${agent}% of a core, the IKE daemons ${ike}%; the agent has ${mib} MiB`,
  );
}

try {
  await cloud.start();
  const peer = await cloud.addPeer(2);
  const { subnetIds } = await createNet(cloud.api, {}, ['10.1.0.0/24']);
  const site = cloud.use(await createSite(cloud.api, 'neighbour', cloud.wan.id, subnetIds));
  await peer.configure(cloud.farSide(peer));
  const desired = { peerAddress: peer.address, peerCidrs: [peer.cidr], psk: PSK };
  const attributes = await prepareConnection(cloud.api, site, desired);
  const toActive = async () => {
    let connection;
    const time = await timed(
      async () => (connection = await cloud.active(await cloud.api.create(siteConnection, attributes))),
    );
    await cloud.api.remove(siteConnection, connection.id);
    await waitFor('its SA to go', async () => (await peer.negotiated()).length === 0, PATIENT);
    // The rounds must meet the silent peers' retransmissions, which come every 10 s.
    await sleep(300);
    return time;
  };
  await rounds(10, toActive);
  report("Alone, the neighbour's POST to ACTIVE", await rounds(40, toActive));

  const api = cloud.lab.admin();
  api.create = (resource, fields) => cloud.api.create(resource, { ...fields, project_id: 'heavy' });
  for (const routers of [1, 10]) {
    while (heavy.length < routers) await addHeavyRouter(api);
    await allUnreachable(api);
    console.log(`${routers * CONNECTIONS} connections of ${SUBNETS ** 2} pairs to silent peers`);
    await idleCost();
    report("  The neighbour's POST to ACTIVE", await rounds(40, toActive));
  }
} finally {
  await cloud.destroy();
}
