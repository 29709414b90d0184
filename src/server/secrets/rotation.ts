/**
 * Replaces the key that encrypts PSKs, under running servers. The file gains a key before the database names it,
 * and loses one only when no row needs it, so every PSK opens wherever the work is cut off.
 */
import { readFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { SetupError } from '../../runtime/failure.js';
import { replaceFile } from '../../runtime/replace-file.js';
import { formatKeys, keyIdOf, newKey, parseKeys, type Sealer } from '../../runtime/sealer.js';
import { connectionsOfRouter } from '../queries/connections.js';
import { factOf, openSealer } from '../store/facts.js';
import { raiseRevision, updateRow } from '../store/rows.js';
import type { Store } from '../store/store.js';
import type { Db } from '../store/tables.js';

const ROUTERS_AT_ONCE = 20;
/** SQLite's writers do not queue, so a server needs a gap to get in. */
const PAUSE_MS = 25;

/** Adds a key to the file, unless its newest still waits to be used. Gives the id of the key that waits. */
export async function stageKey(store: Store, path: string): Promise<string> {
  const { keyId } = await openSealer(store, path);
  if (keyId !== (await store.read((db) => factOf(db, 'psk_key_id')))) return keyId;
  await replaceFile(path, `${(await readFile(path, 'utf8')).trim()}\n${newKey()}`);
  return (await openSealer(store, path)).keyId;
}

/** Makes the file's newest key the one in use, and encrypts every PSK with it. */
export async function switchKey(store: Store, path: string): Promise<{ keyId: string; resealed: number }> {
  const sealer = await openSealer(store, path);
  const { keyId } = sealer;
  await store.write((db) => db.updateTable('facts').set({ value: keyId }).where('name', '=', 'psk_key_id').execute());
  // Also those without a connection: one may be on its way, sealed with the old key.
  const routers = await store.read((db) =>
    db.selectFrom('vpnservices').select('router_id').distinct().orderBy('router_id').execute(),
  );
  let resealed = 0;
  for (let start = 0; start < routers.length; start += ROUTERS_AT_ONCE) {
    const ids = routers.slice(start, start + ROUTERS_AT_ONCE).map((row) => row.router_id);
    resealed += await store.write((db) => reseal(db, sealer, ids));
    await sleep(PAUSE_MS);
  }
  await store.scrub();
  return { keyId, resealed };
}

/** Removes the keys that are older than the one in use, and gives their number. */
export async function dropOldKeys(store: Store, path: string): Promise<number> {
  const keys = [...parseKeys(await readFile(path, 'utf8'), path)];
  const needed = await store.read(async (db) => {
    const rows = await db.selectFrom('ipsec_site_connections').select('sealed_psk').execute();
    return new Set([await factOf(db, 'psk_key_id'), ...rows.map((row) => keyIdOf(row.sealed_psk))]);
  });
  const oldest = keys.findIndex(([id]) => needed.has(id));
  if (needed.size > 1 || oldest < 0) {
    throw new SetupError('Not every PSK is under the key in use, so no key was dropped. Finish the rotation first.');
  }
  // The rotation may have been cut off just before it did this.
  await store.scrub();
  await replaceFile(path, formatKeys(keys.slice(oldest).map(([, key]) => key)));
  return oldest;
}

/** A request claims the router before it seals, so it has either committed by now or will see the new key. */
async function reseal(db: Db, sealer: Sealer, routerIds: readonly string[]): Promise<number> {
  let count = 0;
  for (const routerId of routerIds) {
    await raiseRevision(db, 'routers', routerId);
    for (const { id, sealed_psk } of await connectionsOfRouter(db, routerId)) {
      if (keyIdOf(sealed_psk) === sealer.keyId) continue;
      await updateRow(db, 'ipsec_site_connections', id, { sealed_psk: sealer.seal(id, sealer.unseal(id, sealed_psk)) });
      count++;
    }
  }
  return count;
}
