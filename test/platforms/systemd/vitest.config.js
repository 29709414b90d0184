// scripts/platforms/systemd runs these. The deadlines suit a machine that is emulated in software.
import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    name: 'systemd',
    include: ['test/platforms/systemd/*.test.js'],
    allowOnly: false,
    fileParallelism: false,
    // Each test goes on where the last one ended.
    bail: 1,
    testTimeout: 1_800_000,
    hookTimeout: 1_800_000,
    expect: { requireAssertions: true, poll: { timeout: 600_000, interval: 2000 } },
  },
});
