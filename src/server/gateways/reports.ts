import { unsupportedByAgent } from '../../contract/features.js';
import type { StatusReport, TunnelReport } from '../../contract/report.js';
import { runsOnV1 } from '../../contract/spec-v1.js';
import { applyChange } from '../core/change.js';
import { type Change } from '../core/context.js';
import type { ServerContext } from '../core/context.js';
import { loadTunnels } from './spec.js';
import { loadPlacements } from '../queries/placements.js';
import { getRow } from '../resources/collection.js';
import { ROUTERS } from '../resources/sources.js';
import { raiseRevision, updateRow } from '../store/rows.js';
import { bit } from '../store/tables.js';
import { askAgain, setReportedStates } from '../status/obstacles.js';

/** Believes only the router's present host, and nothing older than what it has already said. */
export function takeReport(context: ServerContext, report: StatusReport): Promise<void> {
  const { router_id, host } = report;
  return applyChange(context, async (change) => {
    const { db } = change;
    // Not a claim, which would have the provider look at a router that has not changed.
    if (!(await raiseRevision(db, 'routers', router_id))) return;
    const slots = await loadPlacements(db, router_id);
    const own = slots.find((slot) => slot.host === host);
    if (own?.epoch !== report.epoch || own.report_sequence >= report.sequence || own.lost) return;
    const standby = bit(report.ha_state === 'backup');
    const ofRouter = db.updateTable('placements').where('router_id', '=', router_id);
    await ofRouter.set({ report_sequence: report.sequence, standby }).where('slot', '=', own.slot).execute();

    // The other host may have been primary all along.
    if (standby && !own.standby) await askAgain(change, router_id, 1 - own.slot);
    if (standby) return;
    if (own.standby) await ofRouter.set({ standby: 1 }).where('slot', '!=', own.slot).execute();
    const router = await getRow(db, ROUTERS, router_id);
    if (router.status !== report.router_status)
      await updateRow(db, 'routers', router_id, { status: report.router_status });
    const states = new Map(report.status.flatMap((service) => Object.entries(service.ipsec_site_connections)));
    await explainWithheld(change, router_id, states);
    await setReportedStates(change, router_id, (row) => states.get(row.id));
  });
}

/** The first release's agent is sent a tunnel that it cannot run as a disabled one, and reports it as that. */
async function explainWithheld(
  { context, db }: Change,
  routerId: string,
  states: Map<string, TunnelReport>,
): Promise<void> {
  const isSuspect = (state: TunnelReport | undefined): boolean =>
    state?.status === 'DOWN' && state.reason === 'admin_disabled' && state.generation === undefined;
  if (![...states.values()].some(isSuspect)) return;
  for (const tunnel of (await loadTunnels(db, context.sealer, routerId)).tunnels) {
    const enabled = tunnel.admin_state_up && tunnel.service_admin_state_up;
    if (enabled && !runsOnV1(tunnel) && isSuspect(states.get(tunnel.id)))
      states.set(tunnel.id, unsupportedByAgent(tunnel.requires));
  }
}
