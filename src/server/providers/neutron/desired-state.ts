/** What Neutron should have for a router, and the note that it is to be given it. */
import { createHash } from 'node:crypto';
import type { Change } from '../../core/context.js';
import { assign } from '../../gateways/scheduler.js';
import { loadPlacements } from '../../queries/placements.js';
import { findRow } from '../../resources/collection.js';
import { ROUTERS } from '../../resources/sources.js';
import type { Db, Tables } from '../../store/tables.js';
import { peersOfRouter, setVpnRoutes } from '../ovn/reconcile.js';
import { markDue } from './sync-state.js';
import { followStockReport } from './stock-reports.js';
import { trackingOf } from './sync-state.js';

export interface Wish {
  readonly services: readonly Pick<Tables['vpnservices'], 'id' | 'subnet_id' | 'external_v4_ip' | 'external_v6_ip'>[];
  /** Empty if it has none. */
  readonly host: string;
  readonly peers: readonly string[];
}

export async function wishOf(db: Db, routerId: string): Promise<Wish> {
  const services = await db
    .selectFrom('vpnservices')
    .select(['id', 'subnet_id', 'external_v4_ip', 'external_v6_ip'])
    .where('router_id', '=', routerId)
    .orderBy('id')
    .execute();
  const [slot] = await loadPlacements(db, routerId);
  return { services, host: slot?.host ?? '', peers: await peersOfRouter(db, routerId) };
}


export function digestOf({ services, host, peers }: Wish): string {
  return createHash('sha256')
    .update(JSON.stringify([services.map(({ id }) => id), host, peers]))
    .digest('hex');
}

/** A change that Neutron need not know of, such as a new key, costs it nothing. */
export async function settleRouter(change: Change, routerId: string): Promise<boolean> {
  const { db } = change;
  const router = await findRow(db, ROUTERS, routerId);
  if (!router) return false;
  const [slot] = await loadPlacements(db, routerId);
  let wish = await wishOf(db, routerId);
  if (wish.services.length === 0 && slot?.host) {
    await assign(change, slot, null);
    wish = { ...wish, host: '' };
  }
  const tracking = await trackingOf(db, routerId);
  // The routes of an adopted router are taken to be there until it has been read.
  const unread = tracking?.seen_revision === null && tracking.gateway_port_id !== null;
  if (!unread) await setVpnRoutes(db, router, wish.peers);
  const digest = digestOf(wish);
  if (digest !== tracking?.wish) {
    const values = { wish: digest, claimed: wish.services.length > 0 ? (1 as const) : undefined };
    await db.updateTable('neutron_routers').set(values).where('router_id', '=', routerId).execute();
    await markDue(db, routerId);
  }
  await followStockReport(change, routerId);
  return wish.peers.length > 0 || router.vpn_routes !== '[]';
}
