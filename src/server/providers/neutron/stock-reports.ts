/**
 * Stores the status reports of stock agents.
 *
 * A stock agent names no host, gives no reason, and reports each change only once. So its last report is kept with the
 * router. It applies again once the server stops overruling it, as when the agent is back or a route is in place.
 * A connection that the agent cannot run is not given to it, so the server alone sets that one's status.
 */

import { z } from 'zod';
import { down, whyDisabled } from '../../../model/status.js';
import { jsonOf } from '../../../runtime/json.js';
import { applyChange } from '../../core/change.js';
import type { Change, ServerContext } from '../../core/context.js';
import { connectionsOfRouter } from '../../queries/connections.js';
import { FIRST_GATEWAY, loadGateway } from '../../queries/gateways.js';
import { setReportedStates } from '../../status/obstacles.js';
import { raiseRevision, updateRow } from '../../store/rows.js';
import { hasStockAgent, loadHostSupport } from './agent-type.js';
import type { StockSupport } from './stock-support.js';

const NO_REASON = down(
  'negotiating',
  'The tunnel is not up, and the agent of its host does not say why; check the addresses, key and policies against the peer.',
);

/** `placed_at` tells a report of the present host from that of a former one. */
const storedReport = z.object({ placed_at: z.number(), up: z.record(z.string(), z.boolean()) });

export interface StockStatus {
  readonly id: string;
  readonly ipsec_site_connections: Readonly<Record<string, { readonly status: string }>>;
}

export async function receiveStockReport(context: ServerContext, services: readonly StockStatus[]): Promise<void> {
  for (const { id, ipsec_site_connections } of services) {
    await applyChange(context, async (change) => {
      const { db } = change;
      const service = await db.selectFrom('vpnservices').select('router_id').where('id', '=', id).executeTakeFirst();
      if (!service || !(await raiseRevision(db, 'routers', service.router_id))) return;
      const reported = Object.entries(ipsec_site_connections).map(([key, { status }]) => [key, status === 'ACTIVE']);
      const support = await loadHostSupport(db, service.router_id);
      await applyStockReport(change, service.router_id, support, Object.fromEntries(reported));
    });
  }
}

/**
 * Applies the stored report, updated with `reported`, which says which connections are up. The caller has locked the
 * router.
 */
export async function applyStockReport(
  change: Change,
  routerId: string,
  support: StockSupport,
  reported: Record<string, boolean> = {},
): Promise<void> {
  const { db } = change;
  const gateway = await loadGateway(db, { routerId, index: FIRST_GATEWAY });
  const slot = gateway?.slots.find(({ host }) => host !== null);
  if (!gateway || !slot?.host) return;
  const syncState = db.selectFrom('neutron_routers').select('stock_report').where('router_id', '=', routerId);
  const stored = (await syncState.executeTakeFirst())?.stock_report ?? null;
  const keep = async (stock_report: string | null): Promise<void> => {
    if (stock_report === stored) return;
    await db.updateTable('neutron_routers').set({ stock_report }).where('router_id', '=', routerId).execute();
  };
  if (!(await hasStockAgent(db, slot.host))) return keep(null);

  const before = storedReport.safeParse(jsonOf(stored ?? '')).data;
  const latest = { ...(before?.placed_at === slot.moved_at && before.up), ...reported };
  const connections = await connectionsOfRouter(db, routerId);
  const unsupported = new Map(support.unsupported.map(({ id, state }) => [id, state]));
  // An imported connection is ACTIVE because its agent reported that to the stock server.
  const known = connections.flatMap(({ id, status }) => {
    const up = latest[id] ?? (unsupported.has(id) ? false : status === 'ACTIVE' || undefined);
    return up === undefined ? [] : [[id, up] as const];
  });
  await keep(JSON.stringify({ placed_at: slot.moved_at, up: Object.fromEntries(known) }));
  if (slot.lost) return;

  const services = await db.selectFrom('vpnservices').selectAll().where('router_id', '=', routerId).execute();
  const states = new Map(
    known.map(([id, up]) => [id, unsupported.get(id) ?? (up ? ({ status: 'ACTIVE' } as const) : NO_REASON)]),
  );
  // A stock agent never says which generation it runs, so a client must not wait for one, even before its first report.
  const unreported = connections.filter(
    ({ id, observed_generation }) => !states.has(id) && observed_generation !== null,
  );
  for (const { id } of unreported) await updateRow(db, 'ipsec_site_connections', id, { observed_generation: null });
  await setReportedStates(change, gateway, (row) => {
    const state = states.get(row.id);
    if (state?.status !== 'DOWN') return state;
    const enabled = services.some(({ id, admin_state_up }) => id === row.vpnservice_id && admin_state_up);
    return whyDisabled(row.admin_state_up === 1, enabled) ?? state;
  });
}
