import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { ROUNDS_BETWEEN_FULL_COMPARISONS } from '../../src/agent/gateway/comparison.js';
import { CallQueue } from '../../src/agent/upstream/call-queue.js';
import { down } from '../../src/model/status.js';
import { TimeoutError } from '../../src/runtime/wait.js';
import { compareGateways } from '../../src/server/gateways/comparison.js';
import { applyReports } from '../../src/server/gateways/reports.js';
import { MAX_WEIGHT, splitIntoTransactions } from '../../src/server/gateways/transaction-size.js';
import { BatchQueue, MAX_SINGLE_CALLS } from '../../src/server/rpc/batch-queue.js';
import { addSubnet, CONNECTIONS, newSite } from '../support/api.js';
import { ComparingHost } from '../support/comparing-host.js';

const [LIST, COMPARE, FETCH] = ['get_router_ids_on_host', 'compare_routers', 'get_router_on_host'];
const [REPORT, REPORTS] = ['update_status', 'update_statuses'];

/** `count` routers on one host, each with a connection. */
async function newHost(count = 1) {
  const site = await newSite();
  const { member, cloud } = site;
  const connections = [await site.connect()];
  while (connections.length < count) {
    const { id: subnet_id } = await addSubnet(member, '10.1.0.0/24');
    const { id } = await member.create('routers', { external_gateway_info: { network_id: site.external.id } });
    await member.act(id, 'add_router_interface', { subnet_id });
    const vpnservice_id = (await member.create('vpn/vpnservices', { router_id: id })).id;
    connections.push(await site.connect({ vpnservice_id, local_ep_group_id: await site.group('subnet', subnet_id) }));
  }
  const host = new ComparingHost(cloud, 'host-1');
  return {
    ...site,
    host,
    connections,
    statuses: async () => (await member.get(CONNECTIONS)).map(({ status }) => status),
    psk: () => host.running.get(site.router.id).spec.tunnels[0].authentication.psk,
    setPsk: (psk) => member.update(CONNECTIONS, connections[0].id, { psk }),
    write: (work) => cloud.store.write((db) => work(db).execute()),
  };
}

test('a host starts with two batches, restarts with one, and while nothing changes only lists', async () => {
  const { host, statuses, setPsk, psk, dump } = await newHost(6);
  expect(await host.check()).toEqual([LIST, COMPARE, REPORTS]);
  expect(await statuses()).toEqual(Array(6).fill('ACTIVE'));

  const [before, answers] = [await dump(), []];
  host.restart();
  host.intercept = async (_method, _args, send) => answers[answers.push(await send()) - 1];
  expect(await host.check()).toEqual([LIST, COMPARE]);
  expect(await host.check()).toEqual([LIST]);
  expect(await dump()).toEqual(before);
  expect(JSON.stringify(answers)).not.toContain('tunnels');

  await setPsk('another');
  expect(await host.check()).toEqual([LIST, COMPARE, REPORT]);
  expect([Object.keys(answers.at(-2)).length, psk()]).toEqual([1, 'another']);
});

test('comparing and reporting many routers takes no more statements than two do', async () => {
  const { host, cloud } = await newHost(6);
  const reports = [];
  host.intercept = (method, args, send) => (method === REPORTS ? reports.push(...args.reports) && [] : send());
  await host.check();
  for (const id of host.running.keys()) await host.open(id).reporter.stop();
  const statementsOf = async (some) => {
    let statements = 0;
    const counter = { transformQuery: ({ node }) => ++statements && node, transformResult: async (it) => it.result };
    const counted = (method) => (work) => cloud.store[method]((db) => work(db.withPlugin(counter)));
    const store = Object.fromEntries(['read', 'readWithoutTransaction', 'write'].map((name) => [name, counted(name)]));
    expect(await applyReports({ ...cloud, store }, some)).toEqual([]);
    await compareGateways({ ...cloud, store }, 'host-1', Object.fromEntries(some.map((it) => [it.router_id, null])), 2);
    return statements;
  };
  expect(await statementsOf(reports.slice(2))).toBe(await statementsOf(reports.slice(0, 2)));
});

