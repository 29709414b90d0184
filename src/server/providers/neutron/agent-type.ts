/**
 * Whether a host runs Culvert's agent or Neutron's own. The keys that an agent leaves in the southbound database
 * outlast it, so they cannot tell. The calls that it makes do.
 */

import { applyChange } from '../../core/change.js';
import type { ServerContext } from '../../core/context.js';
import { touchTwinsOn } from '../../gateways/twins.js';
import { FIRST_GATEWAY, loadGateway } from '../../queries/gateways.js';
import { slotsOn } from '../../queries/placements.js';
import { requestFullReport } from '../../status/obstacles.js';
import type { Db } from '../../store/tables.js';
import { ALL_SUPPORTED, loadStockSupport, type StockSupport } from './stock-support.js';

/** A host counts as stock until its agent has made one of Culvert's calls. */
export async function hasStockAgent(db: Db, host: string): Promise<boolean> {
  return !(await db.selectFrom('native_hosts').select('host').where('host', '=', host).executeTakeFirst());
}

/** What the router's present agent cannot run because it is a stock one. */
export async function loadHostSupport(db: Db, routerId: string): Promise<StockSupport> {
  const gateway = await loadGateway(db, { routerId, index: FIRST_GATEWAY });
  const host = gateway?.slots.find((slot) => slot.host !== null)?.host;
  return host && (await hasStockAgent(db, host)) ? loadStockSupport(db, routerId) : ALL_SUPPORTED;
}

/** The host's slots whose routers have a connection that a stock agent cannot run, in the order for locking them. */
export async function slotsUnsupportedByStock(db: Db, host: string): Promise<{ router_id: string; slot: number }[]> {
  const found = [];
  for (const slot of await slotsOn(db, host))
    if ((await loadStockSupport(db, slot.router_id)).unsupported.length > 0) found.push(slot);
  return found.sort((a, b) => a.router_id.localeCompare(b.router_id));
}

export async function recordAgentType(context: ServerContext, host: string, type: 'culvert' | 'stock'): Promise<void> {
  if ((await context.store.read((db) => hasStockAgent(db, host))) === (type === 'stock')) return;
  await applyChange(context, async (change) => {
    const { db } = change;
    await db.deleteFrom('native_hosts').where('host', '=', host).execute();
    if (type === 'culvert') await db.insertInto('native_hosts').values({ host }).execute();
    else await touchTwinsOn(change, host);
    // Their routes must change. And while the host counted as stock, the server may have overwritten a report.
    for (const { router_id, slot } of await slotsUnsupportedByStock(db, host))
      await requestFullReport(change, router_id, slot);
  });
}
