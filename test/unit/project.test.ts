import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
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

test('the import check refuses a cycle and an import that points upward, also of a type', () => {
  const cwd = scratchDir();
  const sources = {
    'model/a.ts': 'export const a = 1;',
    'model/b.ts': "import type { C } from './c.js'; export type B = C[];",
    'model/c.ts': "import type { B } from './b.js'; export type C = B[];",
    'server/store/a.ts': "import { a } from '../../model/a.js'; export type A = typeof a;",
    'server/store/up.ts': "import type { A } from '../api/a.js'; export type Up = A;",
    'server/api/a.ts': "export type { A } from '../store/a.js';",
    'linux/type.ts': "import type { A } from '../server/store/a.js'; export type T = A;",
    'linux/dynamic.ts': "await import('../model/a.js');",
    'stray/a.ts': "import '../model/a.js';",
  };
  for (const [file, text] of Object.entries(sources)) {
    mkdirSync(dirname(join(cwd, 'src', file)), { recursive: true });
    writeFileSync(join(cwd, 'src', file), text);
  }
  const args = ['--config', resolve('.dependency-cruiser.js'), '--output-type', 'json', 'src'];
  const { stdout } = spawnSync(resolve('node_modules/.bin/depcruise'), args, { cwd, encoding: 'utf8' });
  expect(
    JSON.parse(stdout)
      .summary.violations.map(({ from }) => from)
      .sort(),
  ).toEqual(
    ['linux/dynamic.ts', 'linux/type.ts', 'model/b.ts', 'server/store/up.ts', 'stray/a.ts'].map(
      (file) => `src/${file}`,
    ),
  );
});

test('every option says what it does', () => {
  expect(listOptions().filter(({ about }) => !about)).toEqual([]);
});

test.each(['scenarios', 'architecture'])('docs/%s.md names only files that exist', (page) => {
  const files = [...readFileSync(`docs/${page}.md`, 'utf8').matchAll(/`([\w/.-]+\.[tj]s)`/g)].map(([, file]) => file);
  expect(files.length).toBeGreaterThan(0);
  expect(files.filter((file) => !['.', 'src', 'test'].some((root) => existsSync(join(root, file))))).toEqual([]);
});
