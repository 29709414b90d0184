import type { StatusReport } from '../../contract/methods.js';
import { down, type TunnelState } from '../../model/status.js';
import { applyChange, type Change } from '../change.js';
import type { Cloud } from '../cloud.js';
import { getRow } from '../collection.js';
import { unroutedOf } from '../network/router-routes.js';
import { loadPlacements, newEpoch } from '../scheduling/placements.js';
import { ROUTERS } from '../sources.js';
import { raiseRevision, updateRow } from '../store/rows.js';
import { bit, type Db } from '../store/tables.js';
import { endsOfRouter, loadEnds } from './desired-services.js';
import { setStates } from './status.js';

export const UNROUTED = down(
  'negotiating',
  'The tunnel is up, but the router does not send it the traffic for the peer yet; tell the operator if this lasts.',
);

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
    await holdUnrouted(db, router_id, states);
    await setStates(change, router_id, (row) => states.get(row.id));
  });
}

/** A tunnel that the router sends nothing is not ACTIVE. */
export async function holdUnrouted(db: Db, routerId: string, states: Map<string, TunnelState>): Promise<void> {
  for (const id of await connectionsTo(db, routerId, unroutedOf(await getRow(db, ROUTERS, routerId)))) {
    if (states.get(id)?.status === 'ACTIVE') states.set(id, UNROUTED);
  }
}

/** Has the host in `slot` report everything anew, as what it said before was not believed. */
export async function askAgain(change: Change, routerId: string, slot: number): Promise<void> {
  await change.touchRouter(routerId);
  await newEpoch(change.db).where('router_id', '=', routerId).where('slot', '=', slot).execute();
}

async function connectionsTo(db: Db, routerId: string, cidrs: readonly string[]): Promise<string[]> {
  if (cidrs.length === 0) return [];
  const connections = await endsOfRouter(db, routerId);
  const { peersOf } = await loadEnds(db, connections);
  const wanted = new Set(cidrs);
  return connections.filter((row) => peersOf(row).some((cidr) => wanted.has(cidr))).map((row) => row.id);
}
