// Route-based tunnels with BGP on one box, against a site whose two edges run strongSwan and BIRD.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import Database from 'better-sqlite3';
import { prepareConnection } from '../dist/lab/provisioning.js';
import { processesIn, signal } from '../dist/linux/processes.js';
import { run } from '../dist/linux/run.js';
import { siteConnection } from '../dist/model/vpn.js';
import { waitFor } from '../dist/runtime/wait.js';
import { RoutedSite } from '../test/support/routed-site.js';
import { Stream } from '../test/support/stream.js';
import { PSK, World } from '../test/support/world.js';
import { cpuOf, memoryOf, report, rounded, rounds, timed } from './figures.js';

const ROUNDS = 20;
const PREFIXES = 10_000;
const CHECK_SECONDS = 2;
const PATIENCE = { timeoutMs: 60_000, everyMs: 20 };

const world = await World.create(`[ipsec]\nipsec_status_check_interval = ${CHECK_SECONDS}\n`);
const { api, namespace } = world;
const streams = [];
try {
  const site = await RoutedSite.add(world, 100);
  const [first, second] = site.edges;
  await site.followEdges();
  const prepare = async (edge, fields, options = '') => {
    const { theirs, length } = edge.inside();
    await edge.route({ gateway: world.gateway, psk: PSK, inside: `${theirs}/${length}` });
    await edge.speak({ options });
    const desired = { peerAddress: edge.address, peerCidrs: ['10.64.0.0/10'], psk: PSK, subnetIds: [world.subnets.a] };
    return prepareConnection(api, world.site, { ...desired, connection: { ...edge.bgpFields(), ...fields } });
  };
  const birds = () => processesIn(namespace, ['bird']);
  const bgpBecomes = (connection, accept) =>
    waitFor('BGP', async () => accept((await world.diagnose(connection).catch(() => ({}))).bgp ?? {}), PATIENCE);
  const flows = (count = 30) => Promise.all(streams.map((stream) => stream.flows(count)));
  const learnedInKernel = async () =>
    (await run('ip', ['route', 'show', 'table', '225'], { namespace })).match(/^\S/gm)?.length ?? 0;

  // The edge waits to be called, so the time is all ours.
  const alone = await prepare(first, {}, 'passive on;');
  await waitFor(
    "the site's own BGP",
    async () => /Established/.test(await site.bird.command('show protocols')),
    PATIENCE,
  );
  const starts = await rounds(ROUNDS, async () => {
    const stream = new Stream('host-a', site.host, 10);
    let connection;
    const ms = await timed(async () => {
      connection = await api.create(siteConnection, alone);
      await stream.flows(1);
    });
    stream.stop();
    await api.remove(siteConnection, connection.id);
    await waitFor(
      'the daemons to end',
      async () => (await processesIn(namespace, ['bird', 'charon'])).length === 0,
      PATIENCE,
    );
    return ms;
  });
  report("POST of a router's first connection, to traffic over a learned route", starts);

  const watched = { bfd: true, priority: 1, bgp_max_prefixes: 2 * PREFIXES };
  const one = await world.active(await api.create(siteConnection, await prepare(first, watched, 'bfd graceful;')));
  console.log(`Memory of BIRD with one session: ${rounded(memoryOf(...(await birds())))} MiB`);
  streams.push(new Stream('host-a', site.host, 10), new Stream(site.namespace, '10.1.0.10', 10));
  const countLoss = async (title, count, act) => {
    const lost = await rounds(count, async () => {
      await flows();
      const from = streams.map(({ replies }) => replies.length - 1);
      await act();
      await flows();
      return streams.reduce((sum, stream, index) => sum + stream.lostSince(from[index]), 0);
    });
    console.log(`${title}: ${lost.reduce((a, b) => a + b)} pings lost in ${count} rounds`);
  };
  const isUp = ({ state, learned, bfd }) => state === 'established' && learned > 0 && bfd !== 'down';

  await countLoss('The agent is killed and started', 10, async () => {
    await world.box.stop('SIGKILL');
    await world.box.start();
    await bgpBecomes(one, isUp);
  });
  await countLoss('BIRD is killed', 5, async () => {
    const [pid] = await birds();
    signal(pid, 'SIGKILL');
    await waitFor('a new BIRD', async () => (await birds()).some((each) => each !== pid), PATIENCE);
    await bgpBecomes(one, isUp);
    // One that ends within ten seconds of its start is started again only after a pause.
    await sleep(10_000);
  });
  const preferred = await prepare(second, { bfd: true, priority: 1 }, 'bfd on;');
  await countLoss('A second tunnel is added and deleted', 10, async () => {
    const added = await api.create(siteConnection, preferred);
    await bgpBecomes(added, isUp);
    await flows();
    await api.remove(siteConnection, added.id);
    await waitFor('its SA to go', async () => (await second.negotiated()).length === 0, PATIENCE);
  });

  await first.speak({ options: 'bfd on;' });
  const two = await api.create(siteConnection, { ...preferred, priority: 2 });
  const gaps = await rounds(ROUNDS, async () => {
    for (const connection of [one, two]) await bgpBecomes(connection, isUp);
    // BFD takes up to a second to reach its fast pace.
    await flows(150);
    const since = Date.now();
    await first.cut();
    await bgpBecomes(one, ({ state }) => state !== 'established');
    await flows();
    await first.cut(false);
    return Math.max(...streams.map((stream) => stream.longestGap(since).ms));
  });
  report('The preferred tunnel is cut, with BFD, longest gap in either direction', gaps);
  console.log(`Memory of BIRD with two sessions: ${rounded(memoryOf(...(await birds())))} MiB`);
  for (const stream of streams.splice(0)) stream.stop();

  await bgpBecomes(one, isUp);
  const many = Array.from(
    { length: PREFIXES },
    (_, at) => `10.${64 + (at >> 10)}.${(at >> 2) & 255}.${64 * (at & 3)}/26`,
  );
  const announce = async (prefixes) => {
    await first.speak({ options: 'bfd on;', announce: [site.cidr, ...prefixes] });
    const installed = async () => (await learnedInKernel()) === prefixes.length + 1;
    await waitFor('the routes', installed, { ...PATIENCE, everyMs: 100 });
  };
  /** The handles of nftables' rules change whenever the gateway is rebuilt. */
  const handles = () => `${execFileSync('ip', ['netns', 'exec', namespace, 'nft', '-a', '-s', 'list', 'ruleset'])}`;
  const database = new Database(join(world.box.dir, 'culvert.db'), { readonly: true });
  /** Every report of the agent's raises this. */
  const reports = () => database.prepare('select revision from routers').pluck().get();
  // The firewall follows a new SA for up to ten seconds, and two checks must then find the gateway unchanged.
  await sleep(10_000 + 4000 * CHECK_SECONDS);
  const [rules, reported, began] = [handles(), reports(), performance.now()];
  const installs = await rounds(5, async () => {
    const ms = await timed(() => announce(many));
    await sleep(1000 * CHECK_SECONDS);
    await announce([]);
    return ms;
  });
  report(`${PREFIXES} prefixes, from the edge's reconfiguration to all in the kernel`, installs);
  const checks = Math.ceil((performance.now() - began) / 1000 / CHECK_SECONDS);
  const rebuilt = handles() === rules ? 'not rebuilt' : 'rebuilt, as it is every 30 to 90 checks or by a fault';
  console.log(
    `Meanwhile the gateway was ${rebuilt}, and ${reports() - reported} reports were stored in ${checks} checks`,
  );
  database.close();
  await announce(many);
  console.log(`Memory of BIRD with them: ${rounded(memoryOf(...(await birds())))} MiB`);
  const [bird] = await birds();
  await announce([]);
  const cpu = cpuOf(bird);
  await sleep(20_000);
  console.log(`BIRD idle, with BFD on two sessions: ${rounded((cpuOf(bird) - cpu) * 5)}% of a core`);
} finally {
  for (const stream of streams) stream.stop();
  await world.destroy();
}
