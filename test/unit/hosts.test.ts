import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { agentIdOf } from '../../src/contract/chassis.js';
import { planDrain, planRebalance } from '../../src/model/moves.js';
import { AgentLiveness } from '../../src/server/providers/ovn/liveness.js';

test("an agent's id is the one that Neutron gives its chassis", () => {
  expect(['chassis-1', 'chassis-2'].map(agentIdOf)).toEqual([
    '845e6101-debc-5972-a9bd-fcfafabd7453',
    '411e768f-b6f3-5718-9b4a-340448a7161c',
  ]);
  // Python: uuid.uuid5(uuid.UUID(chassis), 'vpn_agent')
  expect(agentIdOf('0b7c9d1e-2f3a-4b5c-8d6e-7f8091a2b3c4')).toBe('308a97ed-70ac-5570-8a4d-7861e7bf60a5');
});

describe('with agent_down_time at 4 s, an agent', () => {
  const T = 1_000_000;
  function watched() {
    const liveness = new AgentLiveness(4000);
    const see = (seconds, nbCfg, acknowledged) =>
      liveness.observe(nbCfg, new Map(acknowledged === undefined ? [] : [['a', acknowledged]]), T + seconds * 1000);
    see(0, 1, 1);
    return { liveness, see, aliveAt: (...times) => times.map((seconds) => liveness.of('a', T + seconds * 1000).alive) };
  }

  test('is dead 4 s after its last answer, and alive with the next', () => {
    const { liveness, see, aliveAt } = watched();
    liveness.arrivals.clear();
    see(2, 2, 1);
    expect(aliveAt(3.9, 4)).toEqual([true, false]);
    see(5, 3, 3);
    expect([aliveAt(5), [...liveness.arrivals]]).toEqual([[true], ['a']]);
  });

  test('does not die while no ping gets through, nor from the jump afterwards', () => {
    const { see, aliveAt } = watched();
    expect(aliveAt(100)).toEqual([true]);
    see(100, 50, 1);
    expect(aliveAt(101.9, 102)).toEqual([true, false]);
  });

  test('does not die while the database is out of reach, and gets time afterwards', () => {
    const { liveness, see, aliveAt } = watched();
    see(2, 2, 1);
    liveness.setConnected(false, T + 2100);
    expect(aliveAt(100)).toEqual([true]);
    liveness.setConnected(true, T + 100_000);
    expect(aliveAt(101.9, 102)).toEqual([true, false]);
  });

  test('is dead if its row stays away, or if it is far behind when first seen', () => {
    const { see, aliveAt } = watched();
    see(1, 1, undefined);
    expect(aliveAt(3.9, 4)).toEqual([true, false]);
    const late = new AgentLiveness(4000);
    late.observe(
      9,
      new Map([
        ['near', 8],
        ['far', 7],
        ['ahead', 5000],
      ]),
      T,
    );
    expect(['near', 'far', 'ahead'].map((id) => late.of(id, T).alive)).toEqual([true, false, false]);
  });
});

test('planned moves even the load out, use only available hosts, and never put an HA router twice on one', () => {
  const station = fc.record({ available: fc.boolean(), routerIds: fc.uniqueArray(fc.nat(15).map(String)) });
  const after = (stations, moves) => {
    const routers = new Map(stations.map((each) => [each, new Set(each.routerIds)]));
    for (const { routerId, from, to } of moves) {
      expect([to.available, routers.get(from).delete(routerId), routers.get(to).has(routerId)]).toEqual([
        true,
        true,
        false,
      ]);
      routers.get(to).add(routerId);
    }
    return routers;
  };
  fc.assert(
    fc.property(fc.array(station, { minLength: 1, maxLength: 5 }), (drawn) => {
      const stations = drawn.map((each, index) => ({ ...each, id: `${index}`, host: `${index}` }));
      const sizes = [...after(stations, planRebalance(stations, new Map()))]
        .filter(([each]) => each.available)
        .map(([, ids]) => ids.size);
      expect(Math.max(...sizes) - Math.min(...sizes)).toBeLessThan(2);
      const { moves, stranded } = planDrain(stations, stations[0], new Map());
      expect([...after(stations, moves).get(stations[0])]).toEqual(stranded);
      for (const id of stranded)
        expect(stations.filter((each) => each.available && !each.routerIds.includes(id))).toEqual([]);
    }),
    { seed: 1 },
  );
});

test('planned moves keep to what the server allows, and count routers that move together', () => {
  const station = (id, ...routerIds) => ({ id, host: id, alive: true, available: true, routerIds });
  const stations = [station('1', 'a', 'b', 'c', 'd', 'ha'), station('2', 'ha'), station('3')];
  const refused = (...ids) => ids.map((agent_id) => ({ agent_id, reason: '' }));
  const placements = new Map([
    ['a', { moves_with: ['b'], refusals: refused('3') }],
    ['b', { moves_with: ['a'], refusals: refused('3') }],
    ['c', { moves_with: [], refusals: refused('2', '3') }],
    ['ha', { moves_with: [], refusals: refused('1', '2', '3') }],
  ]);
  const brief = (moves) => moves.map(({ routerId, companions, to }) => `${[routerId, ...companions]} to ${to.id}`);
  const { moves, withdrawals, stranded } = planDrain(stations, stations[0], placements);
  expect([brief(moves), withdrawals, stranded]).toMatchObject([
    ['a,b to 2', 'd to 3'],
    [{ routerId: 'ha', other: { id: '2' } }],
    ['c'],
  ]);
  expect(brief(planRebalance(stations, placements))).toEqual(['d to 3', 'a,b to 2']);
});
