// The marks and the routing rules by which a gateway chooses between its own tunnels and its twin's.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FIRST_GROUP_TAG, hashOf, tagsOf } from '../../src/agent/routing/twin/egress.js';
import { planTwin } from '../../src/agent/routing/twin/plan.js';
import { twinRoutingRules, twinTable } from '../../src/agent/routing/twin/table.js';
import { MAX_DEVICE_NUMBER } from '../../src/contract/tunnel-spec.js';
import { rangeOf } from '../../src/model/addresses.js';
import { withBgp } from '../support/tunnel.js';

const LINK = {
  mac_address: 'fa:16:3e:00:00:03',
  addresses: [{ own: '169.254.0.2', other: '169.254.0.3', shared: '169.254.0.4', router: '169.254.0.1' }],
};
const MAX_TAG = FIRST_GROUP_TAG - 1;
const EVERYTHING = [rangeOf('0.0.0.0/0')];
const idOf = (number) => `${number.toString(16).padStart(8, '0')}-0000-4000-8000-000000000000`;

/** For each of the table's paths in turn, what the routing rules do with the mark that it asks with. */
function lookups(tunnels, theirs) {
  const spec = { routing: { twin: LINK }, twin: { connections: theirs, routes_shared: true }, tunnels };
  const activeSas = tunnels.map(({ id }) => ({ connectionId: id, local: EVERYTHING, peer: EVERYTHING }));
  const plan = planTwin(spec, activeSas, new Set(tunnels.map(({ id }) => id)));
  const rules = twinRoutingRules(plan).toSorted((a, b) => a.priority - b.priority);
  const asking = twinTable(plan, 'vr0').choose.rules.filter((rule) => rule.includes(' fib '));
  return asking.map((rule) => {
    const mark = Number(/\| (0x\w+) fib /.exec(rule)?.[1] ?? 0);
    const fits = ({ match }) => {
      const [value, mask] = match[1].split('/').map(Number);
      return (mark & mask) === value;
    };
    return rules.filter(fits).map(({ table, action }) => table ?? action[0]);
  });
}

test("a BGP connection comes before the twin's only with a route of its own, and not with a worse tunnel's", () => {
  const [best, worst] = [
    { ...withBgp(idOf(1), 1), priority: 1 },
    { ...withBgp(idOf(3), 3), device: MAX_DEVICE_NUMBER, priority: 3 },
  ];
  const { local_cidrs, peer_cidrs } = best.traffic;
  const between = { id: idOf(MAX_TAG - 1), local_cidrs, peer_cidrs, priority: 2 };
  expect(hashOf(between.id)).toBe(MAX_TAG);
  expect(lookups([best, worst], [between])).toEqual([
    [10_001, 'blackhole'],
    [20_000 + MAX_TAG],
    [10_000 + MAX_DEVICE_NUMBER, 'blackhole'],
  ]);
});

test('BGP connections of both gateways with one peer CIDR are asked together first, unless another stands between them', () => {
  const own = { ...withBgp(idOf(1), 1), priority: 1 };
  const { local_cidrs, peer_cidrs } = own.traffic;
  const theirs = (number, priority, bgp, changes) => ({
    id: idOf(number),
    local_cidrs,
    peer_cidrs,
    priority,
    bgp,
    ...changes,
  });
  const [together, device] = [
    [20_000 + FIRST_GROUP_TAG, 'blackhole'],
    [10_001, 'blackhole'],
  ];
  expect(lookups([own], [theirs(1, 3, true)])).toEqual([together, together, device, [20_002]]);
  expect(lookups([own], [theirs(1, 3, true), theirs(2, 2, false)])).toEqual([device, [20_003], [20_002]]);
  expect(lookups([own], [theirs(1, 3, true, { peer_cidrs: ['10.0.0.0/8'] })])).toEqual([device, [20_002]]);
});

test('no two connections share a tag, and one that is alone with its hash has that', () => {
  const numbers = fc.tuple(fc.constantFrom(0, 1, 2, MAX_TAG - 2, MAX_TAG - 1), fc.nat(3));
  const ids = fc.uniqueArray(numbers.map(([rest, times]) => idOf(rest + times * MAX_TAG)));
  const property = fc.property(ids, (drawn) => {
    const tags = tagsOf(drawn);
    const inRange = drawn.map((id) => tags.get(id)).filter((tag) => tag >= 1 && tag <= MAX_TAG);
    expect(new Set(inRange).size).toBe(drawn.length);
    const alone = drawn.filter((id) => drawn.every((other) => other === id || hashOf(other) !== hashOf(id)));
    expect(alone.map((id) => tags.get(id))).toEqual(alone.map(hashOf));
  });
  fc.assert(property, { seed: 1 });
});
