/** Backup and restore of one box. */

import { existsSync } from 'node:fs';
import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { type Flags, loadConfig } from '../../config/load.js';
import type { Config } from '../../config/options.js';
import { codeOf, messageOf, SetupError } from '../../runtime/failure.js';
import { replaceFile } from '../../runtime/replace-file.js';
import { formatKeys, parseKeys } from '../../runtime/sealer.js';
import { type Contents, snapshotOf, unpackBackup } from '../../server/backup/backup.js';
import { print } from '../terminal/output.js';
import { withScratch, writeBackup } from '../wiring/backup-file.js';
import { checkDatabaseIsOurs } from '../wiring/cloud-state.js';
import {
  claimKeyFile,
  claimStateDir,
  existingDatabase,
  keyFileOf,
  readCloudId,
  routersIn,
  statePath,
} from '../wiring/state-dir.js';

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
