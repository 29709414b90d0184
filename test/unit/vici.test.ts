import fc from 'fast-check';
import { expect, test } from 'vitest';
import { decodeMessage, encodeMessage, Reader, ViciFormatError } from '../../src/wire/vici/message.js';

const decode = (bytes) => decodeMessage(new Reader(Buffer.from(bytes)));

test('a message has the bytes that the protocol gives it', () => {
  const bytes = [3, 1, 97, 0, 2, 0xc3, 0xa4, 1, 1, 115, 4, 1, 108, 5, 0, 1, 120, 5, 0, 0, 6, 2];
  expect([...encodeMessage({ a: 'ä', absent: undefined, s: { l: ['x', ''] } })]).toEqual(bytes);
});

test('any text comes back as it went', () => {
  const text = fc.string({ unit: 'binary', maxLength: 20 });
  const { message } = fc.letrec((tie) => ({
    message: fc.dictionary(text, fc.oneof({ maxDepth: 3 }, text, fc.array(text), tie('message')), { maxKeys: 4 }),
  }));
  fc.assert(
    fc.property(message, (each) => void expect(JSON.stringify(decode(encodeMessage(each)))).toBe(JSON.stringify(each))),
    { seed: 3 },
  );
});

test('damaged bytes give a message or a format error, nothing else', () => {
  const outcome = (bytes) => {
    try {
      return typeof decode(bytes) === 'object';
    } catch (error) {
      return error instanceof ViciFormatError;
    }
  };
  fc.assert(
    fc.property(fc.array(fc.integer({ min: 0, max: 7 })), (bytes) => void expect(outcome(bytes)).toBe(true)),
    { seed: 4, numRuns: 2000 },
  );
  expect(() => decode([1, 1, 115])).toThrow(/does not end/);
  expect(() => encodeMessage({ a: 'x'.repeat(65536) })).toThrow(/too long/);
});
