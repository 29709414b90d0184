// The tests of upgrading; scripts/test-upgrade runs them. Those in e2e/ are also part of scripts/test.
import { defineConfig } from 'vitest/config';
import { sandboxPool } from '../support/sandbox-pool.js';

export default defineConfig({
  test: {
    name: 'upgrade',
    include: ['test/e2e/upgrade.test.ts', 'test/upgrade/*.test.ts'],
    allowOnly: false,
    pool: sandboxPool,
    fileParallelism: false,
    testTimeout: 600_000,
    hookTimeout: 600_000,
    expect: { requireAssertions: true, poll: { timeout: 60_000, interval: 100 } },
  },
});
