import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Batcher } from '../../src/runtime/batcher.js';
import { createLog } from '../../src/runtime/log.js';
import { Loop } from '../../src/runtime/loop.js';

const log = createLog('silent');
beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

test('wake-ups during a run cause one more, never two at once', async () => {
  const run = vi.fn(() => new Promise((resolve) => setTimeout(resolve, 100)));
  const loop = new Loop({ task: 'work', log, run });
  loop.wake();
  await vi.advanceTimersByTimeAsync(50);
  for (let n = 0; n < 5; n++) loop.wake();
  await vi.advanceTimersByTimeAsync(10);
  expect(run).toHaveBeenCalledTimes(1);
  await vi.advanceTimersByTimeAsync(10_000);
  expect(run).toHaveBeenCalledTimes(2);
});

test('a failing run is repeated ever later, up to ten seconds, until the loop stops', async () => {
  const times = [];
  const loop = new Loop({
    task: 'work',
    log,
    run: () => Promise.reject(new Error(`${times.push(performance.now())}`)),
  });
  loop.wake();
  await vi.advanceTimersByTimeAsync(60_000);
  const pauses = times.slice(1).map((time, index) => time - times[index]);
  expect(pauses[0]).toBeLessThanOrEqual(200);
  expect(pauses.at(-1)).toBeGreaterThanOrEqual(7000);
  expect(Math.max(...pauses)).toBeLessThanOrEqual(10_000);
  await loop.stop();
  expect(vi.getTimerCount()).toBe(0);
});

test('the earliest of the timer and a requested wake-up wins', async () => {
  const run = vi.fn(async () => void (run.mock.calls.length === 1 && loop.wakeWithin(10)));
  const loop = new Loop({ task: 'work', log, everyMs: 1000, run });
  loop.wake();
  await vi.advanceTimersByTimeAsync(500);
  expect(run).toHaveBeenCalledTimes(2);
  await vi.advanceTimersByTimeAsync(600);
  expect(run).toHaveBeenCalledTimes(3);
});

test.each([
  [true, ['a,b', 'c,bad', 'c', 'bad', 'd'], ['fulfilled', 'fulfilled', 'fulfilled', 'rejected', 'fulfilled']],
  [false, ['a,b', 'c,bad'], ['fulfilled', 'fulfilled', 'rejected', 'rejected', 'rejected']],
])('a batcher joins requests, and with retry %s a bad one gives the batches %j', async (retry, expected, outcomes) => {
  vi.useRealTimers();
  const batches = [];
  const work = async (items) => {
    batches.push(items.join());
    if (items.includes('bad')) throw new Error('refused');
  };
  const batcher = new Batcher(work, () => retry, 2);
  const settled = await Promise.allSettled(['a', 'b', 'c', 'bad', 'd'].map((item) => batcher.run([item])));
  expect([settled.map(({ status }) => status), batches]).toEqual([outcomes, expected]);
});

test('whoever asks for another run waits for one that starts afterwards, or for the end of the loop', async () => {
  const run = vi.fn(() => new Promise((resolve) => setTimeout(resolve, 100)));
  const loop = new Loop({ task: 'work', log, run });
  const [first, last] = [vi.fn(), vi.fn()];
  loop.wake();
  await vi.advanceTimersByTimeAsync(50);
  void loop.runAgain().then(first);
  await vi.advanceTimersByTimeAsync(100);
  expect(first).not.toHaveBeenCalled();
  void Promise.all([loop.runAgain().then(last), loop.stop()]);
  await vi.advanceTimersByTimeAsync(60);
  expect([first, last, run].map(({ mock }) => mock.calls.length)).toEqual([1, 1, 2]);
});
