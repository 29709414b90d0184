// Takes about 30 s.
import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, connect as dial } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { connect } from 'amqplib';
import { pino } from 'pino';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { textOf } from '../../dist/lab/files.js';
import { call, handle } from '../../src/bus/bus.js';
import { LocalBus } from '../../src/bus/local-bus.js';
import { RabbitNotifier } from '../../src/bus/notifier.js';
import { RabbitBus } from '../../src/bus/rabbit-bus.js';
import { checkServices } from '../../src/cli/doctor/reachability.js';
import { loadConfig } from '../../src/config/load.js';
import { LAB_RABBITMQ, LabRabbit } from '../../src/lab/rabbitmq.js';
import { isAlive } from '../../src/linux/processes.js';
import { MAX_BODY_BYTES } from '../../src/wire/oslo/envelope.js';
import { PREFETCH } from '../../src/wire/oslo/link.js';
import { parseTransportUrl } from '../../src/wire/oslo/transport-url.js';
import { makeCertificates } from '../support/certificates.js';

/** Set by scripts/platforms/rabbitmq-4, whose broker denies transient queues. */
const RABBITMQ_4 = Boolean(process.env[LAB_RABBITMQ]);
const QUORUM_QUEUE = { durable: true, arguments: { 'x-queue-type': 'quorum' } };
const SECRET = 'hunter2';
const HEX = /^[\da-f]{32}$/;
const execute = promisify(execFile);
const dir = mkdtempSync(join(tmpdir(), 'culvert-bus-'));
const rabbit = new LabRabbit({ dir: join(dir, 'plain') });
const [broker] = parseTransportUrl(rabbit.url).hosts;
const [trusted, stranger] = await Promise.all(['trusted', 'stranger'].map((name) => makeCertificates(dir, name)));
const secure = new LabRabbit({ dir: join(dir, 'secure'), port: 5671, tls: trusted });

const lines = [];
const log = pino({ level: 'debug' }, { write: (line) => lines.push(line) });
const logged = () => lines.join('');

beforeAll(() => Promise.all([rabbit.start(), secure.start()]));

afterAll(async () => {
  await Promise.all([rabbit.kill(), secure.kill()]);
  rmSync(dir, { recursive: true });
});

// Checked after every test, once its buses have closed.
beforeEach(() =>
  onTestFinished(() => {
    const text = lines.splice(0).join('');
    expect(text).not.toContain(SECRET);
    expect(text).not.toContain(broker.password);
  }),
);

function closeLater(bus) {
  onTestFinished(() => bus.close());
  return bus;
}

const rabbitBus = ({ url = rabbit.url, ...options } = {}) =>
  closeLater(new RabbitBus({ url: parseTransportUrl(url), log, ...options }));
const connected = (...buses) => expect.poll(() => buses.every((bus) => bus.connected)).toBe(true);
const newTopic = () => `ipsec_agent.${randomUUID()}.example.org`;
const echo = async (args) => args;
const failureOf = (promise) => promise.then(expect.unreachable, (error) => error);

/** Serves a new topic, and gives its name. */
async function serve(bus, handlers, topic = newTopic()) {
  bus.serve(topic, new Map(Object.entries(handlers)));
  await connected(bus);
  return topic;
}

/** A handler that notes its arguments and answers with them, once it is let go. */
function held() {
  const seen = [];
  let release = () => undefined;
  const released = new Promise((resolve) => {
    release = resolve;
  });
  onTestFinished(release);
  const handler = async (args) => {
    seen.push(args);
    await released;
    return args;
  };
  return { seen, handler, release };
}

function recorder() {
  const { release, ...rest } = held();
  release();
  return rest;
}

function countConnects(bus) {
  const counter = { count: 0 };
  bus.onConnect(() => {
    counter.count += 1;
  });
  return counter;
}

const seal = (message) => JSON.stringify({ 'oslo.version': '2.0', 'oslo.message': JSON.stringify(message) });
const unseal = ({ content }) => JSON.parse(JSON.parse(content)['oslo.message']);

/** A plain AMQP client, which stands for the other end. */
async function rawClient() {
  const model = await connect(broker);
  onTestFinished(() => model.close());
  const channel = await model.createConfirmChannel();
  const listen = async (queue) => {
    const messages = [];
    await channel.assertQueue(queue, { durable: false, exclusive: true });
    await channel.consume(queue, (message) => messages.push(message), { noAck: true });
    return async () => {
      await expect.poll(() => messages.length).toBeGreaterThan(0);
      return messages.shift();
    };
  };
  return { channel, listen, send: (queue, text) => channel.sendToQueue(queue, Buffer.from(text)) };
}

/** Whether the bytes hold the method queue.declare, with none of the flags passive, durable and exclusive. */
function declaresTransientQueue(bytes) {
  for (let at = 0; at < bytes.length && bytes[at] <= 8; at += bytes.readUInt32BE(at + 3) + 8) {
    if (bytes[at] !== 1 || bytes.readUInt32BE(at + 7) !== 0x0032_000a) continue;
    if ((bytes[at + 14 + bytes[at + 13]] & 0b111) === 0) return true;
  }
  return false;
}

