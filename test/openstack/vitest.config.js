// The tests against stock OpenStack; scripts/test-openstack runs them. There is one cloud, so files take turns.
import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    name: 'openstack',
    include: ['test/openstack/*.test.ts'],
    allowOnly: false,
    fileParallelism: false,
    server: { deps: { external: [/\/dist\//] } },
    testTimeout: 600_000,
    hookTimeout: 600_000,
    expect: { requireAssertions: true, poll: { timeout: 180_000, interval: 500 } },
  },
});
