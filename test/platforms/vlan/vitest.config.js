// scripts/platforms/vlan runs these. As in test/kernel they are plain JavaScript in one worker, for an emulated guest.
import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    name: 'vlan',
    include: ['test/platforms/vlan/*.test.js'],
    allowOnly: false,
    pool: 'threads',
    isolate: false,
    fileParallelism: false,
    disableConsoleIntercept: true,
    server: { deps: { external: [/\/dist\//, /\/test\/boundary\//] } },
    testTimeout: 3_600_000,
    hookTimeout: 600_000,
    expect: { requireAssertions: true, poll: { timeout: 300_000, interval: 500 } },
  },
});
