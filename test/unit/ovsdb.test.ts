import { once } from 'node:events';
import { createServer } from 'node:net';
import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { backoffMs } from '../../src/runtime/backoff.js';
import { createLog } from '../../src/runtime/log.js';
import { OvsdbClient } from '../../src/wire/ovsdb/client.js';
import { OvsdbFormatError } from '../../src/wire/ovsdb/errors.js';
import { Framer } from '../../src/wire/ovsdb/framing.js';
import { formatRemote, parseRemotes } from '../../src/wire/ovsdb/remote.js';
import { Replica } from '../../src/wire/ovsdb/replica.js';
import { parseSchema } from '../../src/wire/ovsdb/schema.js';

test('remotes are read, and written back the same', () => {
  const text = 'unix:/run/a:b.sock,tcp:192.0.2.1:6641,ssl:[::1]:6642,tcp:db-1.example:1';
  expect(parseRemotes(` ${text.replaceAll(',', ', ')}`).map(formatRemote)).toEqual(text.split(','));
  expect(parseRemotes('ssl:[::1]:6642')).toEqual([{ kind: 'ssl', host: '::1', port: 6642 }]);
});

test.each([
  [' ', /No OVSDB remote/],
  ['unix:', /path is missing/],
  ['unix:/a,', /must start with/],
  ['unix:/a,ptcp:6641', /remote 2 .*must start with/],
  ['tcp:db', /port is missing/],
  ['tcp:[::1]', /port is missing/],
  ['tcp:db:0', /from 1 to 65535/],
  ['tcp:db:65536', /from 1 to 65535/],
  ['tcp:db:1e3', /from 1 to 65535/],
  ['tcp::6641', /the host/],
  ['tcp:::1:6641', /square brackets/],
  ['ssl:[db]:6641', /the host/],
])('the remote "%s" is refused', (text, fault) => {
  expect(() => parseRemotes(text)).toThrow(fault);
});

test('messages come out as they went in, wherever the stream is cut', () => {
  const text = fc.string({ unit: fc.constantFrom('{', '}', '"', '\\', 'a', 'ä', '😀', '\n') });
  const message = fc.dictionary(text, fc.oneof(text, fc.array(text), fc.dictionary(text, text)), { maxKeys: 4 });
  const property = fc.property(fc.array(message), fc.integer({ min: 1, max: 50 }), fc.boolean(), (sent, size, gaps) => {
    const bytes = Buffer.from(sent.map((each) => JSON.stringify(each)).join(gaps ? ' \r\n' : ''));
    const framer = new Framer();
    const got = [];
    for (let at = 0; at < bytes.length; at += size) got.push(...framer.read(bytes.subarray(at, at + size)));
    expect(got).toEqual(sent);
  });
  fc.assert(property, { seed: 1 });
});

test.each(['HTTP/1.1 400', '[]', '{]}', '{}}', `{"a":"${'x'.repeat(20)}`])('%s cannot be framed', (text) => {
  expect(() => [...new Framer(20).read(Buffer.from(text))]).toThrow(OvsdbFormatError);
});

test('the pause starts near 100 ms, doubles, varies, and stays under its limit', () => {
  const random = vi.spyOn(Math, 'random').mockReturnValue(1);
  onTestFinished(() => random.mockRestore());
  expect([0, 1, 2, 3, 5000].map((rounds) => backoffMs(rounds, 500))).toEqual([100, 200, 400, 500, 500]);
  random.mockReturnValue(0);
  expect(backoffMs(5000, 500)).toBe(350);
});

const wireSchema = {
  tables: {
    T: { columns: { name: { type: 'string' }, tags: { type: { key: 'string', min: 0, max: 'unlimited' } } } },
    Database: { columns: { connected: { type: 'boolean' } } },
  },
};
const schema = parseSchema(wireSchema);

test('a change makes a new row, and leaves the old one as it was', () => {
  const replica = new Replica(['T']);
  replica.replace(schema, { T: { a: { initial: { tags: ['set', ['y', 'x']] } } } });
  const [{ before, after }] = replica.update(schema, { T: { a: { modify: { name: 'n', tags: 'x' } } } });
  expect([before.text('name'), before.list('tags')]).toEqual(['', ['x', 'y']]);
  expect([after.text('name'), after.list('tags'), after.list('name')]).toEqual(['n', ['y'], ['n']]);
  expect([after.number('name'), after.flag('absent'), after.map('tags')]).toEqual([undefined, undefined, {}]);
  expect(() => replica.rows('Other')).toThrow(/not monitored/);
});

