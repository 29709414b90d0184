// For scripts/test-upgrade --kernel, with the settings that suit an emulated guest.
import kernel from '../kernel/vitest.config.js';

export default {
  test: {
    ...kernel.test,
    include: ['test/upgrade/kernel.test.js'],
    server: { deps: { external: [/\/dist\//] } },
    testTimeout: 1_800_000,
    expect: { requireAssertions: true, poll: { timeout: 120_000, interval: 1000 } },
  },
};
