// The routes for a router beside Neutron, against a look-up of every address as OVN would do it.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { contains, rangeOf } from '../../src/model/addresses.js';
import { planRoutes, unroutedPeers } from '../../src/server/providers/neutron/route-plan.js';

const ADDRESSES = Array.from({ length: 32 }, (_, host) => `10.0.0.${host}`);
const cidr = fc
  .tuple(fc.nat(31), fc.nat(5))
  .map(([host, hostBits]) => `10.0.0.${(host >> hostBits) << hostBits}/${32 - hostBits}`);
const cidrs = (maxLength) => fc.uniqueArray(cidr, { maxLength });
const other = fc.record({ attached: cidrs(2), competing: cidrs(5) });

const covering = (list, address) => list.filter((each) => contains(rangeOf(each), rangeOf(address)));
const longest = (list, address) => Math.max(0, ...covering(list, address).map((each) => rangeOf(each).prefix));
const isLocal = (address, { attached }) => covering(attached, address).length > 0;
const leaks = (address, toTunnels, others) =>
  !isLocal(address, others) && longest(toTunnels, address) <= longest(others.competing, address);

test.each([
  [['0.0.0.0/0'], [], ['0.0.0.0/1', '128.0.0.0/1']],
  [['::/0'], ['8000::/1'], ['::/1', '8000::/2', 'c000::/2']],
  [['10.2.0.0/24'], ['10.0.0.0/8', '0.0.0.0/0'], ['10.2.0.0/24']],
  [['10.2.0.0/24'], ['10.2.0.0/24'], ['10.2.0.0/25', '10.2.0.128/25']],
  [['10.0.0.0/8'], ['10.2.0.0/24', '10.1.0.0/25', '10.3.0.1/32'], ['10.0.0.0/8', '10.2.0.0/25', '10.2.0.128/25']],
  [['10.1.0.128/25'], [], []],
])('the peer CIDRs %j, against routes to %j, get %j', (peers, competing, routes) => {
  expect(planRoutes(peers, { attached: ['10.1.0.0/24'], competing })).toEqual(routes);
});

test("the plan wins every peer's address but those with a route of their own, and no other address", () => {
  const property = fc.property(cidrs(3), other, (peers, others) => {
    const plan = planRoutes(peers, others);
    for (const address of ADDRESSES) {
      if (isLocal(address, others)) expect(longest(plan, address)).toBeLessThan(longest(others.attached, address));
      else if (covering(peers, address).length === 0) expect(covering(plan, address)).toEqual([]);
      else expect(leaks(address, plan, others)).toBe(others.competing.includes(`${address}/32`));
    }
  });
  fc.assert(property, { seed: 3, numRuns: 300 });
});

test('a peer CIDR is unrouted exactly if one of its addresses leaks', () => {
  const property = fc.property(cidr, cidrs(6), other, (peer, toTunnels, others) => {
    const leaking = ADDRESSES.some((each) => covering([peer], each).length > 0 && leaks(each, toTunnels, others));
    expect(unroutedPeers([peer], toTunnels, others)).toEqual(leaking ? [peer] : []);
  });
  fc.assert(property, { seed: 3, numRuns: 500 });
});
