// The engine suite on Debian testing's daemons; scripts/platforms/engines runs it.
import { defineConfig } from 'vitest/config';
import kernel from '../../kernel/vitest.config.js';

export default defineConfig({
  test: { ...kernel.test, name: 'engines', include: ['test/platforms/engines/*.test.js'] },
});
