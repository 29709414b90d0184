/** Backup and restore of one box. */

import { existsSync } from 'node:fs';
import { mkdtemp, readdir, readFile, rm } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { type Flags, loadConfig } from '../config/load.js';
import type { Config } from '../config/options.js';
import { tryLock } from '../linux/lock.js';
import { codeOf, messageOf, SetupError, unlessMissing } from '../runtime/failure.js';
import { replaceFile } from '../runtime/replace-file.js';
import { formatKeys, newKey, parseKeys } from '../runtime/sealer.js';
import { VERSION } from '../runtime/version.js';
import { type Contents, packBackup, snapshotOf, unpackBackup } from '../server/backup/backup.js';
import type { Snapshot } from '../server/store/sqlite-upgrade.js';
import { checkDatabaseIsOurs } from './cloud-state.js';
import { print } from './output.js';
import {
  claimKeyFile,
  claimStateDir,
  existingDatabase,
  keyFileOf,
  readCloudId,
  routersIn,
  statePath,
} from './state-dir.js';

export async function backup(file: string, flags: Flags): Promise<number> {
  const config = configOfOneBox(flags);
  const database = existingDatabase(config.stateDir);
  await checkDatabaseIsOurs(config);
  if (existsSync(file)) throw new SetupError(`${file} exists already. Choose another name.`);
  if (!existsSync(dirname(file))) throw new SetupError(`There is no directory ${dirname(file)}.`);
  const { connections } = await writeBackup(config, snapshotOf(database), file, `Cannot back up ${database}`);
  print(`Wrote ${file}, with ${connections} connection(s). It can decrypt their PSKs, so keep it secret.`);
  return 0;
}

/** Gives the path of the backup, which is in the state directory. */
export async function backUpBeforeMigration(config: Config, snapshot: Snapshot): Promise<string> {
  const time = new Date().toISOString().replace(/[-:.]/g, '');
  const file = resolve(config.stateDir, `backup-before-${VERSION}-${time}.gz`);
  await writeBackup(config, snapshot, file, `The database was not migrated, as its backup ${file} could not be made`);
  return file;
}

function writeBackup(config: Config, snapshot: Snapshot, file: string, failure: string): Promise<Contents> {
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

export async function restore(file: string, flags: Flags & { replace?: boolean }): Promise<number> {
  const config = configOfOneBox(flags);
  const { stateDir } = config;
  const packed = await readFile(file).catch((error) => {
    throw new SetupError(`Cannot read ${file}: ${messageOf(error)}.`);
  });
  await claimStateDir(stateDir);
  const database = statePath(stateDir, 'database');
  if (existsSync(database) && !flags.replace) {
    throw new SetupError(`${database} exists. Add --replace to set it aside, or give an empty --state-dir.`);
  }
  const contents = await withScratch(config, `Nothing was changed, as ${file} is not a usable backup`, (scratch) =>
    unpackBackup(packed, scratch),
  );
  if (await wouldRemoveOthersRouters(config, contents)) {
    throw new SetupError(
      `Nothing was changed, as ${file} is of another cloud than the routers in ${stateDir}. To give those up, run "culvert start-afresh" first.`,
    );
  }
  claimKeyFile(keyFileOf(config));
  const aside = await install(config, contents);
  print(`Restored the state of ${contents.madeAt}, with ${contents.connections} connection(s).`);
  if (aside) print(`What was there before is in ${aside}.`);
  return 0;
}

async function wouldRemoveOthersRouters(config: Config, { cloudId, routerIds, pskKey }: Contents): Promise<boolean> {
  const here = await routersIn(config.stateDir);
  if (here.length === 0 || here.some((id) => routerIds.includes(id))) return false;
  const ours = await readCloudId(config.stateDir, 'cloudId');
  if (ours && cloudId) return ours !== cloudId;
  const keys = await keysIn(keyFileOf(config));
  return ![...parseKeys(pskKey, keyFileOf(config)).keys()].some((id) => keys.has(id));
}

/**
 * The steps are ordered so that the directory's database has its key even if this is interrupted. Gives the folder that
 * holds the replaced files.
 */
async function install(config: Config, contents: Contents): Promise<string | undefined> {
  const database = statePath(config.stateDir, 'database');
  const clouds = statePath(config.stateDir, 'clouds');
  const keyFile = keyFileOf(config);
  const cloudId = statePath(config.stateDir, 'cloudId');
  const present = [database, `${database}-wal`, keyFile, clouds, cloudId].filter(existsSync);
  const aside = present.length > 0 ? await mkdtemp(join(config.stateDir, 'replaced-')) : undefined;
  if (aside) for (const path of present) await replaceFile(join(aside, basename(path)), await readFile(path));

  const restored = parseKeys(contents.pskKey, keyFile);
  const others = [...(await keysIn(keyFile))].filter(([id]) => !restored.has(id));
  await replaceFile(keyFile, formatKeys([...others, ...restored].map(([, key]) => key)));
  // The next start writes the restored database's id.
  await rm(cloudId, { force: true });
  // SQLite would replay the old database's log into the new one.
  for (const suffix of ['-wal', '-shm']) await rm(`${database}${suffix}`, { force: true });
  await replaceFile(database, contents.database);
  if (contents.clouds === undefined) await rm(clouds, { force: true });
  else await replaceFile(clouds, contents.clouds);
  return aside;
}

/** A missing or damaged file counts as having no keys. */
async function keysIn(path: string): Promise<Map<string, Buffer>> {
  try {
    return parseKeys(await readFile(path, 'utf8'), path);
  } catch (error) {
    if (error instanceof SetupError || codeOf(error) === 'ENOENT') return new Map();
    throw error;
  }
}

function configOfOneBox(flags: Flags): Config {
  const config = loadConfig(flags, process.env);
  if (!config.databaseUrl) return config;
  throw new SetupError('This is for one box. With [database] connection, use mariadb-dump and keep a copy of psk.key.');
}

/**
 * Runs `work` in a scratch folder inside the state directory, which holds the same secrets. If it fails, the message
 * starts with `failure`.
 */
async function withScratch<T>(config: Config, failure: string, work: (scratch: string) => Promise<T>): Promise<T> {
  let scratch: string | undefined;
  let release: (() => void) | undefined;
  try {
    await clearScratch(config.stateDir);
    scratch = await mkdtemp(join(config.stateDir, 'scratch-'));
    release = tryLock(join(scratch, 'lock'));
    return await work(scratch);
  } catch (error) {
    const cause = codeOf(error)?.startsWith('Z_')
      ? `it is damaged, cut short or none at all (${messageOf(error)})`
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
