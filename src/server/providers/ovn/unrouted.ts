/**
 * The peer CIDRs that a router has in the store but not yet in OVN. Their traffic does not reach the tunnels, so a
 * connection to one is not shown as ACTIVE, whatever its daemon says.
 */
import { applyChange } from '../../core/change.js';
import type { ServerContext } from '../../core/context.js';
import { unroutedOf, vpnRoutesOf } from '../../queries/router-routes.js';
import { findRow } from '../../resources/collection.js';
import { ROUTERS } from '../../resources/sources.js';
import { followObstacles } from '../../status/obstacles.js';
import { raiseRevision, updateRow } from '../../store/rows.js';
import type { Row } from '../../store/tables.js';

/** `written` is the router as it was when it was written to OVN. */
export function confirmRouted(context: ServerContext, written: Row<'routers'>): Promise<void> {
  const routed = new Set(vpnRoutesOf(written).map((route) => route.destination));
  return applyChange(context, async (change) => {
    const { db } = change;
    await raiseRevision(db, 'routers', written.id);
    const router = await findRow(db, ROUTERS, written.id);
    if (!router) return;
    const left = unroutedOf(router).filter((cidr) => !routed.has(cidr));
    await updateRow(db, 'routers', router.id, { unrouted: JSON.stringify(left) });
    await followObstacles(change, router.id);
  });
}
