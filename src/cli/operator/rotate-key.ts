/**
 * `culvert rotate-key`. Every server must have a new key before any secret is encrypted with it. So in a cluster the
 * first run only adds the key to the file, and a run with `--copied` starts using it. One box does both at once.
 */
import { type Flags, loadConfig } from '../../config/load.js';
import { SetupError } from '../../runtime/failure.js';
import { dropOldKeys, stageKey, switchKey } from '../../server/secrets/rotation.js';
import { factOf } from '../../server/store/facts.js';
import { print } from '../terminal/output.js';
import { openForCommand } from '../wiring/open-database.js';
import { claimKeyFile, existingDatabase, keyFileOf } from '../wiring/state-dir.js';

export async function rotateKey(flags: Flags & { copied?: boolean; dropOld?: boolean }): Promise<number> {
  const config = loadConfig(flags, process.env);
  const path = keyFileOf(config);
  if (!config.databaseUrl) existingDatabase(config.stateDir);
  const store = await openForCommand(config);
  try {
    if (!(await store.read((db) => factOf(db, 'psk_key_id')))) {
      throw new SetupError('No server has run on this database, so it has no key to rotate.');
    }
    claimKeyFile(path);
    if (flags.dropOld) {
      print(`Dropped ${await dropOldKeys(store, path)} old key(s) from ${path}.`);
      if (store.shared) print('Copy the file to every other server.');
      return 0;
    }
    if (!flags.copied) print(`${path} has the new key ${await stageKey(store, path)}.`);
    if (store.shared && !flags.copied) {
      print('It is not in use yet. Copy the file to every other server, then run this again with --copied.');
      return 0;
    }
    const { keyId, resealed } = await switchKey(store, path);
    print(`Every PSK is under the key ${keyId}; ${resealed} had to be encrypted again.`);
    print('The old keys stay in the file, for older copies of the database. To remove them: --drop-old.');
    return 0;
  } finally {
    await store.close();
  }
}
