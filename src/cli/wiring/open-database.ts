/**
 * Opens the configured database for a server or a command, and decides whether it may be migrated.
 *
 * One box migrates after a backup, and only while nothing else has its database open. A cluster's database is migrated
 * only by a server that starts, and only if the servers that are running can go on.
 */
import type { Config } from '../../config/options.js';
import type { DatabaseUrl } from '../../model/database-url.js';
import { SetupError } from '../../runtime/failure.js';
import { VERSION } from '../../runtime/version.js';
import { refuseUnknownFeatures } from '../../server/cluster/feature-uses.js';
import { isAlive, nameOf } from '../../server/cluster/servers.js';
import { firstIncompatibleWith } from '../../server/store/migrate.js';
import { peek, peekIdentity, peekSchema } from '../../server/store/peek.js';
import { Store } from '../../server/store/store.js';
import { printNote } from '../terminal/output.js';
import { statePath } from './state-dir.js';

export async function openForServer(config: Config, announce: (message: string) => void): Promise<Store> {
  if (!config.databaseUrl) return openOneBox(config, announce);
  await checkRunningServers(config.databaseUrl);
  return Store.open(config.databaseUrl);
}

export async function openForCommand(config: Config): Promise<Store> {
  const { databaseUrl } = config;
  if (databaseUrl) await refuseOlderDatabase(databaseUrl);
  const store = await (databaseUrl
    ? Store.open(databaseUrl)
    : openOneBox(config, (text) => printNote(`culvert: ${text}`)));
  // An older `rotate-key` would pass over the secrets of a newer feature, and then drop the key that they need.
  await store.read(refuseUnknownFeatures).catch((error) => store.close().then(() => Promise.reject(error)));
  return store;
}

/** For a command that is about to open a cluster's database. It may make the tables of a new one, but not migrate. */
export async function refuseOlderDatabase(url: DatabaseUrl): Promise<void> {
  // A database without a key has never had a server. The key is read first, as it is written after the migrations.
  if (!(await peekIdentity(url)).keyId || (await peekSchema(url)).pending.length === 0) return;
  throw new SetupError(
    `The database ${url.database} is an older Culvert's, whose servers may be running. Start a server of ${VERSION} first, which migrates it. Nothing was changed.`,
  );
}

async function openOneBox(config: Config, announce: (message: string) => void): Promise<Store> {
  const path = statePath(config.stateDir, 'database');
  const { upgradeSqlite } = await import('../../server/store/sqlite-upgrade.js');
  await upgradeSqlite(path, async (snapshot) => {
    const file = await (await import('./backup-file.js')).backUpBeforeMigration(config, snapshot);
    announce(
      `Backed up to ${file} before migrating the database for ${VERSION}. To go back, stop Culvert and run "culvert restore --replace ${file}" with the older release. The file holds keys, so keep it secret.`,
    );
  });
  return Store.open(path);
}

async function checkRunningServers(url: DatabaseUrl): Promise<void> {
  const { pending } = await peekSchema(url);
  if (pending.length === 0) return;
  const running = (await peek(url, (read) => read('servers'))).filter((server) => isAlive(server, Date.now()));
  const blocked = running.flatMap((server) => {
    const migration = firstIncompatibleWith(server.migration, pending);
    return migration ? { server, migration } : [];
  });
  if (blocked.length === 0) return;
  throw new SetupError(
    `The migration ${blocked[0]?.migration} is not compatible with these running servers: ${blocked.map(({ server }) => nameOf(server)).join(', ')}. Stop them first. Nothing was changed.`,
  );
}
