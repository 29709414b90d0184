import { defineConfig } from 'vitest/config';

// Deadlines only end a test that hangs. Speed is measured in bench/.
const patient = {
  testTimeout: 180_000,
  hookTimeout: 180_000,
  expect: { requireAssertions: true, poll: { timeout: 60_000, interval: 20 } },
};

export default defineConfig({
  test: {
    allowOnly: false,
    projects: [
      { test: { ...patient, name: 'unit', include: ['test/unit/**/*.test.ts'], isolate: false } },
      // These use real daemons and fixed namespace names, so they run in a sandbox and one file at a time.
      { test: { ...patient, name: 'e2e', include: ['test/e2e/**/*.test.ts'], fileParallelism: false } },
    ],
  },
});
