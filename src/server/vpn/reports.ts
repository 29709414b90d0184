import type { StatusReport } from '../../contract/methods.js';
import { applyChange } from '../change.js';
import type { Cloud } from '../cloud.js';
import { loadPlacements } from '../scheduling/placements.js';
import { raiseRevision, updateRow } from '../store/rows.js';
import { bit } from '../store/tables.js';
import { setStates } from './status.js';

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

    const others = ofRouter.where('slot', '!=', own.slot);
    if (standby !== own.standby && standby) {
      // The other host may have been primary all along, and must say again what was not believed.
      await others.set((row) => ({ epoch: row('epoch', '+', 1), report_sequence: 0 })).execute();
      await change.touchRouter(router_id);
    }
    if (standby) return;
    if (own.standby) await others.set({ standby: 1 }).execute();
    await updateRow(db, 'routers', router_id, { status: report.router_status });
    const states = new Map(report.status.flatMap((service) => Object.entries(service.ipsec_site_connections)));
    await setStates(change, router_id, (row) => states.get(row.id));
  });
}
