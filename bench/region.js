// Two servers, MariaDB and RabbitMQ with 500 simulated agents, 20,000 routers and 100,000 connections. The provider is l3.
import { setTimeout as sleep } from 'node:timers/promises';
import { createNet, createSite, flat, prepareConnection } from '../dist/lab/provisioning.js';
import { siteConnection } from '../dist/model/vpn.js';
import { Cloud } from '../test/support/cloud.js';
import { cpuOf, memoryOf, report, rounded, rounds, timed } from './figures.js';
import { connect } from './load.js';
import { copierOf } from './populate.js';
import { HEARTBEAT_MS, SimulatedAgent } from './simulated-agent.js';

const AGENTS = 500;
const ROUTERS = 20_000;
const PER_ROUTER = 5;

const mariadbFlags = ['--innodb-buffer-pool-size=2G', '--innodb-log-file-size=512M'];
const cloud = new Cloud({ provider: 'l3', cluster: true, hosts: 1, mariadbFlags });
const { lab } = cloud;
const hostOf = (number) => `vpn-host-${1 + (number % AGENTS)}`;
let agents = [];

/** What `work` costs each part, in processor seconds. */
async function costOf(work) {
  const parts = {
    servers: lab.servers.map(({ service }) => service.pid),
    MariaDB: [lab.mariadb.pid],
    RabbitMQ: [lab.rabbit.pid],
  };
  const read = () => Object.values(parts).map((pids) => pids.reduce((sum, pid) => sum + cpuOf(pid), 0));
  const before = read();
  const ms = await timed(work);
  const spent = read().map((seconds, index) => `${Object.keys(parts)[index]} ${rounded(seconds - before[index])}`);
  return `${rounded(ms / 1000)} s, with processor seconds for ${spent.join(', ')}`;
}

async function changes(site, attributes, size) {
  const { api } = cloud;
  const times = await rounds(150, async () => {
    let id;
    return {
      'POST of a connection': await timed(async () => ({ id } = await api.create(siteConnection, attributes))),
      'PUT of its key': await timed(() => api.update(siteConnection, id, { psk: 'another' })),
      'DELETE of it': await timed(() => api.remove(siteConnection, id)),
      'A page of 100 connections': await timed(() => api.list(siteConnection, `limit=100&marker=${site.middle}`)),
    };
  });
  for (const what of Object.keys(times[0]))
    report(
      `${what}, among ${size}`,
      times.slice(50).map((each) => each[what]),
    );
  const routers = await rounds(30, () =>
    timed(() => api.request('POST', 'routers', { router: { external_gateway_info: { network_id: site.externalId } } })),
  );
  report(`POST of a router, which places it, among ${size}`, routers);
}

async function wholeList() {
  const { url, service } = lab.servers[0];
  const send = connect(url, lab.adminToken);
  let [peak, count] = [0, 0];
  const sampling = setInterval(() => (peak = Math.max(peak, memoryOf(service.pid))), 50);
  const before = memoryOf(service.pid);
  let text;
  const ms = await timed(async () => (text = await send('GET', siteConnection.path)));
  clearInterval(sampling);
  count = JSON.parse(text)[siteConnection.plural].length;
  await send.close();
  console.log(
    `A list of all ${count}: ${rounded(ms / 1000)} s, and the server went from ${Math.round(before)} MiB to at most ${Math.round(peak)}`,
  );
}

try {
  await lab.start();
  const api = lab.admin();
  cloud.api = api;
  const [{ configurations }] = await cloud.agents();
  const launch = () =>
    Array.from({ length: AGENTS }, (_, number) => new SimulatedAgent(lab.rabbit.url, hostOf(number), configurations));
  const phaseOf = (number) => (HEARTBEAT_MS * number) / AGENTS;
  await lab.hosts[0].agent.stop();
  agents = launch();
  await Promise.all(agents.map((agent, number) => agent.register(phaseOf(number))));

  const { id: externalId } = await createNet(api, { 'router:external': true, ...flat('wan') }, ['198.18.0.0/15']);
  const site = await createSite(api, 'site', externalId, (await createNet(api, {}, ['10.1.0.0/24'])).subnetIds);
  const attributes = await prepareConnection(api, site, {
    peerAddress: '203.0.113.1',
    peerCidrs: ['10.2.0.0/24'],
    psk: 'a key',
  });
  const made = await rounds(PER_ROUTER, () => api.create(siteConnection, attributes));
  const place = { externalId, middle: made.map(({ id }) => id).sort()[0] };
  const copy = await copierOf(lab, externalId, site, hostOf);

  await copy(1, 1000 / PER_ROUTER);
  await changes(place, attributes, '1,000');
  await copy(1000 / PER_ROUTER, ROUTERS);
  await changes(place, attributes, '100,000');
  await wholeList();

  for (const agent of agents) agent.heartbeatTimes = [];
  console.log(`Only heartbeats: ${await costOf(() => sleep(HEARTBEAT_MS))}`);
  report(
    'A heartbeat',
    agents.flatMap(({ heartbeatTimes }) => heartbeatTimes),
  );

  await Promise.all(agents.map((agent) => agent.stop()));
  let counts;
  const restart = async (agent, number) => {
    await agent.register(phaseOf(number));
    return agent.sync();
  };
  const total = (numbers) => numbers.reduce((sum, each) => sum + each, 0);
  const progress = setInterval(
    () => console.error(`  ${total(agents.map(({ reported }) => reported))} reported`),
    30_000,
  ).unref();
  const cost = await costOf(async () => {
    agents = launch();
    counts = await Promise.all(agents.map(restart));
  });
  clearInterval(progress);
  console.log(`All agents restart, and fetch and report ${total(counts)} routers: ${cost}`);
  const deaths = total(lab.servers.map(({ service }) => service.log.split('An agent is dead').length - 1));
  console.log(
    `Meanwhile ${total(agents.map(({ retries }) => retries))} calls were repeated, and ${deaths} agents were taken for dead`,
  );
  report(
    'A heartbeat meanwhile',
    agents.flatMap(({ heartbeatTimes }) => heartbeatTimes),
  );
} finally {
  await Promise.all(agents.map((agent) => agent.stop()));
  await cloud.destroy();
}
