import fc from 'fast-check';
import ipaddr from 'ipaddr.js';
import { expect, test } from 'vitest';
import { rangeOf } from '../../src/model/addresses.js';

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