test.each([
  [{ c: { modify: {} } }, /before it was sent/],
  [{ a: {} }, /is empty/],
  [{ a: { modify: { other: 1 } } }, /not asked for/],
  [{ a: { modify: { name: null } } }, /not an OVSDB value/],
  [{ a: { modify: { tags: ['map', []] } } }, /cannot be changed by a map/],
])('the faulty update %j changes nothing', (faulty, fault) => {
  const replica = new Replica(['T']);
  replica.replace(schema, { T: { a: { initial: {} } } });
  expect(() => replica.update(schema, { T: { b: { insert: {} }, ...faulty } })).toThrow(fault);
  expect([...replica.rows('T').keys()]).toEqual(['a']);
});

const options = { database: 'D', log: createLog('silent'), monitor: { T: { columns: ['name'] } } };

test('options that could never work are refused at once', () => {
  expect(() => new OvsdbClient({ ...options, remotes: [] })).toThrow(/No remote/);
  expect(() => new OvsdbClient({ ...options, remotes: parseRemotes('ssl:127.0.0.1:1') })).toThrow(/needs a key/);
});

/** A client of a stand-in server, which sends `extra` in one chunk with the first connection's initial contents. */
async function clientOfScript(extra, more = {}) {
  const received = [];
  const extras = [extra];
  const server = createServer((socket) => {
    const framer = new Framer();
    const reply = (id, result, tail = '') => socket.write(JSON.stringify({ id, result, error: null }) + tail);
    socket.on('error', () => undefined);
    socket.on('data', (chunk) => {
      for (const message of framer.read(chunk)) {
        received.push(message);
        const { id, method, params } = message;
        if (method === 'get_schema') reply(id, wireSchema);
        else if (method === 'echo') reply(id, params);
        else if (method === 'transact') reply(id, []);
        else if (params?.[0] === '_Server') reply(id, { Database: { d: { initial: { connected: true } } } });
        else if (method === 'monitor_cond') reply(id, { T: { a: { initial: { name: 'first' } } } }, extras.pop());
      }
    });
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const client = new OvsdbClient({
    ...options,
    remotes: parseRemotes(`tcp:127.0.0.1:${server.address().port}`),
    ...more,
  });
  const connections = [];
  client.onConnection((connected) => connections.push(connected));
  onTestFinished(() => {
    client.close();
    server.close();
  });
  return { client, received, connections };
}

const update = (rows) => JSON.stringify({ id: null, method: 'update2', params: ['data', { T: rows }] });

test('an update right behind the initial contents is applied after them', async () => {
  const { client, connections } = await clientOfScript(update({ a: { modify: { name: 'second' } } }));
  await expect.poll(() => client.rows('T').get('a')?.text('name')).toBe('second');
  expect(connections).toEqual([true]);
});

test("the server's echo is answered, and an idle server is probed again and again", async () => {
  const { received } = await clientOfScript('{"id":"echo","method":"echo","params":[1]}', { probeMs: 200 });
  await expect.poll(() => received).toContainEqual({ id: 'echo', result: [1], error: null });
  await expect.poll(() => received.filter(({ method }) => method === 'echo').length).toBeGreaterThan(2);
});

test.each([
  'garbage',
  '{]}',
  '{}',
  '{"id":null,"method":"locked","params":[1]}',
  '{"id":null,"method":"update2","params":["data",[]]}',
  update({ unknown: { delete: null } }),
])('after %s the client connects anew', async (garbage) => {
  const { connections } = await clientOfScript(garbage);
  await expect.poll(() => connections).toEqual([true, false, true]);
});

test('an answer that does not fit its transaction fails it', async () => {
  const { client } = await clientOfScript('');
  await client.ready(60_000);
  await expect(client.transact([{ op: 'comment', comment: '' }])).rejects.toMatchObject({
    name: 'OvsdbUnavailable',
    message: expect.stringMatching(/broke the protocol/),
  });
  expect(() => client.lock('a-b', () => undefined)).toThrow(/cannot name a lock/);
});
