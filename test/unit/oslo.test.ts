import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { createLog } from '../../src/runtime/log.js';
import { Casts, MAX_BACKLOG } from '../../src/wire/oslo/casts.js';
import {
  decodeReply,
  decodeRequest,
  encodeFailure,
  encodeHeartbeat,
  encodeRequest,
  encodeResult,
  FormatError,
  MAX_BODY_BYTES,
} from '../../src/wire/oslo/envelope.js';
import { addressOf, asksForTls, parseTransportUrl } from '../../src/wire/oslo/transport-url.js';

const thrownBy = (work) => {
  try {
    work();
  } catch (error) {
    return error;
  }
  throw new Error('Nothing was thrown.');
};

describe('a transport URL', () => {
  test('lists hosts, each with its own login', () => {
    const url = parseTransportUrl('rabbit://ann:p%40s%2Cs@h1.example:5673,b%C3%B6b:a:b@c@[::1]:5671,[fd00::2]/a%2Fb');
    expect(url).toEqual({
      hosts: [
        { hostname: 'h1.example', port: 5673, username: 'ann', password: 'p@s,s' },
        { hostname: '::1', port: 5671, username: 'böb', password: 'a:b@c' },
        { hostname: 'fd00::2', port: 5672, username: 'guest', password: 'guest' },
      ],
      virtualHost: 'a/b',
      query: {},
    });
    expect(url.hosts.map(addressOf)).toEqual(['h1.example:5673', '[::1]:5671', '[fd00::2]:5672']);
  });

  test.each(['rabbit://', 'rabbit:///', 'rabbit://localhost//', 'rabbit://localhost,/%2F'])(
    '%s is all defaults',
    (text) => {
      expect(parseTransportUrl(text)).toEqual({
        hosts: [{ hostname: 'localhost', port: 5672, username: 'guest', password: 'guest' }],
        virtualHost: '/',
        query: {},
      });
    },
  );

  test('may ask for TLS in its query', () => {
    const urls = ['rabbit://h/v?ssl=1&x=y', 'rabbit://h?ssl=True', 'rabbit://h/?ssl=0', 'rabbit://h'].map(
      parseTransportUrl,
    );
    expect(urls.map(asksForTls)).toEqual([true, true, false, false]);
    expect(urls[0]).toMatchObject({ virtualHost: 'v', query: { ssl: '1', x: 'y' } });
  });

  test('carries any password that is percent-encoded, and a stray % as it is', () => {
    const passwordOf = (text) => parseTransportUrl(`rabbit://u:${text}@h/`).hosts[0].password;
    fc.assert(
      fc.property(fc.string({ unit: 'grapheme', minLength: 1 }), (text) => {
        expect(passwordOf(encodeURIComponent(text))).toBe(text);
      }),
    );
    expect(passwordOf('100%sure')).toBe('100%sure');
  });

  test.each([
    ['amqp://u:hunter2@h/', /does not start with rabbit/],
    ['u:hunter2@h', /does not start with rabbit/],
    ['rabbit://u:hunter2', /port for host 1/],
    ['rabbit://u:hunter2@h:1,u:hunter2@h:65536', /port for host 2/],
    ['rabbit://u:hunter2@h:0', /port for host 1/],
    ['rabbit://u:hunter2@/', /name or address for host 1/],
    ['rabbit://u:hunter2@::1/', /goes in brackets/],
    ['rabbit://u:hunter2@[nonsense]/', /name or address/],
    ['rabbit://u:12/hunter2@h/', /Percent-encode/],
    ['rabbit://u:12?hunter2@h/', /Percent-encode/],
    ['rabbit://u:12#hunter2@h/', /Percent-encode/],
    ['rabbit://u:12,hunter2@h/', /Percent-encode/],
  ])('%s is refused without being quoted', (text, fault) => {
    const { message } = thrownBy(() => parseTransportUrl(text));
    expect(message).toMatch(fault);
    expect(message).not.toContain('hunter2');
  });
});

