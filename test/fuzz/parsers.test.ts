import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Duplex } from 'node:stream';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { loadConfig } from '../../src/config/load.js';
import { SetupError } from '../../src/runtime/failure.js';
import * as oslo from '../../src/wire/oslo/envelope.js';
import { OvsdbFormatError, OvsdbRefusal } from '../../src/wire/ovsdb/errors.js';
import { Framer as OvsdbFramer } from '../../src/wire/ovsdb/framing.js';
import { Replica } from '../../src/wire/ovsdb/replica.js';
import { Rpc } from '../../src/wire/ovsdb/rpc.js';
import { parseSchema } from '../../src/wire/ovsdb/schema.js';
import { decodeResults } from '../../src/wire/ovsdb/transaction.js';
import { Framer as ViciFramer } from '../../src/wire/vici/framing.js';
import { decodeMessage, encodeMessage, Reader, ViciFormatError } from '../../src/wire/vici/message.js';
import { scratchDir } from '../support/api.js';
import { cuts, damagedBytes, damagedJson, fuzz, refusalOf, split } from './mutations.js';

const SECRET = 'hunter2';
const JSON_TOKENS = ['{', '}', '[', ']', '"', '\\', ',', ':', '\\u0000', '\\ud800', '1e999', 'null', '😀'];

/** Where a stream is cut must change neither its messages nor its refusal. */
function fuzzStream(streams, type, newReader) {
  const outcome = (chunks) => {
    const read = newReader();
    const messages = [];
    const refusal = refusalOf(type, () => {
      for (const chunk of chunks) for (const message of read(chunk)) messages.push(message);
    });
    return { messages: JSON.stringify(messages), refusal: refusal?.message };
  };
  fuzz([streams, cuts], (bytes, places) => {
    const whole = outcome([bytes]);
    expect(outcome(split(bytes, places))).toEqual(whole);
    return whole.refusal;
  });
}

const viciBody = fc
  .constantFrom({}, { success: 'yes' }, { a: { state: 'ESTABLISHED', children: { b: { ts: ['10.0.0.0/24', 'ä'] } } } })
  .map(encodeMessage);
const VICI_TOKENS = [[0], [1], [2], [3], [4], [5], [6], [255, 255]];

test('vici: messages', () => {
  fuzz([damagedBytes(viciBody, VICI_TOKENS)], (bytes) =>
    refusalOf(ViciFormatError, () => decodeMessage(new Reader(bytes))),
  );
});

test('vici: the stream', () => {
  const stream = fc
    .array(viciBody, { minLength: 1, maxLength: 4 })
    .map((bodies) => Buffer.concat(bodies.flatMap((body) => [Buffer.of(0, 0, 0, body.length), body])));
  fuzzStream(damagedBytes(stream, VICI_TOKENS), ViciFormatError, () => {
    const framer = new ViciFramer();
    return function* (chunk) {
      for (const packet of framer.read(chunk)) yield decodeMessage(new Reader(packet));
    };
  });
});

const many = { min: 0, max: 'unlimited' };
const wireSchema = {
  tables: {
    T: {
      columns: {
        name: { type: 'string' },
        ports: { type: { key: { type: 'uuid' }, ...many } },
        ids: { type: { key: 'string', value: 'integer', ...many } },
      },
    },
  },
};
const cells = { name: 'a"}', ports: ['set', [['uuid', 'p']]], ids: ['map', [['k', 1]]] };
const update = { T: { a: { modify: cells }, b: { delete: null }, c: { insert: cells } } };
const results = [{ uuid: ['uuid', 'a'] }, { rows: [{ _uuid: ['uuid', 'a'], ...cells }] }, { count: 1 }];
const DATUM_TOKENS = ['set', 'map', 'uuid', ['set', []], ['map', []], ['uuid', 'x'], { error: 'timed out' }];
const rpcMessage = fc.constantFrom(
  { id: 1, result: results, error: null },
  { id: 1, result: null, error: { error: 'syntax error', details: 'ä' } },
  { id: 'echo', method: 'echo', params: [] },
  { id: null, method: 'update2', params: ['m', update] },
);

test('OVSDB: the stream', () => {
  const stream = fc
    .array(rpcMessage, { maxLength: 3 })
    .map((all) => all.map((each) => JSON.stringify(each)).join('\n'));
  fuzzStream(damagedBytes(stream, JSON_TOKENS), OvsdbFormatError, () => {
    const framer = new OvsdbFramer();
    return (chunk) => framer.read(chunk);
  });
});

