// scripts/platforms/replicated runs these.
import { defineConfig } from 'vitest/config';
import { sandboxPool } from '../../support/sandbox-pool.js';

export default defineConfig({
  test: {
    name: 'replicated',
    include: ['test/platforms/replicated/*.test.ts'],
    allowOnly: false,
    pool: sandboxPool,
    fileParallelism: false,
    testTimeout: 600_000,
    hookTimeout: 600_000,
    expect: { requireAssertions: true, poll: { timeout: 60_000, interval: 200 } },
  },
});
