// One agent with 200 routers and 1,000 tunnels, each with an IKE SA of its own: five peers that every router connects to.
// The provider is l3, so the agent builds the routers too. Server, MariaDB, RabbitMQ and the peers share its cores.
import { appendFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { createNet, createSite, prepareConnection } from '../dist/lab/provisioning.js';
import { siteConnection } from '../dist/model/vpn.js';
import { waitFor } from '../dist/runtime/wait.js';
import { Cloud } from '../test/support/cloud.js';
import { PSK } from '../test/support/world.js';
import { cpuOf, memoryOf, report, rounded, rounds, timed } from './figures.js';

const ROUTERS = 200;
const METRICS = '100.127.0.1:9180';
const PATIENT = { timeoutMs: 300_000, everyMs: 100 };
/** Two full checks of every router, at the default interval. */
const IDLE_SECONDS = 120;

const config = `[DEFAULT]\nagent_down_time = 3600\n`;
const cloud = new Cloud({ provider: 'l3', cluster: true, hosts: 1, config });
const [host] = cloud.lab.hosts;
const sites = [];
const peers = [];
let spare;

async function grow(routers) {
  const fresh = [];
  for (let number = sites.length; number < routers; number++) {
    const cidr = `10.100.${number}.0/24`;
    const { subnetIds } = await createNet(cloud.api, {}, [cidr]);
    const site = { ...(await createSite(cloud.api, `site ${number}`, cloud.wan.id, subnetIds)), cidr };
    for (const peer of peers) await cloud.connect(peer, { subnetIds }, site);
    fresh.push(site);
  }
  sites.push(...fresh);
  for (const peer of [...peers, spare]) {
    const farSide = ({ service, cidr }) => ({
      gateway: service.external_v4_ip,
      psk: PSK,
      children: [[peer.cidr, cidr]],
    });
    await peer.configure(...(peer === spare ? sites.slice(0, 1) : sites).map(farSide));
  }
}

/** Only as many as are missing are listed, so that the polls cost little. */
function allActive() {
  const query = 'status=DOWN&status=PENDING_CREATE&fields=id&limit=1';
  return waitFor('every tunnel', async () => (await cloud.api.list(siteConnection, query)).length === 0, PATIENT);
}

/** By the agent's own word, which it has from its daemons. */
function allAdopted() {
  const adopted = async () => {
    const text = await fetch(`http://${METRICS}/metrics`).then((answer) => answer.text(), String);
    return text.includes(`culvert_host_tunnels{state="active"} ${sites.length * peers.length}\n`);
  };
  return waitFor('the adoption', adopted, PATIENT);
}

async function oneChange() {
  const desired = { peerAddress: spare.address, peerCidrs: [spare.cidr], psk: PSK };
  const attributes = await prepareConnection(cloud.api, sites[0], desired);
  const times = await rounds(40, async () => {
    let connection;
    const time = await timed(
      async () => (connection = await cloud.active(await cloud.api.create(siteConnection, attributes))),
    );
    await cloud.api.remove(siteConnection, connection.id);
    await waitFor('its SA to go', async () => (await spare.negotiated()).length === 0, { timeoutMs: 60_000 });
    return time;
  });
  report(`POST of one more connection to ACTIVE, beside ${sites.length * peers.length} tunnels`, times.slice(10));
}

async function quiet() {
  const resting = async () => {
    const before = cpuOf(host.agent.pid);
    await sleep(1000);
    return cpuOf(host.agent.pid) - before < 0.05;
  };
  await waitFor('the agent to rest', resting, PATIENT);
}

const seconds = (ms) => `${rounded(ms / 1000)} s`;

try {
  await cloud.start();
  for (const number of [2, 3, 4, 5, 6]) peers.push(await cloud.addPeer(number));
  spare = await cloud.addPeer(7);
  await grow(2);
  await allActive();
  await oneChange();

  // The agent starts from cold for all but those two routers, and so does each of them after this.
  await cloud.lab.crash(host);
  await grow(ROUTERS);
  const cold = await timed(async () => {
    await cloud.lab.boot(host);
    await allActive();
  });
  const atPeers = (await Promise.all(peers.map((peer) => peer.negotiated()))).flat().length;
  console.log(`From cold to all ACTIVE: ${seconds(cold)}, and the peers have ${atPeers} SAs`);
  await quiet();
  await oneChange();

  await host.agent.stop();
  appendFileSync(host.configFile, `[metrics]\nlisten = ${METRICS}\n`);
  const restart = performance.now();
  await host.agent.launch();
  await allAdopted();
  const adoptedMs = performance.now() - restart;
  await quiet();
  console.log(`From a restart to all adopted: ${seconds(adoptedMs)}; to rest: ${seconds(performance.now() - restart)}`);

  const spent = () => [true, false].map((alone) => cpuOf(host.agent.pid, { alone }));
  const before = spent();
  await sleep(IDLE_SECONDS * 1000);
  const [own, all] = spent().map((now, index) => rounded((100 * (now - before[index])) / IDLE_SECONDS));
  const mib = Math.round(memoryOf(host.agent.pid));
  console.log(`Idle: ${own}% of a core, ${all}% with the programs that it runs; ${mib} MiB`);
  const daemons = sites.map(({ routerId }) => cloud.daemonPid(host, routerId));
  console.log(`Its IKE daemons: ${Math.round(memoryOf(...daemons))} MiB`);
} finally {
  await cloud.destroy();
}
