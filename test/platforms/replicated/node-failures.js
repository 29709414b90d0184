// Takes each control node of the replicated lab away in turn, under writes and pings. It fails if an acknowledged write,
// its notification or a packet is lost, and prints how long each kind of work stood still. See docs/cluster.md.
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { connect } from 'amqplib';
import { readPems } from '../../../dist/cli/wiring/pems.js';
import { Refused } from '../../../dist/client/api-client.js';
import { network } from '../../../dist/model/network.js';
import { ikePolicy, siteConnection } from '../../../dist/model/vpn.js';
import { createLog } from '../../../dist/runtime/log.js';
import { waitFor } from '../../../dist/runtime/wait.js';
import { OvsdbClient } from '../../../dist/wire/ovsdb/client.js';
import { parseRemotes } from '../../../dist/wire/ovsdb/remote.js';
import { collectEvidence } from '../../chaos/evidence.js';
import { Cloud } from '../../support/cloud.js';
import { connectToGalera, rolesOf, setPartitioned, untilWhole } from '../../support/control-nodes.js';
import { Stream } from '../../support/stream.js';

const { provider, only } = parseArgs({
  options: { provider: { type: 'string', default: 'ovn' }, only: { type: 'string', default: '' } },
}).values;

const AGENT_DOWN_SECONDS = 25;
/** Long enough for an agent to count as dead, and its router to move, if it stayed with the lost node. */
const FAULT_MS = (AGENT_DOWN_SECONDS + 5) * 1000;
const PATIENCE_MS = 120_000;

const config = `[DEFAULT]
agent_down_time = ${AGENT_DOWN_SECONDS}
allow_automatic_vpnagent_failover = true
[oslo_messaging_notifications]
driver = messagingv2
[quotas]
quota_ikepolicy = 1000000
quota_network = -1
`;
const cloud = new Cloud({ provider, cluster: true, replicated: true, config });
const { lab } = cloud;
const plane = lab.replicated;
const broken = [];
const events = [];
const acknowledged = [];

const FAULTS = {
  crash: [(node) => plane.crash(node), (node) => plane.boot(node)],
  'cut off from its peers': [(node) => setPartitioned(plane, node, true), (node) => setPartitioned(plane, node, false)],
  'cut off from all': [({ machine }) => machine.setConnected(false), ({ machine }) => machine.setConnected(true)],
};

/** Repeats `step` until it is stopped, and notes when each success ended. Only a 503 is an excuse. */
class Work {
  #successes = [];
  #stopped = false;
  #running;

