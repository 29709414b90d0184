// A release after this one, made by patching a copy of the build: it has one more Diffie-Hellman group, one more DPD
// action, and one more migration.
import { cpSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));

export const NEXT = { version: '99.0.0', group: 'group99', dpdAction: 'probe', migration: '900-next' };

/** Writes it into the empty folder `dir`, and gives the path of its program. */
export function buildNextRelease(dir, { compatible }) {
  for (const folder of ['bin', 'dist/program', 'dist/console']) {
    cpSync(join(ROOT, folder), join(dir, folder), { recursive: true });
  }
  symlinkSync(join(ROOT, 'node_modules'), join(dir, 'node_modules'));
  const manifest = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  writeFileSync(join(dir, 'package.json'), JSON.stringify({ ...manifest, version: NEXT.version }));

  const migration = `"${NEXT.migration}": {
    ${compatible ? 'compatibleFrom: "006-servers",' : ''}
    up: (db) => db.schema.alterTable("ikepolicies").addColumn("later", "integer").execute(),
  }`;
  patch(dir, /(var GROUP_NUMBERS = \[[^\]]+)\]/, '$1, 99]');
  patch(dir, /(\["hold", "clear", [^\]]+)\]/, `$1, "${NEXT.dpdAction}"]`);
  patch(dir, /(var MIGRATIONS = \{[^}]+)\}/, `$1, ${migration} }`);
  return join(dir, 'bin/culvert.js');
}

function patch(dir, pattern, replacement) {
  const folder = join(dir, 'dist/program');
  const paths = readdirSync(folder)
    .map((name) => join(folder, name))
    .filter((path) => pattern.test(readFileSync(path, 'utf8')));
  if (paths.length !== 1) throw new Error(`${pattern} matches ${paths.length} files of the build, and must match one.`);
  writeFileSync(paths[0], readFileSync(paths[0], 'utf8').replace(pattern, replacement));
}
