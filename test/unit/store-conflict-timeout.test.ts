import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Conflict } from '../../src/server/store/failures.js';
import { Store } from '../../src/server/store/store.js';
import { scratchDir } from '../support/api.js';

test("a write's time limit for conflicts is spent on its own attempts, and not in the queue for a connection", async () => {
  const store = await Store.open(join(scratchDir(), 'db'));
  onTestFinished(() => store.close());
  let now = 0;
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => now);
  onTestFinished(() => clock.mockRestore());
  const conflicting = (times: number) => async () => {
    now += 2000;
    if (times-- > 0) throw new Conflict('Lock wait timeout exceeded');
    return 'done';
  };

  const ahead = store.write(async () => {
    now += 20_000;
  });
  expect(await store.write(conflicting(2))).toBe('done');
  await ahead;
  await expect(store.write(conflicting(8))).rejects.toThrow('too busy');
});
