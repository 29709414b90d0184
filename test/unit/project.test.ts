import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { referenceFiles } from '../../scripts/reference.js';
import { listOptions } from '../../src/config/options.js';
import { ERROR_STATUS } from '../../src/model/errors.js';
import { REASON_DETAILS } from '../../src/model/status.js';
import { scratchDir } from '../support/api.js';

const rowsOf = (page) =>
  readFileSync(`docs/${page}.md`, 'utf8')
    .split('\n')
    .filter((line) => line.startsWith('| '));

test('the docs list every error type under its status', () => {
  const listed = rowsOf('api').flatMap((row) => {
    const [, status, types] = /^\| (\d{3}) \|(.*)/.exec(row) ?? [];
    return [...(types ?? '').matchAll(/`([A-Z]\w+)`/g)].map(([, type]) => [type, Number(status)]);
  });
  expect(Object.fromEntries(listed)).toEqual(ERROR_STATUS);
});

test.each(['tunnels', 'troubleshooting'])('docs/%s.md explains every reason', (page) => {
  const explained = (reason) => rowsOf(page).some((row) => row.startsWith(`| \`${reason}\` |`));
  expect(Object.keys(REASON_DETAILS).filter((reason) => !explained(reason))).toEqual([]);
});

test.each(Object.entries(referenceFiles(listOptions())))('%s is what the options declare', (file, text) => {
  expect(readFileSync(file, 'utf8'), 'Run: npm run build && node scripts/write-reference.js').toBe(text);
});

test('the import check lets an import point down, and no other way', () => {
  const check = (source) => {
    const root = scratchDir();
    mkdirSync(join(root, 'agent'));
    writeFileSync(join(root, 'agent/a.ts'), source);
    return spawnSync(process.execPath, ['scripts/check-imports.js', root]).status;
  };
  const sources = [
    "import { a } from '../model/a.js';",
    "import type { a } from '../server/a.js';",
    "await import('../cli/a.js');",
  ];
  expect(sources.map(check)).toEqual([0, 1, 1]);
});

test('every option says what it does', () => {
  expect(listOptions().filter(({ about }) => !about)).toEqual([]);
});

test('the map of the scenarios names only files that exist', () => {
  const files = [...readFileSync('docs/scenarios.md', 'utf8').matchAll(/`([\w/.-]+\.[tj]s)`/g)].map(([, file]) => file);
  expect(files.length).toBeGreaterThan(0);
  expect(files.filter((file) => !existsSync(join(file.includes('.test.') ? 'test' : 'src', file)))).toEqual([]);
});
