// The tests that need a kernel with ESP; scripts/test-kernel runs them. In an emulated guest everything is some twenty
// times slower, so they are plain JavaScript in one worker, and only what imports Vitest is transformed.
import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    name: 'kernel',
    include: ['test/kernel/*.test.js'],
    // CI has no time for these.
    exclude: process.env.CULVERT_THOROUGH ? [] : ['test/kernel/{routed-files,twins}.test.js'],
    allowOnly: false,
    pool: 'threads',
    isolate: false,
    fileParallelism: false,
    server: { deps: { external: [/\/dist\//, /\/test\/support\//] } },
    testTimeout: 600_000,
    hookTimeout: 600_000,
    expect: {
      requireAssertions: true,
      poll: { timeout: Number(process.env.CULVERT_DEADLINE_MS ?? 120_000), interval: 250 },
    },
  },
});
