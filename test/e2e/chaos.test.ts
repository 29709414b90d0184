// Takes about 80 s.
import { expect, test } from 'vitest';
import { start } from '../support/culvert.js';

// In a sandbox of its own, so that nothing of a run that fails is left for the next test.
const chaos = (...args) =>
  start(process.execPath, ['scripts/sandbox.js', process.execPath, 'test/chaos/run.js', ...args]).done;

test('a short chaos run breaks no promise', async () => {
  const { status, stdout, stderr } = await chaos('--faults', '18');
  expect({ status, stdout }, stderr).toEqual({
    status: 0,
    stdout: expect.stringMatching(/^18: .*No promise was broken/ms),
  });
});

test('the checker finds a bug that is planted', async () => {
  expect(await chaos('--faults', '100', '--plant', 'lost-write')).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('VIOLATION: an acknowledged write is lost'),
  });
});