describe('the envelope', () => {
  const seal = (message) =>
    Buffer.from(JSON.stringify({ 'oslo.version': '2.0', 'oslo.message': JSON.stringify(message) }));

  test('carries any JSON there and back', () => {
    const caller = { id: 'a1', queue: 'reply_b2' };
    fc.assert(
      fc.property(fc.json({ stringUnit: 'grapheme' }), (text) => {
        const value = JSON.parse(JSON.stringify(JSON.parse(text)));
        expect(decodeRequest(encodeRequest('m', { value }, caller))).toMatchObject({
          method: 'm',
          args: { value },
          caller,
        });
        expect(decodeReply(encodeResult('a1', value))).toEqual({ kind: 'result', id: 'a1', result: value });
      }),
    );
  });

  test('gives a request the defaults of oslo', () => {
    expect(decodeRequest(seal({ method: 'm' }))).toEqual({ method: 'm', args: {}, version: '1.0', supported: true });
  });

  test.each([
    [{ version: '1.0.0', namespace: null }, true],
    [{ version: '1.1' }, false],
    [{ version: '2.0' }, false],
    [{ namespace: 'other' }, false],
  ])('%j is supported: %s', (fields, supported) => {
    expect(decodeRequest(seal({ method: 'm', ...fields })).supported).toBe(supported);
  });

  test('tells a failure and a heartbeat from a result', () => {
    const failure = { type: 'ValueError', module: 'builtins', message: 'Too odd.', args: [] };
    expect(decodeReply(encodeFailure('a', failure)).error).toMatchObject({ type: 'ValueError', message: 'Too odd.' });
    expect(decodeReply(seal({ _msg_id: 'a', ending: true, failure: 'hunter2' })).error.message).toMatch(/not be read/);
    expect(decodeReply(encodeHeartbeat('a'))).toEqual({ kind: 'heartbeat', id: 'a' });
  });

  test.each([
    ['The envelope is not JSON.', Buffer.from('hunter2')],
    ['The envelope is not an object.', Buffer.from('"hunter2"')],
    ['The envelope has no valid oslo.version.', Buffer.from('{"oslo.version": "hunter2", "oslo.message": "{}"}')],
    ['The request is not JSON.', Buffer.from('{"oslo.version": "2.0", "oslo.message": "hunter2"}')],
    ['The request has no valid method.', seal({ method: ['hunter2'] })],
    ['The request has no valid args.', seal({ method: 'm', args: ['hunter2'] })],
    ['The call names no reply queue.', seal({ method: 'm', _msg_id: 'hunter2' })],
    ['The request has no valid _reply_q.', seal({ method: 'm', _msg_id: 'a', _reply_q: 'hunter2' })],
    ['The request has no valid _reply_q.', seal({ method: 'm', _msg_id: 'a', _reply_q: `reply_${'é'.repeat(125)}` })],
  ])('refuses in its own words: %s', (message, body) => {
    expect(thrownBy(() => decodeRequest(body))).toEqual(new FormatError(message));
  });

  test('refuses what is too large, or no JSON, in both directions', () => {
    expect(() => decodeReply(Buffer.alloc(MAX_BODY_BYTES + 1))).toThrow(/too large/);
    expect(() => encodeResult('a', 'x'.repeat(MAX_BODY_BYTES))).toThrow(/too large/);
    expect(() => encodeRequest('m', { count: 1n })).toThrow(/cannot be written/);
  });
});

describe('the backlog of casts', () => {
  function backlog(confirm = async () => true) {
    const sent = [];
    const publish = ({ routingKey, body }) => {
      sent.push(`${routingKey} ${decodeRequest(body).args.n}`);
      return confirm();
    };
    const link = { blocked: true, publish };
    const casts = new Casts({ exchange: 'x', log: createLog('silent'), link: () => link });
    const drain = async () => {
      link.blocked = false;
      casts.flush();
      await expect.poll(() => casts.idle).toBe(true);
      return sent;
    };
    return { casts, drain };
  }

  test('holds equal casts once, in the place of the last', async () => {
    const { casts, drain } = backlog();
    for (const [topic, n] of ['a1', 'a2', 'b1', 'a1']) casts.add(topic, 'm', { n });
    expect(await drain()).toEqual(['a 2', 'b 1', 'a 1']);
  });

  test('drops the oldest when there are too many', async () => {
    const { casts, drain } = backlog();
    for (let n = 0; n < MAX_BACKLOG + 5; n += 1) casts.add('a', 'm', { n });
    const sent = await drain();
    expect([sent.length, sent[0]]).toEqual([MAX_BACKLOG, 'a 5']);
  });

  test('drops the oldest when they are too large', async () => {
    const { casts, drain } = backlog();
    for (const n of [1, 2, 3]) casts.add('a', 'm', { n, padding: 'x'.repeat(12 * 1024 * 1024) });
    expect(await drain()).toEqual(['a 2', 'a 3']);
  });

  test('repeats a cast that is not confirmed, but not for ever', async () => {
    const { casts, drain } = backlog(() => Promise.reject(new Error('No.')));
    casts.add('a', 'm', { n: 1 });
    expect(await drain()).toEqual(['a 1', 'a 1', 'a 1']);
  });
});