test('a large router is compared after the small ones, and one that is broken spoils no other', async () => {
  const { host, connections, router, write } = await newHost(7);
  const [model] = await write((db) =>
    db.selectFrom('ipsec_site_connections').selectAll().where('id', '=', connections[0].id),
  );
  // A key is sealed for its row, so the copies' keys cannot be opened.
  const copies = Array.from({ length: MAX_WEIGHT }, () => ({ ...model, id: crypto.randomUUID() }));
  await write((db) => db.insertInto('ipsec_site_connections').values(copies));
  const answered = [];
  host.intercept = async (method, args, send) => {
    if (method === REPORTS) args.reports[0] = { ...args.reports[0], epoch: 'unreadable' };
    const answer = await send();
    if (method === COMPARE) answered.push(Object.values(answer).map(({ kind }) => kind));
    return answer;
  };
  expect(await host.check()).toContain(FETCH);
  await host.open(router.id).fetcher.stop();
  expect(answered).toEqual([Array(6).fill('present'), ['failed']]);
  const active = (db) => db.selectFrom('ipsec_site_connections').select('id').where('status', '=', 'ACTIVE');
  await expect.poll(() => write(active)).toHaveLength(6);
});

test('routers with large endpoint groups do not share a transaction', async () => {
  const { cloud, write, usual } = await newHost(3);
  const ids = (await write((db) => db.selectFrom('routers').select('id'))).map(({ id }) => id);
  const transactions = () => cloud.store.read((db) => splitIntoTransactions(db, ids));
  expect(await transactions()).toHaveLength(1);
  const endpointAt = (position) => ({ endpoint_group_id: usual.peer_ep_group_id, position, endpoint: `${position}` });
  const endpoints = Array.from({ length: 5 * MAX_WEIGHT }, (_, index) => endpointAt(index + 1));
  await write((db) => db.insertInto('endpoints').values(endpoints));
  expect(await transactions()).toHaveLength(3);
});

test.each([
  ['gives no ETags', (method, { etags: _, ...args }, send) => send(method === LIST ? args : undefined), [LIST]],
  [
    'fails to compare',
    (method, _, send) => (method === COMPARE ? Promise.reject(new Error('no')) : send()),
    [LIST, COMPARE],
  ],
])('with a server that %s, each router is fetched and reported at each check', async (_, intercept, first) => {
  const { host, setPsk, psk, statuses, write } = await newHost();
  host.intercept = intercept;
  await host.check();
  await setPsk('another');
  await host.check();
  await write((db) => db.updateTable('ipsec_site_connections').set({ status: 'DOWN' }));
  expect((await host.check()).sort()).toEqual([...first, FETCH, REPORT].sort());
  expect([psk(), await statuses()]).toEqual(['another', ['ACTIVE']]);
});

test('a change by hand is found by the full comparison, and beside Neutron by every check', async () => {
  const { host, cloud, write, router } = await newHost();
  const setMtu = (mtu) => write((db) => db.updateTable('networks').set({ mtu }));
  const mtu = () => host.running.get(router.id).spec.routing.ports[0].mtu;
  await host.check();
  host.restart(ROUNDS_BETWEEN_FULL_COMPARISONS - 3);
  await host.check();
  await setMtu(1400);
  expect([await host.check(), mtu()]).toEqual([[LIST], 1500]);
  expect([await host.check(), mtu()]).toEqual([[LIST, COMPARE], 1400]);

  cloud.core = { ...cloud.core, api: { type: 'proxied' } };
  await host.check();
  await setMtu(1300);
  expect([await host.check(), mtu()]).toEqual([[LIST, COMPARE], 1300]);
});

