// Ways to damage valid input.
import fc from 'fast-check';
import { expect } from 'vitest';

const SEED = Number(process.env.FUZZ_SEED ?? 1);
const RUNS = Number(process.env.FUZZ_RUNS ?? 1000);

/** Valid bytes with a few stretches cut, doubled or replaced by one of `tokens` or by noise; or only noise. */
export function damagedBytes(valid, tokens) {
  const insert = fc.oneof(fc.constantFrom(...tokens), fc.uint8Array({ maxLength: 3 }), fc.constant(undefined));
  const edits = fc.array(fc.tuple(fc.noBias(fc.nat()), fc.nat(8), insert), { maxLength: 3 });
  const edit = (bytes, [place, length, put]) => {
    const at = place % (bytes.length + 1);
    const middle = put === undefined ? bytes.subarray(Math.max(0, at - length), at + length) : Buffer.from(put);
    return Buffer.concat([bytes.subarray(0, at), middle, bytes.subarray(at + length)]);
  };
  return fc.oneof(
    { weight: 9, arbitrary: fc.tuple(valid, edits).map(([bytes, all]) => all.reduce(edit, Buffer.from(bytes))) },
    { weight: 1, arbitrary: fc.uint8Array({ maxLength: 200, size: 'max' }).map((bytes) => Buffer.from(bytes)) },
  );
}

const SPECIAL_NAMES = ['__proto__', 'constructor', 'toString', ''];

/** Valid JSON with a few of its nodes replaced, dropped or renamed. */
export function damagedJson(valid, tokens = []) {
  const put = fc.oneof(fc.constantFrom(undefined, null, [], {}, -1, 1e308, ...tokens), fc.jsonValue({ maxDepth: 2 }));
  const edits = fc.array(
    fc.tuple(fc.noBias(fc.nat()), put, fc.option(fc.constantFrom(...SPECIAL_NAMES), { freq: 2 })),
    {
      maxLength: 2,
    },
  );
  const slotsOf = (node) =>
    typeof node === 'object' && node ? Object.keys(node).flatMap((key) => [[node, key], ...slotsOf(node[key])]) : [];
  const edit = (value, [place, replacement, rename]) => {
    const root = structuredClone([value]);
    const slots = slotsOf(root);
    const [node, key] = slots[place % slots.length];
    if (rename === null || Array.isArray(node)) node[key] = replacement;
    else {
      Object.defineProperty(node, rename, { value: node[key], enumerable: true, writable: true, configurable: true });
      if (rename !== key) delete node[key];
    }
    return JSON.parse(JSON.stringify(root))[0];
  };
  return fc.tuple(valid, edits).map(([value, all]) => all.reduce(edit, value));
}

export const cuts = fc.array(fc.noBias(fc.nat()), { maxLength: 12 });

export function split(bytes, places) {
  const ends = [...places.map((place) => place % (bytes.length + 1)).sort((a, b) => a - b), bytes.length];
  return ends.map((end, index) => bytes.subarray(ends[index - 1] ?? 0, end));
}

/** Gives the error if it is of the parser's own type, and throws any other. */
export function refusalOf(type, work) {
  try {
    work();
    return undefined;
  } catch (error) {
    if (error instanceof type) return error;
    throw error;
  }
}

/** `attempt` gives a refusal or nothing. Both must be common, or the input is not reaching into the parser. */
export function fuzz(arbitraries, attempt) {
  let refused = 0;
  const property = fc.property(...arbitraries, (...input) => {
    if (attempt(...input)) refused += 1;
  });
  fc.assert(property, { seed: SEED, numRuns: RUNS });
  expect(refused / RUNS).toBeGreaterThan(0.05);
  expect(refused / RUNS).toBeLessThan(0.95);
}