test('OVSDB: JSON-RPC', () => {
  fuzz([damagedJson(rpcMessage, DATUM_TOKENS), cuts], (message, places) => {
    const socket = new Duplex({ read() {}, write: (_chunk, _encoding, done) => done() });
    const ends = [];
    const rpc = new Rpc(socket, { probeMs: 0, timeoutMs: 60_000, onNotification() {}, onEnd: (end) => ends.push(end) });
    rpc.request('transact', [], (result) => decodeResults(result, 3)).catch(() => undefined);
    for (const chunk of split(Buffer.from(JSON.stringify(message)), places)) socket.emit('data', chunk);
    const [refusal] = ends;
    rpc.end('Done.');
    expect(ends).toHaveLength(1);
    // Rpc catches everything, so a fault of ours would show only in the text.
    expect(ends[0].message).toMatch(/^Done|^The server broke the protocol: (Invalid|Too|The stream|A |3 operations)/);
    return refusal;
  });
});

test('OVSDB: schemas', () => {
  fuzz([damagedJson(fc.constant(wireSchema), ['real', 'unlimited'])], (wire) =>
    refusalOf(OvsdbFormatError, () => parseSchema(wire)),
  );
});

test('OVSDB: results', () => {
  fuzz([damagedJson(fc.constant(results), DATUM_TOKENS)], (wire) =>
    refusalOf(OvsdbFormatError, () => refusalOf(OvsdbRefusal, () => decodeResults(wire, 3))),
  );
});

test('OVSDB: a refused update changes no row, and a fresh start leaves none behind', () => {
  const schema = parseSchema(wireSchema);
  fuzz([damagedJson(fc.constant(update), DATUM_TOKENS)], (wire) => {
    const replica = new Replica(['T']);
    replica.replace(schema, { T: { a: { initial: cells }, b: { initial: {} } } });
    const before = [...replica.rows('T')];
    const refusal = refusalOf(OvsdbFormatError, () => replica.update(schema, wire));
    if (refusal) expect([...replica.rows('T')]).toEqual(before);
    replica.replace(schema, { T: {} });
    expect(replica.rows('T').size).toBe(0);
    return refusal;
  });
});

const failure = JSON.stringify({ class: 'Error', message: 'No.' });
test.each([
  [
    'requests',
    oslo.decodeRequest,
    { method: 'm', args: { psk: SECRET }, _msg_id: 'i', _reply_q: 'reply_q', _timeout: 9 },
  ],
  ['results', oslo.decodeReply, { _msg_id: 'i', result: [SECRET], failure: null, ending: true }],
  ['failures', oslo.decodeReply, { _msg_id: 'i', failure, ending: true }],
])('oslo: %s, and no error quotes them', (_, decode, message) => {
  const seal = (inner) => ({ 'oslo.version': '2.0', 'oslo.message': inner.toString() });
  const text = fc.constant(JSON.stringify(message));
  const envelopes = fc.oneof(
    damagedJson(fc.constant(message), [SECRET]).map((inner) => seal(JSON.stringify(inner))),
    damagedBytes(text, JSON_TOKENS).map(seal),
    damagedJson(text.map(seal), [SECRET]),
  );
  const toBytes = (envelope) => Buffer.from(JSON.stringify(envelope));
  fuzz([fc.oneof(envelopes.map(toBytes), damagedBytes(text.map(seal).map(toBytes), JSON_TOKENS))], (body) => {
    const refusal = refusalOf(oslo.FormatError, () => decode(body));
    expect(refusal?.message ?? '').not.toContain(SECRET);
    return refusal;
  });
});

test('INI: an error names the file, and shows no login', () => {
  const valid = `# A comment
[DEFAULT]
host: "vpn-1"
state_path = /srv/$host/\${ovn.zone}
transport_url = rabbit://me:${SECRET}@a:1,me:${SECRET}@[::1]:2/v?ssl=1
[ovn]
zone = $$1
ovn_nb_connection = tcp:a:1,
  ssl:[::1]:2
[culvert]
failover_rate = 5
[database]
connection = mysql://me:${SECRET}@db/culvert
`;
  const tokens = [
    '\n',
    '\r',
    '\n ',
    '[',
    ']',
    '=',
    ':',
    '$',
    '${',
    '"',
    '#',
    '%',
    '@',
    '\ufeff',
    '\u2028',
    '$state_path',
  ];
  const file = join(scratchDir(), 'fuzz.conf');
  fuzz([damagedBytes(fc.constantFrom(valid, valid.replaceAll('\n', '\r\n')), tokens)], (bytes) => {
    writeFileSync(file, bytes);
    const refusal = refusalOf(SetupError, () => loadConfig({ configFile: [file] }));
    if (refusal) expect(refusal.message).toMatch(/^(\S+fuzz\.conf|transport_url:)/);
    expect(refusal?.message ?? '').not.toContain(SECRET);
    return refusal;
  });
});
