/** How a connection's status changes once it exists. */
import type { StatusReport } from '../../contract/methods.js';
import type { TunnelState } from '../../model/status.js';
import type { Cloud } from '../cloud.js';
import { updateRow } from '../store/rows.js';
import type { Db, Row } from '../store/tables.js';
import { connectionsOfRouter } from './desired-services.js';

/** Believes only the router's present host, and nothing older than what it has already said. */
export async function takeReport(cloud: Cloud, report: StatusReport): Promise<void> {
  await cloud.store.write(async (db) => {
    const { numUpdatedRows } = await db
      .updateTable('placements')
      .set({ report_sequence: report.sequence })
      .where('router_id', '=', report.router_id)
      .where('host', '=', report.host)
      .where('epoch', '=', report.epoch)
      .where('report_sequence', '<', report.sequence)
      .executeTakeFirstOrThrow();
    if (numUpdatedRows === 0n) return;

    await updateRow(db, 'routers', report.router_id, { status: report.router_status });
    const connections = await connectionsOfRouter(db, report.router_id);
    for (const service of report.status) {
      const own = connections.filter((row) => row.vpnservice_id === service.id);
      if (own.length > 0) await updateRow(db, 'vpnservices', service.id, { status: service.status });
      for (const row of own) {
        const state = service.ipsec_site_connections[row.id];
        if (state) await setState(cloud, db, row, state);
      }
    }
  });
}

async function setState(cloud: Cloud, db: Db, row: Row<'ipsec_site_connections'>, state: TunnelState): Promise<void> {
  const [reason, detail] = state.status === 'DOWN' ? [state.reason, state.detail] : [null, null];
  // Heat fails a stack on DOWN, so a new connection is given time; `expirePending` ends it.
  const pending = row.status === 'PENDING_CREATE' && reason !== null && reason !== 'admin_disabled';
  const status = pending ? row.status : state.status;
  if (status === row.status && reason === row.status_reason && detail === row.status_detail) return;
  await updateRow(db, 'ipsec_site_connections', row.id, {
    status,
    status_reason: reason,
    status_detail: detail,
    status_changed_at: status === row.status ? undefined : new Date(cloud.now()).toISOString(),
  });
  cloud.log.info({ connection: row.id, status, reason }, 'Connection status changed');
}

/** Turns DOWN the new connections whose time is up. They keep their reason. */
export async function expirePending({ store, settings, now }: Cloud): Promise<void> {
  await store.write((db) =>
    db
      .updateTable('ipsec_site_connections')
      .set({ status: 'DOWN', status_changed_at: new Date(now()).toISOString() })
      .where('status', '=', 'PENDING_CREATE')
      .where('created_at', '<=', now() - settings.pendingTimeoutMs)
      .execute(),
  );
}
