// Takes about 600 s.
import { expect, test } from 'vitest';
import { start } from '../support/culvert.js';

/**
 * The guest has one thread and the most to do; with an even share it would run on alone at the end, or time out. Where
 * the kernel shares the processor by session, `nice` counts only inside one, so the session is favoured too. Only root may.
 */
const FAVOURED = [
  '--wait',
  'sh',
  '-c',
  '(echo -6 >/proc/self/autogroup) 2>/dev/null; exec nice -n -6 scripts/test-kernel',
];

test('the tests of test/kernel pass on a kernel with ESP', { timeout: 3_600_000 }, async () => {
  // This file's own runner must not take the other for one of its workers.
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('VITEST')));
  const { status, stdout, stderr } = await start('setsid', FAVOURED, {
    env: { ...env, NO_COLOR: '1' },
  }).done;
  console.log(status === 0 ? stdout.replace(/^ +(Test Files|Tests) /gm, ' In the guest, $1:') : stdout + stderr);
  expect(status).toBe(0);
});
