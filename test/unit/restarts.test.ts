import { EventEmitter } from 'node:events';
import { expect, test } from 'vitest';
import { Restarts } from '../../dist/linux/restarts.js';

test('pauses grow while a daemon ends early, but not once it has run for a while or was asked to end', async () => {
  let now = 0;
  const restarts = new Restarts('charon', () => now);
  const pauseAfter = (ranMs, asked = false) => {
    const child = Object.assign(new EventEmitter(), { pid: 1 });
    restarts.watch(child);
    now += ranMs;
    if (asked) restarts.expectEnd();
    child.emit('exit', asked ? 0 : 1, null);
    return restarts.checkDue().then(
      () => 0,
      ({ waitMs }) => waitMs,
    );
  };
  const pauses = [];
  for (let ends = 0; ends < 10; ends++) pauses.push(await pauseAfter(100));
  expect(pauses[0]).toBe(0);
  for (let ends = 1; ends < 7; ends++) expect(pauses[ends]).toBeGreaterThan(pauses[ends - 1]);
  expect(pauses.at(-1)).toBeLessThanOrEqual(10_000);
  expect(await pauseAfter(60_000)).toBe(0);
  expect([await pauseAfter(100, true), await pauseAfter(100, true)]).toEqual([0, 0]);
});
