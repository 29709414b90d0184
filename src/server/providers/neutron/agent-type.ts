/**
 * Whether a host runs Culvert's agent or Neutron's own. The keys that an agent leaves in the southbound database
 * outlast it, so they cannot tell. The calls that it makes do.
 */

import type { ServerContext } from '../../core/context.js';
import type { Db } from '../../store/tables.js';

/** A host counts as stock until its agent has made one of Culvert's calls. */
export async function hasStockAgent(db: Db, host: string): Promise<boolean> {
  return !(await db.selectFrom('native_hosts').select('host').where('host', '=', host).executeTakeFirst());
}

export async function recordAgentType(
  { store }: ServerContext,
  host: string,
  type: 'culvert' | 'stock',
): Promise<void> {
  if ((await store.read((db) => hasStockAgent(db, host))) === (type === 'stock')) return;
  await store.write(async (db) => {
    await db.deleteFrom('native_hosts').where('host', '=', host).execute();
    if (type === 'culvert') await db.insertInto('native_hosts').values({ host }).execute();
  });
}
