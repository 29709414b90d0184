// Takes about 10 s.
import { spawn } from 'node:child_process';
import { copyFileSync, mkdirSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { OvsdbRefusal, OvsdbUnavailable } from '../../src/wire/ovsdb/errors.js';
import { map, namedUuid, set, uuid } from '../../src/wire/ovsdb/values.js';
import {
  clientOf,
  complaintOf,
  connectTo,
  leaderOf,
  makeIdentity,
  NORTHBOUND,
  PATIENCE_MS,
  run,
  schemaFile,
  startCluster,
  startServer,
} from '../support/ovsdb-servers.js';

const table = 'Logical_Switch';
const named = (name) => [['name', '==', name]];
const add = (name, row = {}) => ({ op: 'insert', table, row: { name, ...row } });
const change = (name, row) => ({ op: 'update', table, where: named(name), row });
const remove = (name) => ({ op: 'delete', table, where: named(name) });
const waitForRow = (name, timeout) => ({
  op: 'wait',
  table,
  where: named(name),
  columns: ['name'],
  until: '==',
  rows: [{ name }],
  timeout,
});
const namesIn = (client) => [...client.rows(table).values()].map((row) => row.text('name')).sort();
const story = (changes) => changes.map(({ before, after }) => `${before?.text('name')} > ${after?.text('name')}`);

test('a transaction gives a result for each operation, and is in the replica when it resolves', async () => {
  const client = await connectTo([await startServer()], {
    monitor: { [table]: { columns: ['name', 'ports'] }, Logical_Switch_Port: { columns: ['type', 'tag', 'enabled'] } },
  });
  const [port, made, mutated, , selected] = await client.transact([
    { op: 'insert', table: 'Logical_Switch_Port', 'uuid-name': 'p', row: { name: 'p', tag: 7 } },
    add('a', { ports: set([namedUuid('p')]) }),
    { op: 'mutate', table, where: named('a'), mutations: [['external_ids', 'insert', map({ k: 'v' })]] },
    { op: 'comment', comment: 'why' },
    { op: 'select', table, where: [], columns: ['external_ids'] },
  ]);
  expect(mutated.count).toBe(1);
  expect(selected.rows.map((row) => [row.uuid, row.map('external_ids')])).toEqual([[made.uuid, { k: 'v' }]]);
  expect(client.rows(table).get(made.uuid).list('ports')).toEqual([port.uuid]);
  const row = client.rows('Logical_Switch_Port').get(port.uuid);
  expect([row.text('type'), row.number('tag'), row.flag('enabled')]).toEqual(['', 7, undefined]);

  await client.transact([{ op: 'delete', table, where: [['_uuid', '==', uuid(made.uuid)]] }]);
  expect([client.rows(table).size, client.rows('Logical_Switch_Port').size]).toEqual([0, 0]);
});

test('a refusal says why, commits nothing and keeps the connection', async () => {
  const client = await connectTo([await startServer()]);
  const twin = { op: 'insert', table: 'Address_Set', row: { name: 'twin' } };
  for (const [error, ...operations] of [
    ['constraint violation', twin, twin],
    ['timed out', waitForRow('absent', 0), add('b')],
    ['not owner', { op: 'assert', lock: 'unasked' }],
    ['unknown column', add('b', { colour: 'red' })],
    ['syntax error', add('nul \0')],
    ['syntax error', add('half \ud800')],
  ]) {
    const refusal = await client.transact([add('a'), ...operations]).catch((thrown) => thrown);
    expect(refusal).toBeInstanceOf(OvsdbRefusal);
    expect(refusal).toMatchObject({ error, details: expect.any(String) });
  }
  await client.transact([add('\\u0000')]);
  expect(namesIn(client)).toEqual(['\\u0000']);
  expect(client.heard.connections).toEqual([true]);
});

test('after any changes to any type of column, the replica equals a fresh select', async () => {
  const word = fc.constantFrom('', 'a', 'b', 'ä', '😀', '"}\\', '__proto__', 'constructor', '10', '9');
  const small = fc.integer({ min: -2, max: 11 });
  const sets = (item, limits) => fc.uniqueArray(item, limits).map(set);
  const maps = (key, value, limits) =>
    fc.uniqueArray(fc.tuple(key, value), { selector: ([first]) => first, ...limits }).map((pairs) => ['map', pairs]);
  const many = { min: 0, max: 'unlimited' };
  const kinds = {
    text: ['string', word],
    real: ['real', small.map((number) => number / 4)],
    flag: ['boolean', fc.boolean()],
    id: ['uuid', fc.uuid().map(uuid)],
    optional: [{ key: 'string', min: 0 }, sets(word, { maxLength: 1 })],
    words: [{ key: { type: 'string' }, ...many }, sets(word)],
    some: [{ key: 'integer', max: 3 }, sets(small, { minLength: 1, maxLength: 3 })],
    pairs: [{ key: 'string', value: 'string', ...many }, maps(word, word)],
    counts: [{ key: 'integer', value: 'integer', max: 4 }, maps(small, small, { minLength: 1, maxLength: 4 })],
    pair: [{ key: 'string', value: 'boolean', min: 0 }, maps(word, fc.boolean(), { maxLength: 1 })],
  };
  const each = (pick) => Object.fromEntries(Object.entries(kinds).map(([name, kind]) => [name, pick(kind)]));
  const columns = ['name', ...Object.keys(kinds)];
  const types = { name: { type: 'string' }, ...each(([type]) => ({ type })) };
  const server = await startServer({ schema: { name: NORTHBOUND, tables: { [table]: { columns: types } } } });
  const client = await connectTo([server], { monitor: { [table]: { columns } } });

  const name = fc.constantFrom('x', 'y');
  const row = fc.record(
    each(([, values]) => values),
    { requiredKeys: [] },
  );
  const operation = fc.oneof(
    fc.tuple(name, row).map((args) => add(...args)),
    { weight: 5, arbitrary: fc.tuple(name, row).map((args) => change(...args)) },
    name.map(remove),
  );
  const cells = (rows) => new Map([...rows].map((one) => [one.uuid, one.columns]));
  const property = fc.asyncProperty(fc.array(operation, { maxLength: 3 }), async (operations) => {
    await client.transact(operations);
    const copied = cells(client.rows(table).values());
    const [{ rows }] = await client.transact([{ op: 'select', table, where: [], columns }]);
    expect(copied).toEqual(cells(rows));
  });
  await fc.assert(property, { seed: 7047, numRuns: 400, endOnFailure: true });
  expect(client.heard.changes.filter(({ before, after }) => before && after).length).toBeGreaterThan(200);
  expect(client.heard.connections).toEqual([true]);
});

test('rows enter and leave a conditional monitor', async () => {
  const server = await startServer();
  const where = [...named('a'), ['external_ids', 'includes', map({ mine: 'yes' })]];
  const client = await connectTo([server], { monitor: { [table]: { columns: ['name'], where } } });
  const blind = await connectTo([server], { monitor: { [table]: { columns: ['name'], where: [] } } });
  await client.transact([add('a'), add('b')]);
  await client.transact([change('b', { external_ids: map({ mine: 'yes', other: '1' }) })]);
  await client.transact([change('a', { name: 'c' })]);
  expect(story(client.heard.changes)).toEqual(['undefined > a', 'undefined > b', 'a > undefined']);
  await blind.transact([add('d')]);
  expect(namesIn(blind)).toEqual([]);
});

test('what the schema lacks is left out, and is copied once the schema has it', async () => {
  const schemaWith = (columns) => ({ name: NORTHBOUND, tables: { [table]: { columns } } });
  const text = { type: 'string' };
  const server = await startServer({ schema: schemaWith({ name: text }) });
  const monitor = { [table]: { columns: ['name', 'later'] }, Absent: { columns: ['name'] } };
  const client = await connectTo([server], { monitor });
  const [made] = await client.transact([add('a')]);
  const later = () => client.rows(table).get(made.uuid).text('later');
  expect([later(), client.rows('Absent').size]).toEqual([undefined, 0]);
  await run('ovsdb-client', 'convert', server.remote, schemaFile(schemaWith({ name: text, later: text })));
  await expect.poll(later).toBe('');
});

test('megabytes of multi-byte text arrive whole', async () => {
  const server = await startServer();
  const name = 'ä€😀"}'.repeat(300_000);
  await (await connectTo([server])).transact([add(name)]);
  expect(namesIn(await connectTo([server]))[0] === name).toBe(true);
});

test('the replica outlasts its server, and a new connection reports only real differences', async () => {
  const server = await startServer();
  const client = await connectTo([server]);
  const [kept] = await client.transact([add('kept'), add('changed'), add('removed')]);
  const keptRow = client.rows(table).get(kept.uuid);
  const waiting = client.transact([waitForRow('never')]).catch((error) => error);
  await server.kill();
  expect(await waiting).toBeInstanceOf(OvsdbUnavailable);
  await expect(client.transact([])).rejects.toThrow(OvsdbUnavailable);
  await expect.poll(() => complaintOf(client)).toMatch(/ECONNREFUSED/);
  expect([client.connected, namesIn(client)]).toEqual([false, ['changed', 'kept', 'removed']]);

  const meanwhile = [NORTHBOUND, change('changed', { name: 'new' }), remove('removed'), add('added')];
  await run('ovsdb-tool', 'transact', server.file, JSON.stringify(meanwhile));
  await server.start();
  await client.ready(PATIENCE_MS);
  expect(story(client.heard.changes.slice(3)).sort()).toEqual([
    'changed > new',
    'removed > undefined',
    'undefined > added',
  ]);
  expect(client.rows(table).get(kept.uuid)).toBe(keptRow);
  expect(client.heard.connections).toEqual([true, false, true]);
});

test('a server that falls silent is given up for the next one', async () => {
  const [first, second] = [await startServer(), await startServer()];
  await (await connectTo([second])).transact([add('second')]);
  const client = await connectTo([first, second], { probeMs: 500 });
  first.signal('SIGSTOP');
  await expect.poll(() => namesIn(client)).toEqual(['second']);
  expect(client.heard.connections.slice(0, 3)).toEqual([true, false, true]);
});

test('a transaction that is not answered in time fails, and is not committed later', async () => {
  const client = await connectTo([await startServer()], { timeoutMs: 1000 });
  await expect(client.transact([waitForRow('a'), add('late')])).rejects.toThrow(/did not answer transact/);
  await client.ready(PATIENCE_MS);
  await client.transact([add('a')]);
  await client.transact([add('b')]);
  expect(namesIn(client)).toEqual(['a', 'b']);
});

test('a listener that fails harms neither the client nor other listeners', async () => {
  const client = await connectTo([await startServer()]);
  const seen = [];
  client.onChange(() => {
    throw new Error('at once');
  });
  client.onChange(() => Promise.reject(new Error('later')));
  client.onChange(() => seen.push(namesIn(client)));
  await client.transact([add('a')]);
  await client.transact([add('b')]);
  expect(seen).toEqual([['a'], ['a', 'b']]);
});

test('a lock passes between clients, can be stolen, and is asked for again after a restart', async () => {
  const server = await startServer();
  const [first, second] = [clientOf([server]), await connectTo([server])];
  const held = { first: [], second: [] };
  const asOwner = [{ op: 'assert', lock: 'turn' }];
  first.lock('turn', (now) => held.first.push(now));
  await expect.poll(() => held.first).toEqual([true]);
  second.lock('turn', (now) => held.second.push(now));
  await expect(second.transact(asOwner)).rejects.toMatchObject({ error: 'not owner' });

  first.close();
  await expect.poll(() => held.second).toEqual([true]);
  expect(await second.transact(asOwner)).toEqual([{}]);

  const thief = spawn('ovsdb-client', ['steal', server.remote, 'turn'], { stdio: 'ignore' });
  onTestFinished(() => void thief.kill());
  await expect.poll(() => held.second).toEqual([true, false]);
  thief.kill();
  await expect.poll(() => held.second).toEqual([true, false, true]);

  await server.kill();
  await server.start();
  await expect.poll(() => held).toEqual({ first: [true], second: [true, false, true, false, true] });
});

test('a server is reached by IPv4, IPv6, name, and a path too long for a socket', async () => {
  const server = await startServer({ args: ['--remote=ptcp:16641:127.0.0.1', '--remote=ptcp:16641:[::1]'] });
  const deep = join(dirname(server.file), 'x'.repeat(120));
  mkdirSync(deep);
  symlinkSync(server.remote.slice('unix:'.length), join(deep, 'db.sock'));
  for (const remote of ['tcp:127.0.0.1:16641', 'tcp:[::1]:16641', 'tcp:localhost:16641', `unix:${deep}/db.sock`]) {
    expect(await (await connectTo([{ remote }])).transact([])).toEqual([]);
  }
  const nowhere = clientOf([{ remote: `unix:${deep}/absent/db.sock` }]);
  await expect.poll(() => complaintOf(nowhere)).toMatch(/ENOENT/);
  const mistaken = clientOf([server], { database: 'Other' });
  await expect.poll(() => complaintOf(mistaken)).toMatch(/has no database Other/);
});

test('TLS needs a certificate from the right CA at both ends, and no host name', async () => {
  const [ours, theirs] = [await makeIdentity(), await makeIdentity()];
  await startServer({ args: ['--remote=pssl:16642:127.0.0.1', '-p', ours.key, '-c', ours.cert, '-C', ours.ca] });
  const servers = [{ remote: 'ssl:127.0.0.1:16642' }];
  const client = await connectTo(servers, { tls: ours.pem });
  await client.transact([add('a')]);
  expect(namesIn(client)).toEqual(['a']);

  const distrustful = clientOf(servers, { tls: { ...ours.pem, ca: theirs.pem.ca } });
  const stranger = clientOf(servers, { tls: { ...theirs.pem, ca: ours.pem.ca } });
  await expect.poll(() => complaintOf(distrustful)).toMatch(/certificate/);
  await expect.poll(() => complaintOf(stranger)).toMatch(/alert/);
  expect([distrustful.heard.connections, stranger.heard.connections]).toEqual([[], []]);
});

test('nothing keeps a process alive after close', async () => {
  const server = await startServer();
  const script = `
    import { createLog } from './dist/runtime/log.js';
    import { OvsdbClient } from './dist/wire/ovsdb/client.js';
    import { parseRemotes } from './dist/wire/ovsdb/remote.js';
    const hour = 3_600_000;
    const open = (remote) => new OvsdbClient({
      database: '${NORTHBOUND}', remotes: parseRemotes(remote), log: createLog('silent'), probeMs: hour, timeoutMs: hour,
    });
    const [up, down] = [open('${server.remote}'), open('${server.remote}.absent')];
    await up.ready(hour);
    const connecting = open('${server.remote}');
    const waits = [up.transact([${JSON.stringify(waitForRow('never'))}]), down.ready(hour), connecting.ready(hour)];
    for (const client of [up, down, connecting]) client.close();
    console.log((await Promise.allSettled(waits)).map((each) => each.reason.name).join());`;
  const output = await run(process.execPath, '--input-type=module', '-e', script);
  expect(output.trim().split(',')).toEqual(Array(3).fill('OvsdbUnavailable'));
});

test('in a cluster, clients read their own writes, follow the leader, and leave a minority', async () => {
  const members = await startCluster(3);
  const first = await leaderOf(members);
  const followers = members.filter((member) => member !== first);
  const follower = await connectTo(followers);
  const leading = await connectTo([...followers, first], { leaderOnly: true });
  const writeAndRead = (client) =>
    Promise.all(
      Array.from({ length: 40 }, async () => {
        const [made] = await client.transact([add('a')]);
        return client.rows(table).has(made.uuid);
      }),
    );
  expect((await Promise.all([follower, leading].map(writeAndRead))).flat()).toEqual(Array(80).fill(true));

  // Locks belong to one member, so holding one tells which member a client is on.
  let held = false;
  leading.lock('here', (now) => {
    held = now;
  });
  const expectOnLeader = async () => {
    await expect.poll(() => held).toBe(true);
    const rival = await connectTo([await leaderOf(members)]);
    rival.lock('here', () => undefined);
    await expect(rival.transact([{ op: 'assert', lock: 'here' }])).rejects.toMatchObject({ error: 'not owner' });
    rival.close();
  };
  await expectOnLeader();

  // The old leader stays up, so only its status can tell the client to move.
  await first.ask('cluster/failure-test', 'transfer-leadership');
  await expect.poll(() => leading.heard.connections).toEqual([true, false, true]);
  await expectOnLeader();

  await (await leaderOf(members)).kill();
  await expect.poll(() => leading.heard.connections).toEqual([true, false, true, false, true]);
  await expectOnLeader();
  await leading.transact([remove('a'), add('b')]);
  await expect.poll(() => namesIn(follower)).toEqual(['b']);

  const anywhere = await connectTo(members);
  await (await leaderOf(members)).kill();
  await expect.poll(() => complaintOf(anywhere)).toMatch(/not connected to its cluster/);
  expect(namesIn(anywhere)).toEqual(['b']);
});

test('a server that has gone back in time is refused, but a new cluster is not', async () => {
  const [[old], [rebuilt]] = [await startCluster(1), await startCluster(1)];
  await rebuilt.kill();
  const client = await connectTo([old, rebuilt]);
  copyFileSync(old.file, `${old.file}.then`);
  for (const name of 'abcde') await client.transact([add(name)]);
  await old.kill();
  copyFileSync(`${old.file}.then`, old.file);
  await old.start();
  await expect.poll(() => complaintOf(client)).toMatch(/is behind/);
  expect(namesIn(client)).toEqual([...'abcde']);
  await rebuilt.start();
  await expect.poll(() => namesIn(client)).toEqual([]);
});
