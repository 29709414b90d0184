import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { scratchDir } from '../support/api.js';
import { capsAbove } from '../support/caps.js';

// The kernel's cap covers buffers, which V8's does not. Seconds of processor time do not depend on the machine's load.
const CAPPED = [...capsAbove(process.pid, 20), process.execPath, '--max-old-space-size=128'];

test.each([
  ['vici length', /^ViciFormatError: .*too large/],
  ['vici trickle', /^ViciFormatError: .*too large/],
  ['vici nesting', /^ViciFormatError: .*32 levels/],
  ['vici sections', /^ViciFormatError: .*100000 sections/],
  ['ovsdb length', /^OvsdbFormatError: .*bytes long/],
  ['ovsdb trickle', /^OvsdbFormatError: .*bytes long/],
  ['ovsdb lists', /^OvsdbFormatError: .*64 levels/],
  ['ovsdb objects', /^OvsdbFormatError: .*64 levels/],
  ['oslo length', /^FormatError: .*too large/],
  ['oslo envelope nesting', /^FormatError: The envelope .*64 levels/],
  ['oslo message nesting', /^FormatError: The request .*64 levels/],
  ['ini length', /^SetupError: .*larger than 1 MiB/],
  ['ini doubling', /^SetupError: .*65536 characters/],
  ['ini doubling of nothing', /^SetupError: .*invalid host: expected a name/],
  ['ini repetition', /^SetupError: .*65536 characters/],
  ['ini chain', /^SetupError: .*32 deep/],
  ['ini blanks in a header', /^SetupError: .*:2: expected/],
  ['ini blanks in a name', /^SetupError: .*:2: expected/],
  ['ini many options', /^SetupError: .*:100002: .*Did you mean host/],
])('%s is refused under a cap on memory and processor time', async (name, refusal) => {
  const { stdout } = await promisify(execFile)('prlimit', [...CAPPED, 'test/fuzz/oversized.js', name, scratchDir()]);
  expect(stdout).toMatch(refusal);
});
