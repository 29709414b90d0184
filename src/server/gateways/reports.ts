/**
 * Stores the status reports of agents.
 *
 * Reports can arrive late, twice or from a host that has lost the gateway. So a report counts only if it comes from a
 * present host of the gateway, in that host's current epoch, with a higher sequence number than the last one. Of an HA
 * gateway's two hosts, only the one that last became primary sets the status.
 */
import { unsupportedByAgent } from '../../contract/features.js';
import type { StatusReport, TunnelReport } from '../../contract/report.js';
import { runsOnV1 } from '../../contract/spec-v1.js';
import { isEnabled } from '../../contract/tunnel-spec.js';
import { messageOf } from '../../runtime/failure.js';
import { applyChange } from '../core/change.js';
import type { Change, ServerContext } from '../core/context.js';
import type { GatewayId } from '../queries/gateways.js';
import { loadGatewayOnHost } from '../queries/gateways.js';
import { noteReports, updateSlot } from '../queries/placements.js';
import { writeEach } from '../queries/shared-statements.js';
import { getRow } from '../resources/collection.js';
import { ROUTERS } from '../resources/sources.js';
import { requestFullReport, setReportedStates } from '../status/obstacles.js';
import { StoreUnavailable } from '../store/failures.js';
import { raiseRevision, updateKnownRow } from '../store/rows.js';
import { bit } from '../store/tables.js';
import { loadTunnels } from './spec.js';
import { splitIntoTransactions } from './transaction-size.js';
import { noteTwinReport } from './twins.js';

export function applyReport(context: ServerContext, report: StatusReport): Promise<void> {
  return applyTogether(context, [report]);
}

/** Stores reports on different routers in few transactions. Returns the ids of the routers whose report has failed. */
export async function applyReports(context: ServerContext, reports: readonly StatusReport[]): Promise<string[]> {
  const byRouter = new Map(reports.map((report) => [report.router_id, report]));
  const failed: string[] = [];
  const attempt = async (ids: readonly string[]): Promise<void> => {
    try {
      const own = ids.flatMap((id) => byRouter.get(id) ?? []);
      await applyTogether(context, own);
    } catch (error) {
      if (error instanceof StoreUnavailable) throw error;
      if (ids.length > 1) for (const id of ids) await attempt([id]);
      else {
        context.log.warn({ router: ids[0] }, `Could not store a report: ${messageOf(error)}`);
        failed.push(...ids);
      }
    }
  };
  for (const ids of await context.store.readWithoutTransaction((db) => splitIntoTransactions(db, [...byRouter.keys()])))
    await attempt(ids);
  return failed;
}

function applyTogether(context: ServerContext, reports: readonly StatusReport[]): Promise<void> {
  return applyChange(context, async (change) => {
    // This locks the routers without marking them, or the provider would write out routers that have not changed.
    await raiseRevision(change.db, 'routers', ...reports.map(({ router_id }) => router_id));
    await writeEach(change.db, reports, (report) => store(change, report));
  });
}

async function store(change: Change, report: StatusReport): Promise<void> {
  const { db } = change;
  const { router_id, host } = report;
  const hosted = await loadGatewayOnHost(db, router_id, host);
  if (!hosted) return;
  const { gateway, slot: own } = hosted;
  if (own.epoch !== report.epoch || own.report_sequence >= report.sequence || own.lost) return;
  const standby = bit(report.ha_state === 'backup');
  await noteReports(change, [{ router_id, slot: own.slot, report_sequence: report.sequence, standby }]);
  await noteTwinReport(change, own, report.twin);

  const partner = gateway.slots.find((each) => each !== own);
  // The other host of an HA gateway may have been primary all along, with its reports ignored.
  if (partner && standby && !own.standby) await requestFullReport(change, router_id, partner.slot);
  if (standby) return;
  if (partner && own.standby) await updateSlot(db, partner, { standby: 1 });
  const router = await getRow(db, ROUTERS, router_id);
  if (router.status !== report.router_status)
    await updateKnownRow(db, 'routers', router, { status: report.router_status });
  const states = new Map(report.status.flatMap((service) => Object.entries(service.ipsec_site_connections)));
  await explainUnsupported(change, gateway, states);
  await setReportedStates(change, gateway, (row) => states.get(row.id), router);
}

/** The first release's agent is sent a tunnel that it cannot run as a disabled one, and reports it as that. */
async function explainUnsupported(
  { context, db }: Change,
  gateway: GatewayId,
  states: Map<string, TunnelReport>,
): Promise<void> {
  const mayBeUnsupported = (state: TunnelReport | undefined): boolean =>
    state?.status === 'DOWN' && state.reason === 'admin_disabled' && state.generation === undefined;
  if (![...states.values()].some(mayBeUnsupported)) return;
  for (const tunnel of (await loadTunnels(db, context.sealer, gateway)).tunnels) {
    if (isEnabled(tunnel) && !runsOnV1(tunnel) && mayBeUnsupported(states.get(tunnel.id)))
      states.set(tunnel.id, unsupportedByAgent(tunnel.requires));
  }
}
