// Takes about 600 s.
import { expect, test } from 'vitest';
import { start } from '../support/culvert.js';

/** The guest has one thread and the most to do; with an even share it would run on alone at the end. Only root may. */
const FAVOUR = ['-n', '-6'];

test('the tests of test/kernel pass on a kernel with ESP', { timeout: 3_600_000 }, async () => {
  // This file's own runner must not take the other for one of its workers.
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('VITEST')));
  const { status, stdout, stderr } = await start('nice', [...FAVOUR, 'scripts/test-kernel'], {
    env: { ...env, NO_COLOR: '1' },
  }).done;
  console.log(status === 0 ? stdout.replace(/^ +(Test Files|Tests) /gm, ' In the guest, $1:') : stdout + stderr);
  expect(status).toBe(0);
});
