/** Which host runs which router. */
import type { Change } from '../cloud.js';
import type { Db } from '../store/tables.js';
import { listAgents } from './agents.js';

export async function hostOf(db: Db, routerId: string): Promise<string | null> {
  const placement = await db
    .selectFrom('placements')
    .select('host')
    .where('router_id', '=', routerId)
    .executeTakeFirst();
  return placement?.host ?? null;
}

export async function routersOn(db: Db, host: string | null): Promise<string[]> {
  const rows = await db
    .selectFrom('placements')
    .select('router_id')
    .where('host', host === null ? 'is' : '=', host)
    .execute();
  return rows.map((row) => row.router_id);
}

export async function placeNewRouter(change: Change, routerId: string): Promise<void> {
  await change.db
    .insertInto('placements')
    .values({ router_id: routerId, host: null, epoch: 0, report_sequence: 0 })
    .execute();
  await place(change, routerId);
}

export async function placeUnhosted(change: Change): Promise<void> {
  for (const routerId of await routersOn(change.db, null)) await place(change, routerId);
}

/**
 * For a server whose agents all live in its own process: any other host in the database is this machine
 * under a former name, and its routers are handed over before an agent could take them for gone.
 */
export async function renameHosts(change: Change, hosts: readonly [string, ...string[]]): Promise<void> {
  await change.db.deleteFrom('agents').where('host', 'not in', hosts).execute();
  const strays = await change.db.selectFrom('placements').select('router_id').where('host', 'not in', hosts).execute();
  for (const { router_id } of strays) await moveRouter(change, router_id, hosts[0]);
}

/** Gives the router to the live agent that has the fewest, if there is one. */
async function place(change: Change, routerId: string): Promise<void> {
  const counts = await change.db
    .selectFrom('placements')
    .select((select) => ['host', select.fn.countAll<number>().as('routers')])
    .groupBy('host')
    .execute();
  const load = (host: string): number => counts.find((count) => count.host === host)?.routers ?? 0;
  const [agent] = (await listAgents(change.cloud, change.db))
    .filter((each) => each.alive && each.admin_state_up)
    .sort((a, b) => load(a.host) - load(b.host));
  if (agent) await moveRouter(change, routerId, agent.host);
}

async function moveRouter(change: Change, routerId: string, host: string): Promise<void> {
  await change.db
    .updateTable('placements')
    .set((row) => ({ host, epoch: row('epoch', '+', 1), report_sequence: 0 }))
    .where('router_id', '=', routerId)
    .execute();
  await change.touchRouter(routerId);
}
