/**
 * Which cloud a state directory belongs to. An empty database says that nothing should exist, so starting on one by
 * mistake would remove every router. A server therefore starts only on the database that its directory has been used
 * with, or on a new database in an unused directory.
 */
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import type { Config } from '../../config/options.js';
import { messageOf, SetupError, unlessMissing } from '../../runtime/failure.js';
import type { Log } from '../../runtime/log.js';
import { parseKeys, type Sealer } from '../../runtime/sealer.js';
import { openSealer } from '../../server/secrets/key-file.js';
import { cloudIdOf, factOf } from '../../server/store/facts.js';
import { peekIdentity } from '../../server/store/peek.js';
import type { Store } from '../../server/store/store.js';
import { keyFileOf, readCloudId, routersIn, saveCloudId, statePath } from './state-dir.js';

/** Refuses a database that is not this directory's, and changes nothing. */
export async function checkDatabaseIsOurs(config: Config): Promise<void> {
  const { stateDir, databaseUrl } = config;
  // Read before the database, because a server that starts at the same moment writes its id to the database first.
  const ours = await readCloudId(stateDir, 'cloudId');
  const leftovers = (['cloudId', 'pskKey'] as const).map((what) => statePath(stateDir, what)).filter(existsSync);
  if ((await routersIn(stateDir)).length > 0) leftovers.push(statePath(stateDir, 'routers'));
  const path = statePath(stateDir, 'database');
  const { cloudId, keyId } = await peekIdentity(databaseUrl ?? path);

  const database = databaseUrl ? `The database ${databaseUrl.database}` : path;
  const restore = databaseUrl
    ? 'Correct [database] connection, or load a dump into the database.'
    : 'Put the right database back, or run "culvert restore --replace BACKUP".';
  const refusal = (why: string): SetupError =>
    new SetupError(`${why} Nothing was changed. ${restore} To give that cloud up, run "culvert start-afresh".`);
  if (!cloudId && !keyId && leftovers.length > 0) {
    const state = databaseUrl || existsSync(path) ? 'is empty' : 'is missing';
    const onlyKey = leftovers.join() === statePath(stateDir, 'pskKey');
    const hint = onlyKey ? ' If that key is for a new cloud, move it elsewhere and name it in psk_key_file.' : '';
    throw refusal(`${database} ${state}, but a cloud has run here and left ${leftovers.join(', ')}.${hint}`);
  }
  if (cloudId && ours && cloudId !== ours) {
    throw refusal(`${database} is of the cloud ${cloudId}, but ${stateDir} is of the cloud ${ours}.`);
  }
  // A directory from before clouds had ids is recognised by its key. `openSealer` reports a missing key file.
  const keyFile = keyFileOf(config);
  const keys = keyId && !ours ? await unlessMissing(readFile(keyFile, 'utf8')) : undefined;
  if (keyId && keys !== undefined && !databaseUrl && !parseKeys(keys, keyFile).has(keyId)) {
    throw refusal(`${database} is another cloud's, or ${keyFile} is not the key that encrypts its PSKs.`);
  }
}

/** After `checkDatabaseIsOurs`: gives the database and the directory the same id, and opens the key. */
export async function adoptDatabase(config: Config, store: Store, log: Log): Promise<{ id: string; sealer: Sealer }> {
  const saved = await readCloudId(config.stateDir, 'cloudId');
  const keyFile = keyFileOf(config);
  // A new database gets its id before there is a key file, or a start that is cut off here could not be repeated.
  if (!(await store.read((db) => factOf(db, 'psk_key_id')))) await cloudIdOf(store);
  const sealer = await openSealer(store, keyFile);
  // A database with this key but no id is a restored or imported one, and takes the saved id so that the cloud's agents
  // still accept it.
  const id = await cloudIdOf(store, saved);
  if (id !== saved) await saveCloudId(config.stateDir, 'cloudId', id).catch((error) => log.warn(messageOf(error)));
  return { id, sealer };
}
