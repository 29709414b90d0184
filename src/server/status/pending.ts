import { applyChange } from '../core/change.js';
import type { ServerContext } from '../core/context.js';
import { raiseRevision } from '../store/rows.js';
import { setStates } from './status.js';

/** Sets a connection DOWN once it has been PENDING_CREATE for too long. It keeps its reason. */
export async function expirePending(context: ServerContext): Promise<void> {
  const dueBefore = context.now() - context.settings.pendingTimeoutMs;
  const routers = await context.store.read((db) =>
    db
      .selectFrom('ipsec_site_connections as c')
      .innerJoin('vpnservices as s', 's.id', 'c.vpnservice_id')
      .select('s.router_id')
      .distinct()
      .where('c.status', '=', 'PENDING_CREATE')
      .where('c.created_at', '<=', dueBefore)
      .execute(),
  );
  for (const { router_id } of routers) {
    await applyChange(context, async (change) => {
      await raiseRevision(change.db, 'routers', router_id);
      await setStates(change, router_id, ({ status, status_reason, status_detail, awaits_route, created_at }) =>
        status === 'PENDING_CREATE' && created_at <= dueBefore && status_reason
          ? { status: 'DOWN', reason: status_reason, detail: status_detail ?? '', awaitsRoute: awaits_route === 1 }
          : undefined,
      );
    });
  }
}
