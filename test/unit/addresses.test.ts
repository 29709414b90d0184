import fc from 'fast-check';
import ipaddr from 'ipaddr.js';
import { expect, test } from 'vitest';
import { cidrsOf, contains, rangeOf, subtract } from '../../src/model/addresses.js';

test('an address is the number that its bytes make', () => {
  const edges = ['0.0.0.0', '255.255.255.255', '::', '::ffff:192.0.2.1', 'ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff'];
  fc.assert(
    fc.property(fc.oneof(fc.ipV4(), fc.ipV6()), (address) => {
      const value = BigInt(`0x${Buffer.from(ipaddr.parse(address).toByteArray()).toString('hex')}`);
      expect(rangeOf(address)).toMatchObject({ first: value, last: value });
    }),
    { seed: 5, examples: edges.map((each) => [each]) },
  );
});

test.each(['', '10.1', '10.0.0.256', '010.0.0.1', 'name'])('%j has no range', (text) => {
  expect(() => rangeOf(text)).toThrow();
});

test('subtracting leaves exactly the addresses that are in a range and in no hole, also as CIDRs', () => {
  const cidr = fc
    .tuple(fc.boolean(), fc.nat(63), fc.nat(6))
    .map(([v6, host, bits]) => rangeOf(v6 ? `::${host.toString(16)}/${128 - bits}` : `0.0.0.${host}/${32 - bits}`));
  const addresses = [4, 6].flatMap((version) =>
    Array.from({ length: 65 }, (_, host) => ({ version, first: BigInt(host), last: BigInt(host) })),
  );
  const holding = (ranges, address) => ranges.filter((range) => contains(range, address)).length;
  fc.assert(
    fc.property(fc.array(cidr), fc.array(cidr), (ranges, holes) => {
      const left = subtract(ranges, holes);
      const expected = addresses.map((each) => Number(holding(ranges, each) > 0 && holding(holes, each) === 0));
      for (const found of [left, left.flatMap((range) => [...cidrsOf(range)].map(rangeOf))])
        expect(addresses.map((each) => holding(found, each))).toEqual(expected);
    }),
    { seed: 5 },
  );
});

test.each(['0.0.0.0/0', '::/0', '10.2.0.0/24', '10.2.0.1/32'])('the range of %s is that one CIDR', (cidr) => {
  expect([...cidrsOf(rangeOf(cidr))]).toEqual([cidr]);
});
