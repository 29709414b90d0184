// Where the release's build and its fixtures are. scripts/setup-release.sh makes the build.
import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const RELEASE = '4ea39d6';

const CACHE = process.env.CULVERT_CACHE ?? join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'culvert');

/** A file of the release's source tree, which has been built. */
export const releaseFile = (path) => join(CACHE, `release-${RELEASE}`, path);

export const fixtureFile = (...path) => join(fileURLToPath(new URL(RELEASE, import.meta.url)), ...path);

export const fixtureText = (...path) => readFileSync(fixtureFile(...path), 'utf8');

/** The values of a fixture that has one JSON value on each line. */
export function fixtureRecords(...path) {
  return fixtureText(...path)
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));
}
