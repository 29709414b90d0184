// Takes about 1 s.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { claimStateDir, isInUse } from '../../dist/cli/wiring/state-dir.js';
import { tryLock } from '../../dist/linux/lock.js';
import { run } from '../../dist/linux/run.js';

test('a state directory that has turned read-only can be claimed, and only once', async () => {
  const dir = mkdtempSync(join(tmpdir(), 'culvert-'));
  tryLock(join(dir, 'lock'))();
  await run('mount', ['-n', '--bind', '-o', 'ro', dir, dir]);
  onTestFinished(async () => {
    await run('umount', ['-n', '--lazy', dir]);
    rmSync(dir, { recursive: true });
  });
  expect(await isInUse(dir)).toBe(false);
  await claimStateDir(dir);
  await expect(claimStateDir(dir)).rejects.toThrow('Another Culvert is already running');
});
