import { expect, test } from 'vitest';
import { Arrival } from '../../src/model/arrival.js';

const down = (status_reason) => [{ id: 'a', status_reason }];
const rescue = () => new Arrival([], down('agent_unreachable'));

test('a tunnel that was up must come up again, and one that was down need not', () => {
  const [wasUp, wasDown] = [new Arrival([{ id: 'a' }], []), new Arrival([], down('peer_unreachable'))];
  expect([down('authentication_failed'), []].map((now) => wasUp.isComplete(now, 0))).toEqual([false, true]);
  expect(wasDown.isComplete(down('negotiating'), 0)).toBe(true);
});

test('a rescued tunnel is waited for until it has a reason of its own', () => {
  expect(rescue().isComplete(down('negotiating'), 20_000)).toBe(false);
  expect(rescue().isComplete(down('authentication_failed'), 0)).toBe(true);
});

test("a rescued tunnel's silent peer gets time from when it is first missed, and is no failure of the move", () => {
  const [arrival, silent] = [rescue(), down('peer_unreachable')];
  expect([10_000, 13_900, 14_000].map((now) => arrival.isComplete(silent, now))).toEqual([false, false, true]);
  expect(arrival.missing(silent)).toEqual([]);
});
