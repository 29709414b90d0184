// Takes about 2 s.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { scratchDir } from '../support/api.js';
import { start } from '../support/culvert.js';

test.each([
  ['check', 'packaging/alerts.yml'],
  ['test', 'test/support/alerts.test.yml'],
])('promtool %s rules %s succeeds', async (verb, file) => {
  const { status, stdout, stderr } = await start('promtool', [verb, 'rules', file]).done;
  expect(status, stdout + stderr).toBe(0);
});

test.each(readdirSync('packaging/systemd'))('systemd finds nothing wrong with %s', async (unit) => {
  const copy = join(scratchDir(), unit);
  // The program is not installed here.
  const text = readFileSync(`packaging/systemd/${unit}`, 'utf8');
  writeFileSync(copy, text.replace('ExecStart=culvert', `ExecStart=${resolve('bin/culvert.js')}`));
  expect(await start('systemd-analyze', ['verify', copy]).done).toMatchObject({ status: 0, stderr: '' });
});