/** The frame connection.close with the code 541, as RabbitMQ 4.3 answers the declaration of a transient queue. */
function denial() {
  const text = Buffer.from('INTERNAL_ERROR - Feature `transient_nonexcl_queues` is deprecated.');
  const method = Buffer.of(0, 10, 0, 50, 541 >> 8, 541 & 0xff, text.length, ...text, 0, 50, 0, 10);
  return Buffer.of(1, 0, 0, 0, 0, 0, method.length, ...method, 0xce);
}

/** A way to the broker that a test can break. */
async function proxy({ denyTransient = false } = {}) {
  const clients = new Set();
  let refusing = false;
  const server = createServer({ noDelay: true }, (client) => {
    if (refusing) return client.resetAndDestroy();
    const upstream = dial({ host: broker.hostname, port: broker.port, noDelay: true });
    const pair = { client, upstream };
    clients.add(pair);
    for (const socket of [client, upstream]) {
      socket.on('error', () => undefined);
      socket.on('close', () => [client.destroy(), upstream.destroy(), clients.delete(pair)]);
    }
    upstream.pipe(client);
    if (!denyTransient) return client.pipe(upstream);
    return client.on('data', (bytes) => (declaresTransientQueue(bytes) ? client.end(denial()) : upstream.write(bytes)));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const cut = () => {
    refusing = true;
    for (const { client } of clients) client.destroy();
  };
  onTestFinished(() => [cut(), server.close()]);
  const tell = (method, ...payload) => {
    const frame = Buffer.of(1, 0, 0, 0, 0, 0, 4 + payload.length, 0, 10, 0, method, ...payload, 0xce);
    for (const { client } of clients) client.write(frame);
  };
  return {
    url: rabbit.url.replace(`:${broker.port}/`, `:${server.address().port}/`),
    cut,
    mend: () => {
      refusing = false;
    },
    /** Only the client sees the connection end. */
    abandon: () => {
      for (const { client, upstream } of clients) {
        upstream.unpipe(client);
        client.unpipe(upstream).removeAllListeners('close').destroy();
        onTestFinished(() => upstream.destroy());
      }
    },
    silence: () => {
      for (const { client, upstream } of clients) upstream.unpipe(client);
    },
    // The frames connection.blocked and connection.unblocked, as a broker sends them on a memory alarm.
    block: () => tell(60, 6, ...Buffer.from('memory')),
    unblock: () => tell(61),
  };
}

const rabbitPair = (options) => () => [rabbitBus(options), rabbitBus(options)];
const QUORUM = { quorumQueues: true, transientQuorumQueues: true, exchange: 'quorum' };

describe.each([
  ['the local bus', () => Array(2).fill(closeLater(new LocalBus(log)))],
  ['RabbitMQ on the default options', rabbitPair({})],
  ['RabbitMQ with quorum queues', rabbitPair(QUORUM)],
])('%s', (_, makePair) => {
  async function pair(handlers) {
    const [client, server] = makePair();
    const topic = await serve(server, handlers);
    await connected(client);
    return { client, server, topic };
  }

  test('gives each call its own answer', async () => {
    const { client, topic } = await pair({ echo, nothing: async () => undefined });
    const all = Array.from({ length: 200 }, (_, n) => ({ n, psk: `${SECRET} "é\\🔑\n`, nested: [null, { a: 1.5 }] }));
    all.push({ large: SECRET.repeat(200_000) });
    expect(await Promise.all(all.map((args) => client.call(topic, 'echo', args)))).toEqual(all);
    expect(await client.call(topic, 'nothing', {})).toBeNull();
  });

  test('delivers casts in order, to their topic only', async () => {
    const [mine, other] = [recorder(), recorder()];
    const { client, server, topic } = await pair({ note: mine.handler });
    const longer = await serve(server, { note: other.handler }, `${topic}.more`);
    const all = Array.from({ length: 500 }, (_, n) => ({ n, psk: SECRET }));
    for (const args of all) client.cast(topic, 'note', args);
    client.cast(longer, 'note', { last: true });
    await expect.poll(() => [mine.seen, other.seen]).toEqual([all, [{ last: true }]]);
  });

  test("rejects a call with the handler's message", async () => {
    const { client, topic } = await pair({ fail: () => Promise.reject(new RangeError('Out of routers.')) });
    const error = await failureOf(client.call(topic, 'fail', { psk: SECRET }));
    expect(error).toBeInstanceOf(Error);
    expect(error.message).toBe('Out of routers.');
  });

  test('rejects a call to an unknown method or topic', async () => {
    const { client, topic } = await pair({ echo });
    await expect(client.call(topic, 'constructor', { psk: SECRET })).rejects.toThrow('Nothing answers constructor');
    await expect(client.call(newTopic(), 'echo', { psk: SECRET })).rejects.toThrow('Nothing answers echo');
  });

  test('shrugs off a cast that fails, finds no one, or cannot be sent', async () => {
    const { client, topic } = await pair({ echo, fail: () => Promise.reject(new Error('No.')) });
    const circle = {};
    circle[SECRET] = circle;
    for (const method of ['fail', 'unknown']) client.cast(topic, method, { psk: SECRET });
    for (const nowhere of [newTopic(), 'x'.repeat(300)]) client.cast(nowhere, 'echo', { psk: SECRET });
    client.cast(topic, 'echo', circle);
    await expect(client.call(topic, 'echo', circle)).rejects.toThrow('The message cannot be written as JSON.');
    expect(await client.call(topic, 'echo', { n: 1 })).toEqual({ n: 1 });
  });

  test('says where arguments or an answer are wrong, without quoting them', async () => {
    const strict = z.strictObject({ psk: z.int(), ids: z.record(z.uuid(), z.null()) });
    const picky = { name: 'picky', args: strict, result: strict };
    const { client, topic } = await pair({ echo, ...Object.fromEntries([handle(picky, echo)]) });
    const args = { psk: SECRET, ids: { [SECRET]: null }, [SECRET]: 1 };
    const faults = 'invalid_type at psk, invalid_key at ids, unrecognized_keys.';
    const errors = await Promise.all(
      ['picky', 'echo'].map((name) => failureOf(call(client, topic, { ...picky, name }, args))),
    );
    expect(errors.map(({ message }) => message)).toEqual([
      `Could not read the arguments of picky: ${faults}`,
      `Could not read the answer to echo: ${faults}`,
    ]);
  });

  test('gives up on a slow call, and answers others meanwhile', async () => {
    const slow = held();
    const { client, topic } = await pair({ echo, slow: slow.handler });
    const patient = client.call(topic, 'slow', { n: 1 });
    const method = { name: 'slow', args: z.unknown(), result: z.unknown() };
    await expect(call(client, topic, method, { psk: SECRET }, 50.5)).rejects.toThrow(/Gave up waiting for .* slow/);
    expect(await client.call(topic, 'echo', { n: 2 })).toEqual({ n: 2 });
    slow.release();
    expect(await patient).toEqual({ n: 1 });
  });

  test('stops serving when told, and can start again', async () => {
    const [client, server] = makePair();
    const topic = newTopic();
    const stop = server.serve(topic, new Map([['who', async () => 'first']]));
    await connected(client, server);
    expect(await client.call(topic, 'who', {})).toBe('first');
    stop();
    await expect(client.call(topic, 'who', {}, 100)).rejects.toThrow(/Nothing answers|Gave up/);
    await serve(server, { who: async () => 'second' }, topic);
    stop();
    expect(await client.call(topic, 'who', {})).toBe('second');
  });

  test('sends its last casts and ends its calls when it closes', async () => {
    const [slow, notes] = [held(), recorder()];
    const { client, topic } = await pair({ slow: slow.handler, note: notes.handler });
    const pending = failureOf(client.call(topic, 'slow', {}));
    client.cast(topic, 'note', { n: 1 });
    await client.close();
    client.cast(topic, 'note', { n: 2 });
    expect((await pending).message).toMatch(/closed|ended/);
    await expect(client.call(topic, 'note', {})).rejects.toThrow('The bus is closed.');
    await expect.poll(() => notes.seen).toEqual([{ n: 1 }]);
  });
});

describe.each([
  ['default', {}],
  ['quorum', QUORUM],
])('a %s queue', (_, options) => {
  test('is shared by its servers, each of which takes on only so much', async () => {
    const [first, second] = [held(), held()];
    const topic = await serve(rabbitBus(options), { work: first.handler });
    const client = rabbitBus(options);
    await connected(client);
    const all = Array.from({ length: PREFETCH + 10 }, (_, n) => ({ n }));
    const answers = Promise.all(all.map((args) => client.call(topic, 'work', args)));
    await expect.poll(() => first.seen.length).toBe(PREFETCH);
    await serve(rabbitBus(options), { work: second.handler }, topic);
    await expect.poll(() => second.seen.length).toBe(10);
    first.release();
    second.release();
    expect(await answers).toEqual(all);
  });

  test('gives the call of a server that is lost to another', async () => {
    const [way, stuck, client] = [await proxy(), held(), rabbitBus(options)];
    const topic = await serve(rabbitBus({ ...options, url: way.url }), { work: stuck.handler });
    await connected(client);
    const answer = client.call(topic, 'work', { psk: SECRET });
    await expect.poll(() => stuck.seen.length).toBe(1);
    await serve(rabbitBus(options), { work: async () => 'second' }, topic);
    way.cut();
    expect(await answer).toBe('second');
  });

  test('lets a call expire whose caller has given up, and keeps a cast', async () => {
    const [gone, client, notes, raw] = [rabbitBus(options), rabbitBus(options), recorder(), await rawClient()];
    const topic = await serve(gone, {});
    await gone.close();
    await connected(client);
    await expect(client.call(topic, 'note', { late: true }, 100)).rejects.toThrow('Gave up');
    await expect.poll(async () => (await raw.channel.checkQueue(topic)).messageCount).toBe(0);
    client.cast(topic, 'note', { kept: true });
    await serve(rabbitBus(options), { note: notes.handler }, topic);
    await expect.poll(() => notes.seen).toEqual([{ kept: true }]);
  });

  test('is declared again after it has been deleted', async () => {
    const [raw, bus] = [await rawClient(), rabbitBus(options)];
    const connects = countConnects(bus);
    const topic = await serve(bus, { echo });
    await raw.channel.deleteQueue(topic);
    await expect.poll(() => connects.count).toBe(2);
    expect(await bus.call(topic, 'echo', { psk: SECRET })).toEqual({ psk: SECRET });
  });
});

describe('on the wire', () => {
  const PROPERTIES = {
    contentType: 'application/json',
    contentEncoding: 'utf-8',
    deliveryMode: 2,
    priority: 0,
    headers: {},
  };

  async function rawServer() {
    const [bus, raw, topic] = [rabbitBus(), await rawClient(), newTopic()];
    await connected(bus);
    const next = await raw.listen(topic);
    await raw.channel.bindQueue(topic, 'neutron', topic);
    return { bus, raw, topic, next };
  }

  async function rawCaller(handlers) {
    const [bus, raw, queue] = [rabbitBus(), await rawClient(), `reply_${randomUUID()}`];
    const topic = await serve(bus, handlers);
    const next = await raw.listen(queue);
    const ask = (fields) => raw.send(topic, seal({ args: { psk: SECRET }, _msg_id: 'a1', _reply_q: queue, ...fields }));
    return { bus, raw, topic, next, ask };
  }

  test("a cast and a call have oslo's form", async () => {
    const { bus, raw, topic, next } = await rawServer();
    const withoutContext = (message) =>
      Object.fromEntries(Object.entries(message).filter(([name]) => !name.startsWith('_context_')));
    const request = { method: 'm', args: { psk: SECRET }, version: '1.0', _unique_id: expect.stringMatching(HEX) };
    bus.cast(topic, 'm', { psk: SECRET });
    const cast = await next();
    expect(cast.fields).toMatchObject({ exchange: 'neutron', routingKey: topic });
    expect(cast.properties).toEqual(PROPERTIES);
    expect(JSON.parse(cast.content)).toEqual({ 'oslo.version': '2.0', 'oslo.message': expect.any(String) });
    expect(withoutContext(unseal(cast))).toEqual(request);
    expect(unseal(cast)).toMatchObject({
      _context_is_admin: true,
      _context_user_id: null,
      _context_project_id: null,
      _context_roles: expect.arrayContaining(['admin']),
      _context_request_id: expect.stringMatching(/^req-[\da-f-]{36}$/),
      _context_timestamp: expect.stringMatching(/^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{6}$/),
    });

    const answer = bus.call(topic, 'm', { psk: SECRET });
    const sent = await next();
    const { _msg_id, _reply_q } = unseal(sent);
    expect(sent.properties).toEqual({ ...PROPERTIES, expiration: '30000' });
    expect(withoutContext(unseal(sent))).toEqual({
      ...request,
      _msg_id: expect.stringMatching(HEX),
      _reply_q: expect.stringMatching(/^reply_[\da-f]{32}$/),
      _timeout: null,
    });
    raw.send(_reply_q, seal({ _msg_id, result: null, failure: null, ending: false }));
    raw.send(_reply_q, seal({ _msg_id, result: [SECRET], failure: null, ending: true }));
    expect(await answer).toEqual([SECRET]);
    // The broker refuses a declaration that differs from the first.
    if (!RABBITMQ_4) await raw.channel.assertQueue(_reply_q, { durable: false, expires: 1_800_000 });
    await raw.channel.assertExchange('neutron', 'topic', { durable: RABBITMQ_4 });
    await bus.close();
    raw.channel.on('error', () => undefined);
    await expect(raw.channel.checkQueue(_reply_q)).rejects.toThrow('NOT_FOUND');
  });

  test.each([
    [{}, RABBITMQ_4 ? QUORUM_QUEUE : { durable: false }],
    [{ durableQueues: true }, { durable: true }],
    [{ quorumQueues: true }, QUORUM_QUEUE],
  ])('%j declares what oslo does', async (options, declared) => {
    const [exchange, raw] = [randomUUID(), await rawClient()];
    const topic = await serve(rabbitBus({ ...options, exchange }), {});
    await raw.channel.assertExchange(exchange, 'topic', { durable: declared.durable });
    expect(await raw.channel.assertQueue(topic, declared)).toMatchObject({ consumerCount: 1 });
  });

  test("a reply and a failure have oslo's form", async () => {
    const { next, ask } = await rawCaller({ echo, fail: () => Promise.reject(new RangeError('No.')) });
    const ending = { ending: true, _msg_id: 'a1', _unique_id: expect.stringMatching(HEX) };
    ask({ method: 'echo' });
    const reply = await next();
    expect([reply.fields.exchange, reply.properties]).toEqual(['', PROPERTIES]);
    expect(unseal(reply)).toEqual({ result: { psk: SECRET }, failure: null, ...ending });
    const module = 'oslo_messaging.rpc.dispatcher';
    for (const [fields, expected] of [
      [{ method: 'fail' }, { class: 'RangeError', module: 'culvert', message: 'No.', args: [] }],
      [{ method: 'other' }, { class: 'NoSuchMethod', module, args: ['other'] }],
      [{ version: '1.1' }, { class: 'UnsupportedVersion', module, args: ['1.1'] }],
      [{ namespace: 'other' }, { class: 'UnsupportedVersion', module, args: ['1.0'] }],
    ]) {
      ask({ method: 'echo', ...fields });
      const { failure, ...rest } = unseal(await next());
      expect(rest).toEqual({ result: null, ...ending });
      expect(JSON.parse(failure)).toEqual({ message: expect.any(String), tb: [], kwargs: {}, ...expected });
    }
  });

  test('a monitored call gets heartbeats until its answer', async () => {
    const slow = held();
    const { next, ask } = await rawCaller({ slow: slow.handler });
    ask({ method: 'slow', _timeout: 2 });
    expect(unseal(await next())).toMatchObject({ result: null, failure: null, ending: false, _msg_id: 'a1' });
    slow.release();
    await expect.poll(async () => unseal(await next())).toMatchObject({ result: { psk: SECRET }, ending: true });
  });

  test('an answer waits for a reply queue that comes back', async () => {
    const { raw, next, ask } = await rawCaller({ echo });
    const late = `reply_${randomUUID()}`;
    ask({ method: 'echo', _reply_q: late });
    ask({ method: 'echo' });
    await next();
    expect(unseal(await (await raw.listen(late))()).result).toEqual({ psk: SECRET });
  });

  test('an answer that is too large becomes a failure', async () => {
    const bus = rabbitBus();
    const topic = await serve(bus, { large: async () => SECRET.padEnd(MAX_BODY_BYTES) });
    await expect(bus.call(topic, 'large', {})).rejects.toThrow('too large');
  });

  test("a parser's error in a handler is not passed on, since it quotes the input", async () => {
    const bus = rabbitBus();
    const json = async ({ psk }) => JSON.parse(psk);
    const topic = await serve(bus, { json, zod: async (args) => z.strictObject({}).parse(args) });
    const ask = async (method) => (await failureOf(bus.call(topic, method, { psk: SECRET, [SECRET]: 1 }))).message;
    expect([await ask('json'), await ask('zod')]).toEqual([
      'The method could not parse something (SyntaxError).',
      'The method could not parse something (ZodError).',
    ]);
  });

  const RUBBISH = [
    '',
    SECRET,
    Buffer.of(0xff, 0xfe, 0),
    JSON.stringify({ method: 'echo', args: { psk: SECRET } }),
    JSON.stringify({ 'oslo.version': '3.0', 'oslo.message': JSON.stringify({ method: 'echo' }) }),
    JSON.stringify({ 'oslo.version': '2.0', 'oslo.message': `{"psk": ${SECRET}}` }),
    seal([SECRET]),
    seal({ method: { SECRET }, _msg_id: { SECRET } }),
    // RabbitMQ 4 refuses this one itself.
    ...(RABBITMQ_4 ? [] : [seal({ method: 'echo', args: { psk: SECRET.padEnd(MAX_BODY_BYTES) } })]),
  ];

  test('malformed requests are dropped, and harm nothing', async () => {
    const notes = recorder();
    const { bus, raw, topic, next, ask } = await rawCaller({ echo: notes.handler });
    const connects = countConnects(bus);
    for (const text of RUBBISH) raw.send(topic, text);
    const queues = [null, 7, topic, `reply_${SECRET.repeat(50)}`];
    for (const _reply_q of queues) ask({ method: 'echo', _reply_q });
    ask({ method: `${SECRET}!`, _msg_id: null });
    ask({ method: 'echo', version: SECRET, _msg_id: null });
    ask({ method: 'echo', args: { n: 1 } });
    expect(unseal(await next()).result).toEqual({ n: 1 });
    expect(lines.filter((line) => /Dropped a message|failed/.test(line))).toHaveLength(
      RUBBISH.length + queues.length + 2,
    );
    expect([notes.seen, connects.count]).toEqual([[{ n: 1 }], 0]);
    await bus.close();
    expect(await raw.channel.checkQueue(topic)).toMatchObject({ messageCount: 0 });
  });

  test('malformed and stray replies are dropped, and a traceback is left out', async () => {
    const { bus, raw, topic, next } = await rawServer();
    const answer = failureOf(bus.call(topic, 'm', {}));
    const { _msg_id, _reply_q } = unseal(await next());
    for (const text of RUBBISH) raw.send(_reply_q, text);
    raw.send(_reply_q, seal({ _msg_id: SECRET, result: SECRET, ending: true }));
    const failure = JSON.stringify({ class: 'KeyError', module: 'builtins', message: "'id'", tb: [SECRET] });
    raw.send(_reply_q, seal({ _msg_id, failure, ending: true }));
    expect(await answer).toMatchObject({ type: 'KeyError', message: "'id'" });
    expect(lines.filter((line) => line.includes('Dropped a reply'))).toHaveLength(RUBBISH.length + 1);
  });

  test.each([
    [{ durable: true }, { quorumQueues: true }, 'rabbit_quorum_queue'],
    [{ durable: true }, {}, 'rabbit_quorum_queue'],
    [QUORUM_QUEUE, RABBITMQ_4 ? { durableQueues: true } : {}, 'rabbit_quorum_queue'],
    ...(RABBITMQ_4 ? [] : [[{ durable: false }, { durableQueues: true }, 'amqp_durable_queues']]),
  ])('a queue that is %j is used despite %j, and the log names %s', async (declared, options, option) => {
    const [raw, topic] = [await rawClient(), newTopic()];
    await raw.channel.assertQueue(topic, declared);
    const bus = rabbitBus(options);
    await serve(bus, { echo }, topic);
    expect(await bus.call(topic, 'echo', { psk: SECRET })).toEqual({ psk: SECRET });
    expect(lines.find((line) => line.includes(topic))).toContain(option);
  });
});

async function doctor(url) {
  const file = join(dir, 'culvert.conf');
  writeFileSync(file, `[DEFAULT]\ntransport_url = ${url}\n`);
  const findings = await checkServices(loadConfig({ configFile: [file] }), 'agent');
  return findings.map(({ level, text }) => `${level} ${text}`).join('\n');
}

describe('a broker that denies transient queues', () => {
  // RabbitMQ 3.10 cannot, so the proxy does it there.
  const denying = () => proxy({ denyTransient: !RABBITMQ_4 });

  test.each([
    [{}, QUORUM_QUEUE],
    [{ durableQueues: true }, { durable: true }],
    [{ quorumQueues: true }, QUORUM_QUEUE],
    [{ transientQuorumQueues: true }, QUORUM_QUEUE],
  ])('is used with %j, and its topics are %j', async (options, declared) => {
    const [{ url }, exchange, raw] = [await denying(), randomUUID(), await rawClient()];
    const [server, client] = [1, 2].map(() => rabbitBus({ ...options, exchange, url }));
    const topic = await serve(server, { echo });
    await connected(client);
    expect(await client.call(topic, 'echo', { psk: SECRET })).toEqual({ psk: SECRET });
    expect(await raw.channel.assertQueue(topic, declared)).toMatchObject({ consumerCount: 1 });
    expect(logged()).toContain('RabbitMQ denies transient queues');
    expect(logged()).not.toMatch(/Could not connect|Lost|exists with another .* Set/);
  });

  test('shares a topic with a peer that has the quorum options, whichever comes first', async () => {
    const { url } = await denying();
    const [adapted, configured] = [{}, QUORUM].map((options) => rabbitBus({ ...options, exchange: 'quorum', url }));
    for (const [first, second] of [
      [adapted, configured],
      [configured, adapted],
    ]) {
      const topic = await serve(second, { echo }, await serve(first, { echo }));
      expect(await second.call(topic, 'echo', { n: 1 })).toEqual({ n: 1 });
    }
    expect(logged()).not.toContain('exists with another');
  });

  test('gives replies a new queue while it still holds the last connection', async () => {
    const way = await denying();
    const bus = rabbitBus({ url: way.url, exchange: 'quorum' });
    const connects = countConnects(bus);
    const topic = await serve(rabbitBus(QUORUM), { echo });
    await connected(bus);
    way.abandon();
    await expect.poll(() => connects.count).toBe(2);
    expect(await bus.call(topic, 'echo', { n: 1 })).toEqual({ n: 1 });
    expect(logged()).not.toContain('Could not connect');
  });

  test('is reported by the doctor, unless the options allow for it', async () => {
    const { url } = await denying();
    expect(await doctor(url)).toMatch(/^ok RabbitMQ answers.\nwarn RabbitMQ denies transient .*rabbit_quorum_queue/);
    expect(await doctor(`${url}?rabbit_quorum_queue=1&rabbit_transient_quorum_queue=1`)).toBe('ok RabbitMQ answers.');
  });
});

describe('a notification', () => {
  const notification = {
    id: randomUUID(),
    publisher: 'network.server-1',
    eventType: 'ikepolicy.create.end',
    time: Date.UTC(2030, 0),
    request: { id: 'req-1', projectId: 'demo', userId: 'ann', role: 'member' },
    payload: { ikepolicy: { name: 'é' } },
  };

  async function notifying(format, topics = [randomUUID()]) {
    const [{ url }, { channel }] = [await proxy({ denyTransient: !RABBITMQ_4 }), await rawClient()];
    const notifier = closeLater(new RabbitNotifier({ url: parseTransportUrl(url), log, topics, format }));
    await connected(notifier);
    return { notifier, channel, queues: topics.map((topic) => `${topic}.info`) };
  }

  test.each([
    ['messagingv2', unseal],
    ['messaging', ({ content }) => JSON.parse(content)],
  ])("of the driver %s waits in each topic's queue for a listener, in oslo's form", async (format, read) => {
    const { notifier, channel, queues } = await notifying(format, [randomUUID(), randomUUID()]);
    await notifier.send([notification]);
    for (const queue of queues) {
      const message = await channel.get(queue, { noAck: true });
      expect(message.fields).toMatchObject({ exchange: 'neutron', routingKey: queue });
      expect(read(message)).toMatchObject({
        message_id: notification.id,
        publisher_id: 'network.server-1',
        event_type: 'ikepolicy.create.end',
        priority: 'INFO',
        timestamp: '2030-01-01 00:00:00.000000',
        payload: notification.payload,
        _context_request_id: 'req-1',
        _context_user_id: 'ann',
        _context_project_id: 'demo',
        _context_tenant_id: 'demo',
        _context_is_admin: false,
        _context_auth_token: null,
      });
    }
  });

  test('does not count as sent when its queue is gone, and the queue is made again', async () => {
    const { notifier, channel, queues } = await notifying('messagingv2');
    await channel.deleteQueue(queues[0]);
    await expect(notifier.send([notification])).rejects.toThrow('is gone');
    await connected(notifier);
    await notifier.send([notification]);
    expect(unseal(await channel.get(queues[0], { noAck: true })).message_id).toBe(notification.id);
  });
});

describe('the connection', () => {
  test('may come after serve and cast, and after a refused call', async () => {
    const [way, notes, topic] = [await proxy(), recorder(), newTopic()];
    way.cut();
    const bus = rabbitBus({ url: way.url });
    bus.onConnect(() => expect.unreachable());
    const connects = countConnects(bus);
    bus.serve(topic, new Map([['note', notes.handler]]));
    for (const n of [1, 1, 2, 2]) bus.cast(topic, 'note', { n, psk: SECRET });
    await expect(bus.call(topic, 'note', { n: 0 })).rejects.toThrow('no connection');
    expect(bus.connected).toBe(false);
    way.mend();
    await expect.poll(() => connects.count).toBe(1);
    await bus.call(topic, 'note', { n: 3 });
    expect(notes.seen.map(({ n }) => n)).toEqual([1, 2, 3]);
  });

  test('goes to the next host when one is down or lost', async () => {
    const ways = [await proxy(), await proxy(), await proxy()];
    ways[0].cut();
    const bus = rabbitBus({ url: `rabbit://${ways.map(({ url }) => url.split('/')[2]).join(',')}/` });
    const connects = countConnects(bus);
    const topic = await serve(bus, { echo });
    ways[1].cut();
    await expect.poll(() => connects.count).toBe(2);
    expect(await bus.call(topic, 'echo', { psk: SECRET })).toEqual({ psk: SECRET });
  });

  test('is replaced when heartbeats stop', async () => {
    const way = await proxy();
    const bus = rabbitBus({ url: way.url, heartbeatSeconds: 1 });
    const topic = await serve(bus, { echo });
    way.silence();
    await expect(bus.call(topic, 'echo', { n: 1 })).rejects.toThrow('ended before the answer');
    await expect.poll(() => bus.call(topic, 'echo', { n: 2 })).toEqual({ n: 2 });
  });

  test('refuses calls and holds casts while it is blocked', async () => {
    const [way, notes] = [await proxy(), recorder()];
    const bus = rabbitBus({ url: way.url });
    const topic = await serve(bus, { note: notes.handler });
    way.block();
    await expect.poll(logged).toContain('no messages for now: memory');
    for (const n of [1, 1]) bus.cast(topic, 'note', { n });
    await expect(bus.call(topic, 'note', { n: 0 })).rejects.toThrow('no messages for now');
    way.unblock();
    await expect.poll(() => notes.seen).not.toEqual([]);
    await bus.call(topic, 'note', { n: 2 });
    expect(notes.seen).toEqual([{ n: 1 }, { n: 2 }]);
  });

  test.each([
    ['password', (url) => url.replace(broker.password, SECRET), 'refused the user name or password'],
    ['virtual host', (url) => `${url}nowhere`, 'virtual host of transport_url does not exist'],
  ])('explains a wrong %s', async (_, spoil, explanation) => {
    const bus = rabbitBus({ url: spoil(rabbit.url) });
    await expect.poll(logged).toContain(explanation);
    expect(bus.connected).toBe(false);
  });

  test('works over TLS, with a client certificate', async () => {
    const bus = rabbitBus({ url: secure.url, tls: trusted });
    expect(await bus.call(await serve(bus, { echo }), 'echo', { psk: SECRET })).toEqual({ psk: SECRET });
  });

  test("over TLS, trusts the system's authorities, and the doctor says what to do where they do not help", async () => {
    const { ca, cert, key } = trusted.files;
    const url = `${secure.url}?ssl=1&ssl_version=TLSv1_2&ssl_ca_file=&ssl_cert_file=${cert}&ssl_key_file=${key}`;
    expect(await doctor(url)).toMatch(/^fail .*No trusted authority.*services accept any.*ssl_ca_file/);
    vi.stubEnv('SSL_CERT_FILE', ca);
    onTestFinished(() => vi.unstubAllEnvs());
    expect(await doctor(url)).toMatch(/^ok RabbitMQ answers/);
    const misnamed = url.replace('127.0.0.1', 'localhost');
    expect(await doctor(`${misnamed}&ssl_enforce_hostname_verification=false`)).toMatch(/^ok RabbitMQ answers/);
  });

  test.each([
    ['another authority', () => ({ url: secure.url, tls: { ...trusted, ca: stranger.ca } }), /self-signed|verify/],
    ['no authority', () => ({ url: `${secure.url}?ssl=1` }), /self-signed|verify/],
    [
      'another name',
      () => ({ url: secure.url.replace('127.0.0.1', 'localhost'), tls: trusted }),
      /does not match.*ssl_enforce_hostname_verification/,
    ],
    ['no client certificate', () => ({ url: secure.url, tls: { ca: trusted.ca } }), /Could not connect/],
    ['a broken key', () => ({ url: secure.url, tls: { ...trusted, key: SECRET } }), /Could not connect/],
  ])('is refused over TLS with %s', async (_, options, fault) => {
    const bus = rabbitBus(options());
    await expect.poll(logged).toMatch(fault);
    expect(bus.connected).toBe(false);
  });

  test('keeps no process alive once closed, whether the broker answers, is silent or is down', async () => {
    const mute = createServer((socket) => socket.on('error', () => undefined).resume());
    await once(mute.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => mute.close());
    const away = await proxy();
    away.cut();
    const script = `
      import { RabbitBus } from './dist/bus/rabbit-bus.js';
      import { createLog } from './dist/runtime/log.js';
      import { parseTransportUrl } from './dist/wire/oslo/transport-url.js';
      await Promise.all(process.argv.slice(1).map(async (url) => {
        const bus = new RabbitBus({ url: parseTransportUrl(url), log: createLog('silent') });
        bus.serve('leaving', new Map([['echo', async (args) => args]]));
        bus.cast('leaving', 'echo', {});
        await bus.call('leaving', 'echo', {}).catch(() => undefined);
        await bus.close();
      }));
      setImmediate(() => setImmediate(() => {
        process.stdout.write(process.getActiveResourcesInfo().filter((kind) => /TCP|Timeout/.test(kind)).join());
      }));`;
    const urls = [rabbit.url, away.url, `rabbit://127.0.0.1:${mute.address().port}/`];
    const { stdout, stderr } = await execute(process.execPath, ['--input-type=module', '-e', script, ...urls]);
    expect([stdout, stderr]).toEqual(['', '']);
  });

  test('comes back after the broker is killed or stopped, and what is durable with it', async () => {
    // RabbitMQ elects no leader again for a quorum queue that it was killed just after making.
    const onStopped = { ...QUORUM, url: secure.url, tls: trusted };
    const kinds = [{}, { durableQueues: true, exchange: 'durable' }, onStopped].map((options) => ({
      bus: rabbitBus(options),
      slow: held(),
      notes: recorder(),
    }));
    for (const kind of kinds) {
      kind.topic = await serve(kind.bus, { slow: kind.slow.handler, note: kind.notes.handler, echo });
      kind.connects = countConnects(kind.bus);
      // A call expires in the broker at half its timeout, and must outlast the restart.
      kind.pending = failureOf(kind.bus.call(kind.topic, 'slow', { psk: SECRET }, 3_600_000));
      await expect.poll(() => kind.slow.seen.length).toBe(1);
    }
    // On RabbitMQ 4 the first kind has a quorum queue too, so the broker must have saved its name.
    const saved = join(dir, 'plain/data/rabbit@localhost/quorum/rabbit@localhost/names.dets');
    if (RABBITMQ_4) await expect.poll(() => textOf(saved).includes(kinds[0].topic)).toBe(true);
    await Promise.all([rabbit.kill(), secure.stop()]);
    expect([rabbit.pid, secure.pid]).toEqual([undefined, undefined]);
    for (const { bus, topic, pending } of kinds) {
      expect((await pending).message).toMatch(/ended before the answer/);
      await expect(bus.call(topic, 'echo', {})).rejects.toThrow('no connection');
      for (const n of [1, 1]) bus.cast(topic, 'note', { n });
    }
    await Promise.all([rabbit.start(), secure.start()]);
    for (const { bus, topic, notes, connects } of kinds) {
      await expect.poll(() => connects.count).toBe(1);
      expect(await bus.call(topic, 'echo', { psk: SECRET })).toEqual({ psk: SECRET });
      expect(notes.seen).toEqual([{ n: 1 }]);
    }
    await expect.poll(() => kinds[2].slow.seen.length).toBe(2);
  });
});

test('brokers that are stopped or killed leave no process', async () => {
  const erlang = async () => {
    const names = [];
    for (const pid of readdirSync('/proc').filter((name) => /^\d+$/.test(name))) {
      if (isAlive(Number(pid))) names.push(textOf(`/proc/${pid}/comm`).trim());
    }
    return names.filter((name) => /^(beam|epmd|erl_|inet_gethost)/.test(name));
  };
  expect(await erlang()).toContain('beam.smp');
  await Promise.all([rabbit.stop(), secure.kill()]);
  expect(await erlang()).toEqual([]);
});