test('a status that was set by hand is put right by the next check', async () => {
  const { host, write, statuses } = await newHost();
  await host.check();
  await host.check();
  await write((db) => db.updateTable('ipsec_site_connections').set({ status: 'DOWN' }));
  expect([await host.check(), await statuses()]).toEqual([[LIST, COMPARE, REPORT], ['ACTIVE']]);
});

test('a hint does not wait for a comparison, whose late answer brings no older spec back', async () => {
  const { host, setPsk, psk } = await newHost();
  await host.check();
  await setPsk('older');
  const seen = [];
  host.intercept = async (method, _args, send) => {
    const answer = await send();
    if (method === FETCH) seen.push(psk());
    if (method !== COMPARE) return answer;
    host.hearsHints = true;
    await setPsk('newer');
    await expect.poll(psk).toBe('newer');
    return answer;
  };
  await host.check();
  expect([...seen, psk()]).toEqual(['secret', 'newer', 'newer']);
});

test('what an older agent has left out of its saved spec is sent, and a report that differs is made', async () => {
  const { host, router, connections, statuses } = await newHost();
  await host.check();
  const { spec } = host.running.get(router.id);
  host.running.set(router.id, { spec: { ...spec, names: undefined } });
  host.tunnels.set(connections[0].id, down('peer_unreachable'));
  host.restart();
  expect(await host.check()).toEqual([LIST, COMPARE, REPORT]);
  expect([host.running.get(router.id).spec.names, await statuses()]).toEqual([spec.names, ['DOWN']]);
});

test('an agent that stops does not wait for a comparison', async () => {
  const { host } = await newHost();
  const listed = await host.server.list(false);
  host.intercept = () => new Promise(() => host.comparison.stop());
  await host.comparison.run(listed);
  expect(host.running.size).toBe(0);
});

test('a batch gives way to single calls, and is not begun once its caller would be gone', async () => {
  const queue = new BatchQueue();
  const ends = [];
  const single = queue.prioritize(new Map([['single', () => new Promise((end) => ends.push(end))]])).get('single');
  const singles = Array.from({ length: MAX_SINGLE_CALLS + 1 }, single);
  expect(await queue.run(1, async () => 'done')).toBeNull();
  for (const end of ends) end();
  await Promise.all(singles);
  expect(await queue.run(60_000, async () => 'done')).toBe('done');
});

test('servers that are too busy to compare are not asked for each router instead', async () => {
  const { host } = await newHost();
  host.intercept = (method, args, send) => send(method === COMPARE ? { ...args, wait_ms: 0 } : args);
  await expect(host.check()).rejects.toThrow('too busy');
  await host.settle();
  expect(host.calls).toEqual([LIST, COMPARE]);
});

test('urgent calls go first, projects take turns, and a timeout fails all that wait', async () => {
  // After an answer that seems slow, fewer calls are sent at once.
  const clock = vi.spyOn(performance, 'now').mockReturnValue(0);
  onTestFinished(() => clock.mockRestore());
  const [sent, ends] = [[], []];
  const queue = new CallQueue(([name]) => new Promise((...end) => sent.push(name) + ends.push(end)));
  const urgent = new Set(['c2']);
  const run = (name) => queue.run(name, { project: name[0], isUrgent: () => urgent.has(name) }).catch((error) => error);
  const first = ['x1', 'x2', 'x3', 'x4'].map(run);
  await nextTurn();
  const waiting = ['a1', 'a2', 'a3', 'a4', 'b1', 'b2', 'c1', 'c2'].map(run);
  for (let answered = 0; answered < 6; answered++) {
    if (answered === 5) urgent.add('a4');
    ends.shift()[0]();
    await nextTurn();
  }
  expect(sent.slice(first.length)).toEqual(['c2', 'a1', 'b1', 'c1', 'a2', 'a4']);
  ends.shift()[1](new TimeoutError('late'));
  expect(await Promise.all([waiting[2], waiting[5]])).toEqual([expect.any(TimeoutError), expect.any(TimeoutError)]);
  expect(sent).toHaveLength(10);
});
