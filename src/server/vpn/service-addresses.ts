/** Peers are configured with the gateway's addresses, so under a service it may gain one but not lose one. */
import { ApiError } from '../../model/errors.js';
import type { Db } from '../store/tables.js';
import type { Gateway } from '../../model/connection-rules.js';
import { updateRow } from '../store/rows.js';
export async function followGateway(db: Db, routerId: string, gateway: Gateway): Promise<void> {
  for (const service of await db.selectFrom('vpnservices').selectAll().where('router_id', '=', routerId).execute()) {
    const changed = (['external_v4_ip', 'external_v6_ip'] as const).filter(
      (field) => service[field] !== gateway[field],
    );
    const lost = changed.map((field) => service[field]).find(Boolean);
    if (lost) {
      throw new ApiError(
        'RouterInUse',
        `Router ${routerId} must keep its gateway address ${lost}, which VPN service ${service.id} uses.`,
      );
    }
    // A service is in ERROR only for want of a gateway.
    const status = service.status === 'ERROR' ? 'PENDING_CREATE' : undefined;
    if (changed.length > 0) await updateRow(db, 'vpnservices', service.id, { ...gateway, status });
  }
}