  constructor(name, pauseMs, step) {
    this.name = name;
    this.#running = (async () => {
      for (let count = 0; !this.#stopped; count++) {
        try {
          await step(count);
          this.#successes.push(Date.now());
        } catch (error) {
          if (!(error instanceof Refused && error.type === 'ServiceUnavailable'))
            broken.push(`${name}: ${error.message}`);
        }
        await sleep(pauseMs);
      }
    })();
  }

  goesOn() {
    const wanted = this.#successes.length + 3;
    return waitFor(this.name, () => this.#successes.length >= wanted, { timeoutMs: PATIENCE_MS, everyMs: 100 });
  }

  /** The longest time without a success, in seconds. */
  longestPause(since) {
    const times = [since, ...this.#successes.filter((at) => at > since)];
    return (Math.max(...times.slice(1).map((at, index) => at - times[index])) / 1000).toFixed(1);
  }

  stop() {
    this.#stopped = true;
    return this.#running;
  }
}

/** The other server must show the row at once. Both write the row that holds the project's quota. */
function writing(server) {
  return new Work(`server-${server + 1}`, 200, async () => {
    const { id } = await lab.admin(server).create(ikePolicy, {});
    acknowledged.push(id);
    await lab.admin(1 - server).show(ikePolicy, id);
  });
}

/** A change of a connection, from the request to its agent's report. */
function changing({ id }) {
  return new Work('agent', 300, async (count) => {
    const api = lab.admin(count % 2);
    const { generation } = await api.update(siteConnection, id, { mtu: 1400 + (count % 100) });
    const observed = async () => {
      return (await api.show(siteConnection, id)).observed_generation >= generation;
    };
    await waitFor("the agent's report", observed, { timeoutMs: PATIENCE_MS, everyMs: 200 });
  });
}

/** A new network, from the request to its switch in the northbound database. */
function switching(northbound) {
  return new Work('OVN', 500, async (count) => {
    const api = lab.admin(count % 2);
    const { id } = await api.create(network, {});
    const made = () => [...northbound.rows('Logical_Switch').values()].some((row) => row.text('name').includes(id));
    await waitFor('the switch', made, { timeoutMs: PATIENCE_MS, everyMs: 50 });
    await api.remove(network, id);
  });
}

async function buildTunnels() {
  await cloud.start();
  await (provider === 'ovn' ? cloud.addOverlay(lab.hosts[0]) : cloud.addLans());
  await cloud.addSite();
  const [standing, changed] = [await cloud.addPeer(2), await cloud.addPeer(3)];
  await cloud.tunnelTo(standing);
  return { stream: new Stream('host-a', standing.host, 50), connection: await cloud.tunnelTo(changed) };
}

async function missingOn(node) {
  const connection = await connectToGalera(node);
  await connection.query('set wsrep_sync_wait = 1');
  const [rows] = await connection.query('select id from culvert.ikepolicies').finally(() => connection.destroy());
  const present = new Set(rows.map(({ id }) => id));
  return acknowledged.filter((id) => !present.has(id));
}

/** Reads the queue of notifications, which has had no listener so far. */
async function unnotified() {
  const [node] = plane.nodes;
  const tls = readPems(plane.authority.order('culvert'), 'the lab');
  const connection = await connect(`amqps://${node.rabbit.login}`, tls);
  const channel = await connection.createChannel();
  const missing = new Set(acknowledged);
  await channel.prefetch(500);
  await channel.consume('notifications.info', (message) => {
    const { event_type, payload } = JSON.parse(JSON.parse(message.content)['oslo.message']);
    if (event_type === 'ikepolicy.create.end') missing.delete(payload.ikepolicy.id);
    channel.ack(message);
  });
  await waitFor('the notifications', () => missing.size === 0, { timeoutMs: PATIENCE_MS }).catch(() => undefined);
  return [...missing];
}

async function runAll() {
  const { stream, connection } = await buildTunnels();
  const work = [writing(0), writing(1), changing(connection)];
  if (provider === 'ovn') {
    const remotes = parseRemotes(lab.ovnRemotes.northbound);
    const options = { database: 'OVN_Northbound', remotes, log: createLog('silent'), maxBackoffMs: 100 };
    work.push(switching(new OvsdbClient({ ...options, monitor: { Logical_Switch: { columns: ['name'] } } })));
  }
  const allGoOn = () => Promise.all([stream.flows(), ...work.map((each) => each.goesOn())]);
  await allGoOn();
  const firstReply = stream.replies.length - 1;
  const row = (...cells) => console.log(`| ${cells.join(' | ')} |`);
  console.log(`Under ${provider}: the longest pause in seconds, while the node is away / when it returns`);
  row('Fault', 'Node', 'Leader of', ...work.map(({ name }) => name), 'Pings lost');

  for (const [kind, [inject, mend]] of Object.entries(FAULTS).filter(([kind]) => new RegExp(only).test(kind))) {
    const unhit = new Set(['ipsec_driver', ...(provider === 'ovn' ? ['OVN_Northbound', 'OVN_Southbound'] : [])]);
    // Leaders can change by themselves, and so slip past a turn.
    for (let turn = 0; turn < plane.nodes.length || unhit.size > 0; turn++) {
      if (turn === 3 * plane.nodes.length) throw new Error(`No node was found to lead ${[...unhit]}.`);
      const node = plane.nodes[turn % plane.nodes.length];
      const roles = await rolesOf(plane, node);
      for (const role of roles) unhit.delete(role);
      const phase = async (what, act) => {
        const since = Date.now();
        events.push(`${new Date().toISOString()} CHAOS ${what}: ${kind} ${node.name}`);
        await act();
        await allGoOn();
        return work.map((each) => each.longestPause(since));
      };
      const from = stream.replies.length - 1;
      const away = await phase('begins', () => inject(node).then(() => sleep(FAULT_MS)));
      const back = await phase('ends', () => mend(node).then(() => untilWhole(plane)));
      const pauses = away.map((seconds, index) => `${seconds} / ${back[index]}`);
      row(kind, node.name, roles.join(', '), ...pauses, stream.lostSince(from));
    }
  }

  await Promise.all(work.map((each) => each.stop()));
  stream.stop();
  const lost = stream.lostSince(firstReply);
  if (lost > 0) broken.push(`${lost} pings were lost`);
  for (const node of plane.nodes)
    broken.push(...(await missingOn(node)).map((id) => `${node.name} lacks the acknowledged policy ${id}`));
  broken.push(...(await unnotified()).map((id) => `no notification came for the acknowledged policy ${id}`));
  const dead = lab.servers.flatMap(({ service }) => service.log.match(/^.*An agent is dead.*$/gm) ?? []);
  broken.push(...dead.map((line) => `a running agent counted as dead: ${line}`));
  console.log(`${acknowledged.length} policies acknowledged; ${stream.replies.length - firstReply} pings answered`);
}

await runAll().catch((error) => broken.push(`The run could not go on: ${error.stack}`));
// The whole timeline is in the folder that this names.
console.error(await collectEvidence(cloud, [], events, new Date()));
console.log(broken.length > 0 ? broken.join('\n') : 'No write, notification or packet was lost.');
process.exit(broken.length > 0 ? 1 : 0);
