import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Withdrawals } from '../../src/agent/gateway/withdrawals.js';
import { tunnel, withBgp } from '../support/tunnel.js';

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

const [A, B] = [withBgp('a', 1), withBgp('b', 2)];
const newKey = (each) => ({ ...each, authentication: { type: 'psk', psk: 'another' } });
const specOf = (...tunnels) => ({
  engine: tunnels.length > 0 ? 'libreswan' : null,
  protected_prefixes: [...new Set(tunnels.flatMap(({ traffic }) => traffic.peer_cidrs))],
  tunnels,
});

function change(before, after, established = before.map(({ id }) => id)) {
  const withdrawals = new Withdrawals(() => undefined);
  withdrawals.update(specOf(...before), { established: new Set() });
  const wanted = specOf(...after);
  withdrawals.update(wanted, { established: new Set(established) });
  return { withdrawals, wanted };
}

test.each([
  ['deleted', [A, B], [B]],
  ['the last, and deleted', [A], []],
  ['disabled', [A, B], [{ ...A, admin_state_up: false }, B]],
  ['given a new key', [A, B], [newKey(A), B]],
])('a tunnel that is %s runs on as it was, is drained and closed, and then follows the spec', (_, before, after) => {
  const { withdrawals, wanted } = change(before, after);
  for (const [step, ms] of [
    ['draining', 1000],
    ['closed', 500],
  ]) {
    expect([withdrawals.running, [...withdrawals.steps]]).toEqual([specOf(...before), [['a', step]]]);
    // The time counts from the first pass. Further passes and specs do not make it last longer.
    vi.advanceTimersByTime(2000);
    withdrawals.noteApplied(withdrawals.steps);
    vi.advanceTimersByTime(ms - 1);
    withdrawals.noteApplied(withdrawals.steps);
    withdrawals.update(wanted, { established: new Set(['b']) });
    vi.advanceTimersByTime(1);
  }
  expect([withdrawals.running === wanted, withdrawals.steps.size, vi.getTimerCount()]).toEqual([true, 0, 0]);
});

test('a withdrawal ends after 6.5 s though no pass carries it out', () => {
  const { withdrawals, wanted } = change([A, B], [B]);
  vi.advanceTimersByTime(6499);
  expect(withdrawals.running).toEqual(specOf(A, B));
  vi.advanceTimersByTime(1);
  expect([withdrawals.running === wanted, vi.getTimerCount()]).toEqual([true, 0]);
});

test.each([
  ['its session is down', [A, B], [B], ['b']],
  ['no other session could take its traffic', [A], [newKey(A)]],
  [
    'the other session leads elsewhere',
    [A, withBgp('c', 3, { peer_cidrs: ['10.3.0.0/24'] })],
    [newKey(A), withBgp('c', 3, { peer_cidrs: ['10.3.0.0/24'] })],
  ],
  ['both change at once', [A, B], [newKey(A), newKey(B)]],
  ['its SAs stay', [A, B], [{ ...A, priority: 5, mtu: 1400 }, B]],
  ['a new connection takes its place', [A, B], [B, { ...A, id: 'c', device: 9 }]],
])('a change takes effect at once if %s', (_, before, after, established) => {
  const { withdrawals, wanted } = change(before, after, established);
  expect([withdrawals.running === wanted, vi.getTimerCount()]).toEqual([true, 0]);
});

test('a withdrawal holds up no other change, and ends if the tunnel is wanted again or the gateway goes', () => {
  const plain = tunnel('plain', { peer_cidrs: ['10.7.0.0/24'] }).connection;
  const { withdrawals } = change([A, B], [B, plain]);
  expect(withdrawals.running).toEqual(specOf(A, B, plain));
  withdrawals.update(specOf(A, B), { established: new Set(['b']) });
  expect(withdrawals.steps.size).toBe(0);
  withdrawals.update(specOf(B), { established: new Set(['a', 'b']) });
  withdrawals.update(undefined, { established: new Set(['a', 'b']) });
  expect([withdrawals.running, vi.getTimerCount()]).toEqual([undefined, 0]);
});
