/** Writes the backup of one box, for `culvert backup` and before a migration. */
import { existsSync } from 'node:fs';
import { mkdtemp, readdir, readFile, rm } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import type { Config } from '../../config/options.js';
import { tryLock } from '../../linux/lock.js';
import { codeOf, messageOf, SetupError, unlessMissing } from '../../runtime/failure.js';
import { replaceFile } from '../../runtime/replace-file.js';
import { newKey } from '../../runtime/sealer.js';
import { VERSION } from '../../runtime/version.js';
import { type Contents, packBackup, unpackBackup } from '../../server/backup/backup.js';
import type { Snapshot } from '../../server/store/sqlite-upgrade.js';
import { keyFileOf, statePath } from './state-dir.js';

/** Gives the path of the backup, which is in the state directory. */
export async function backUpBeforeMigration(config: Config, snapshot: Snapshot): Promise<string> {
  const time = new Date().toISOString().replace(/[-:.]/g, '');
  const file = resolve(config.stateDir, `backup-before-${VERSION}-${time}.gz`);
  await writeBackup(config, snapshot, file, `The database was not migrated, as its backup ${file} could not be made`);
  return file;
}

export function writeBackup(config: Config, snapshot: Snapshot, file: string, failure: string): Promise<Contents> {
  return withScratch(config, failure, async (scratch) => {
    const packed = await packBackup(snapshot, scratch, async (hasKey) => ({
      // Before a server's first start, the database holds only tokens, and there may be no key file.
      pskKey: hasKey || existsSync(keyFileOf(config)) ? await readFile(keyFileOf(config), 'utf8') : newKey(),
      clouds: await unlessMissing(readFile(statePath(config.stateDir, 'clouds'), 'utf8')),
    }));
    // Unpacking it proves that the backup can be restored.
    const contents = await unpackBackup(packed, scratch);
    await replaceFile(file, packed);
    return contents;
  });
}

/**
 * Runs `work` in a scratch folder inside the state directory, which holds the same secrets. If it fails, the message
 * starts with `failure`.
 */
export async function withScratch<T>(
  config: Config,
  failure: string,
  work: (scratch: string) => Promise<T>,
): Promise<T> {
  let scratch: string | undefined;
  let release: (() => void) | undefined;
  try {
    await clearScratch(config.stateDir);
    scratch = await mkdtemp(join(config.stateDir, 'scratch-'));
    release = tryLock(join(scratch, 'lock'));
    return await work(scratch);
  } catch (error) {
    const cause = codeOf(error)?.startsWith('Z_')
      ? `it is damaged, cut short or not a gzip file (${messageOf(error)})`
      : messageOf(error);
    throw new SetupError(`${failure}: ${cause.replace(/\.$/, '')}.`);
  } finally {
    if (scratch) await rm(scratch, { recursive: true, force: true });
    release?.();
  }
}

/** A run that is killed leaves the database and its keys there, where they would outlast a rotation. */
async function clearScratch(stateDir: string): Promise<void> {
  for (const name of (await readdir(stateDir)).filter((each) => /^scratch-[A-Za-z\d]{6}$/.test(each))) {
    const release = tryLock(join(stateDir, name, 'lock'));
    if (release) await rm(join(stateDir, name), { recursive: true, force: true }).finally(release);
  }
}
