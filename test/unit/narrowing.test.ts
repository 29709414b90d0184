import fc from 'fast-check';
import { expect, test } from 'vitest';
import { selectorLists } from '../../src/ipsec/selectors.js';
import { withNarrowing } from '../../src/model/narrowing.js';

const ADDRESSES = [0, 1, 2, 3];
const range = fc.tuple(fc.nat(3), fc.nat(3)).map((ends) => ends.sort());
const side = fc.array(range, { minLength: 1, maxLength: 2 });
const has = (ranges, address) => ranges.some(([first, last]) => first <= address && address <= last);
const selectors = (net, ranges) => ranges.map(([first, last]) => `${net}.${first}..${net}.${last}`);

test('a pair is partial exactly if no SA carries some two of its addresses', () => {
  const property = fc.property(fc.array(fc.tuple(side, side), { minLength: 1, maxLength: 5 }), (sas) => {
    const whole = ADDRESSES.every((from) =>
      ADDRESSES.every((to) => sas.some(([local, peer]) => has(local, from) && has(peer, to))),
    );
    const { pairs, warnings } = withNarrowing({
      pairs: [{ local: '10.1.0.0/30', peer: '10.2.0.0/30', state: 'up' }],
      child_sas: sas.map(([local, peer]) => ({
        local_cidrs: selectors('10.1.0', local),
        peer_cidrs: selectors('10.2.0', peer),
      })),
    });
    expect([pairs[0].state, warnings.length]).toEqual(whole ? ['up', 0] : ['partial', 1]);
  });
  fc.assert(property, { seed: 16, numRuns: 300 });
});

test.each([1, 255, 256, 1000])('%i CIDRs are split into lists that IKEv2 can send, and none is lost', (count) => {
  const cidrs = Array.from({ length: count }, (_, at) => `10.${at >> 8}.${at & 255}.0/24`);
  const lists = selectorLists(['192.0.2.0/24'], cidrs).map(({ peer }) => peer);
  expect([lists.flat(), lists.length > 1, lists.every(({ length }) => length <= 255)]).toEqual([
    cidrs,
    count > 255,
    true,
  ]);
});
