import type { StatusReport } from '../../contract/methods.js';
import { applyChange } from '../change.js';
import type { Cloud } from '../cloud.js';
import { getRow } from '../collection.js';
import { loadPlacements } from '../scheduling/placements.js';
import { ROUTERS } from '../sources.js';
import { raiseRevision, updateRow } from '../store/rows.js';
import { bit } from '../store/tables.js';
import { askAgain, setReportedStates } from './obstacles.js';

/** Believes only the router's present host, and nothing older than what it has already said. */
export function takeReport(cloud: Cloud, report: StatusReport): Promise<void> {
  const { router_id, host } = report;
  return applyChange(cloud, async (change) => {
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
    await setReportedStates(change, router_id, (row) => states.get(row.id));
  });
}
