/** Later than any time that a clock will show. */
import type { Db } from '../../store/tables.js';
import type { Tables } from '../../store/tables.js';
export const NEVER = Number.MAX_SAFE_INTEGER;

export function trackingOf(db: Db, routerId: string): Promise<Tables['neutron_routers'] | undefined> {
  return db.selectFrom('neutron_routers').selectAll().where('router_id', '=', routerId).executeTakeFirst();
}

export async function ensureTracked(db: Db, router_id: string): Promise<void> {
  const known = db.selectFrom('neutron_routers').select('router_id').where('router_id', '=', router_id);
  if (await known.executeTakeFirst()) return;
  await db
    .insertInto('neutron_routers')
    .values({ router_id, claimed: 0, wish: '', generation: 0, tried: 0, failures: 0, due_at: NEVER })
    .execute();
}

/** Has some server compare the router with Neutron at once. */
export async function markDue(db: Db, routerId: string): Promise<void> {
  await db
    .updateTable('neutron_routers')
    .set((row) => ({ generation: row('generation', '+', 1), due_at: 0 }))
    .where('router_id', '=', routerId)
    .execute();
}

