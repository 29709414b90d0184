// With ESP in the kernel, a new agent also finds policies, routes and SAs there. Libreswan runs only in this way.
import { test } from 'vitest';
import { installLibreswan } from '../support/libreswan.js';
import { expectBoxToSurviveUpgrades } from './one-box.js';

/** An emulated guest has no time for more. */
const PING_EVERY_MS = 200;

test.each(['strongswan', 'libreswan'])('one box with %s and kernel ESP is upgraded and goes back', async (engine) => {
  if (engine === 'libreswan') await installLibreswan();
  await expectBoxToSurviveUpgrades(`debug = false\n[culvert]\nengines = ${engine}\nesp = kernel\n`, PING_EVERY_MS);
});
