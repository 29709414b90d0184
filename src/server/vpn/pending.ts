import { down } from '../../model/status.js';
import { applyChange } from '../change.js';
import type { Cloud } from '../cloud.js';
import { raiseRevision } from '../store/rows.js';
import { setStates } from './status.js';

/** Turns DOWN the new connections whose time is up. They keep their reason. */
export async function expirePending(cloud: Cloud): Promise<void> {
  const dueBefore = cloud.now() - cloud.settings.pendingTimeoutMs;
  const routers = await cloud.store.read((db) =>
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
    await applyChange(cloud, async (change) => {
      await raiseRevision(change.db, 'routers', router_id);
      await setStates(change, router_id, ({ status, status_reason, status_detail, created_at }) =>
        status === 'PENDING_CREATE' && created_at <= dueBefore && status_reason
          ? down(status_reason, status_detail ?? undefined)
          : undefined,
      );
    });
  }
}
