/** The settings that the first server records in the database, and that every later one must agree with. */
import { randomUUID } from 'node:crypto';
import type { NetworkCoreName, ProviderName } from '../../model/network.js';
import { SetupError } from '../../runtime/failure.js';
import { inBatches } from './rows.js';
import type { Store } from './store.js';
import type { Db, Tables } from './tables.js';

type Name = Tables['facts']['name'];

/**
 * The id that tells this cloud's agents, state directories and OVN rows from another cloud's. A database without an id
 * gets `proposal`.
 */
export function cloudIdOf(store: Store, proposal: string = randomUUID()): Promise<string> {
  return agree(store, 'cloud_id', proposal);
}

/** Routers' ids are random, so this identifies a cloud where its own id is not known. */
export async function hasAnyRouter(db: Db, ids: readonly string[]): Promise<boolean> {
  const found = await inBatches(ids, (batch) =>
    db.selectFrom('routers').select('id').where('id', 'in', batch).execute(),
  );
  return found.length > 0;
}

export async function checkProvider(store: Store, provider: ProviderName): Promise<void> {
  const agreed = await agree(store, 'provider', provider);
  if (agreed === provider) return;
  throw new SetupError(
    `This database is for the provider ${agreed}. Give --provider ${agreed}, or use a new database.`,
  );
}

export async function checkNetworkCore(store: Store, core: NetworkCoreName): Promise<void> {
  // A database from before the core was recorded has the built-in one.
  const builtIn = await store.read(async (db) => {
    const tracked = await db.selectFrom('neutron_routers').select('router_id').limit(1).executeTakeFirst();
    return !tracked && (await db.selectFrom('networks').select('id').limit(1).executeTakeFirst());
  });
  const agreed = await agree(store, 'network_core', builtIn ? 'builtin' : core);
  if (agreed === core) return;
  throw new SetupError(`This database is for network_core = ${agreed}. Set that, or use a new database.`);
}

/** Records `proposal` unless the fact has a value already, and gives the value that holds. */
export function agree(store: Store, name: Name, proposal: string): Promise<string> {
  return store.write(async (db) => {
    const agreed = await factOf(db, name);
    if (agreed === undefined) await db.insertInto('facts').values({ name, value: proposal }).execute();
    return agreed ?? proposal;
  });
}

export async function factOf(db: Db, name: Name): Promise<string | undefined> {
  return (await db.selectFrom('facts').select('value').where('name', '=', name).executeTakeFirst())?.value;
}
