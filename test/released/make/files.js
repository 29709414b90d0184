// Loads the release's modules, and writes fixtures.
import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { fixtureFile, releaseFile } from '../release.js';

export const released = (path) => import(releaseFile(path));

export function writeFixture(part, name, content) {
  mkdirSync(fixtureFile(part), { recursive: true });
  writeFileSync(fixtureFile(part, name), content);
}

export function writeRecords(part, name, records) {
  writeFixture(part, name, records.map((record) => `${JSON.stringify(record)}\n`).join(''));
}

export function dumpSqlite(path) {
  return execFileSync('sqlite3', [path, '.dump'], { encoding: 'utf8' });
}

export function dumpMariadb(port, database) {
  const place = ['--no-defaults', '--host=127.0.0.1', `--port=${port}`, '--user=root'];
  const form = ['--skip-comments', '--skip-add-locks', '--skip-disable-keys', '--default-character-set=utf8mb4'];
  return execFileSync('mariadb-dump', [...place, ...form, database], { encoding: 'utf8' });
}
