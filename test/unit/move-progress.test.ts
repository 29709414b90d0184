import { expect, test } from 'vitest';
import { MoveProgress } from '../../src/model/move-progress.js';

const down = (status_reason) => [{ id: 'a', status_reason }];
const fromDeadHost = () => new MoveProgress([], down('agent_unreachable'));

test('a tunnel that was up must come up again, and one that was down need not', () => {
  const [wasUp, wasDown] = [new MoveProgress([{ id: 'a' }], []), new MoveProgress([], down('peer_unreachable'))];
  expect([down('authentication_failed'), []].map((now) => wasUp.isComplete(now, 0))).toEqual([false, true]);
  expect(wasDown.isComplete(down('negotiating'), 0)).toBe(true);
});

test('a tunnel from a dead host is waited for until it has a reason of its own', () => {
  expect(fromDeadHost().isComplete(down('negotiating'), 20_000)).toBe(false);
  expect(fromDeadHost().isComplete(down('authentication_failed'), 0)).toBe(true);
});

test("an unreachable peer's grace period starts when it is first missed, and it does not fail the move", () => {
  const [progress, unreachable] = [fromDeadHost(), down('peer_unreachable')];
  expect([10_000, 13_900, 14_000].map((now) => progress.isComplete(unreachable, now))).toEqual([false, false, true]);
  expect(progress.missing(unreachable)).toEqual([]);
});
