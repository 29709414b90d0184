/**
 * The VPN gateways of a router.
 *
 * A gateway is one IKE endpoint with its own addresses. It is what a host is given to run, and each connection is one
 * tunnel on one gateway. A gateway has one slot in `placements`, or two in an HA router, where two hosts take turns
 * to run the same gateway. A host never has two slots of one router.
 *
 * Every router has one gateway. Only the three `gatewayIndex` functions say so; other code works from the lists here.
 */
import { bit, type Db, type Row } from '../store/tables.js';
import { loadPlacements, type Placement, type Slot } from './placements.js';

export interface GatewayId {
  readonly routerId: string;
  readonly index: number;
}

export interface VpnGateway extends GatewayId {
  readonly slots: readonly Placement[];
}

/** A VPN service shows this gateway's addresses as its own. It is also the only gateway that stock VPNaaS knows. */
export const FIRST_GATEWAY = 0;

export function gatewayIndexesOf(_routerId: string): number[] {
  return [FIRST_GATEWAY];
}

export function gatewayIndexOfSlot(_slot: Pick<Slot, 'slot'>): number {
  return FIRST_GATEWAY;
}

export function gatewayIndexOfConnection(_connection: Row<'ipsec_site_connections'>): number {
  return FIRST_GATEWAY;
}

/** In the order of their indexes. A router that has been deleted has none. */
export async function loadGateways(db: Db, routerId: string): Promise<VpnGateway[]> {
  const slots = await loadPlacements(db, routerId);
  if (slots.length === 0) return [];
  return gatewayIndexesOf(routerId).map((index) => ({
    routerId,
    index,
    slots: slots.filter((slot) => gatewayIndexOfSlot(slot) === index),
  }));
}

export async function loadGateway(db: Db, { routerId, index }: GatewayId): Promise<VpnGateway | undefined> {
  return (await loadGateways(db, routerId)).find((gateway) => gateway.index === index);
}

/** The gateway of the router that `host` runs, and the host's slot in it. */
export async function loadGatewayOnHost(
  db: Db,
  routerId: string,
  host: string,
): Promise<{ readonly gateway: VpnGateway; readonly slot: Placement } | undefined> {
  for (const gateway of await loadGateways(db, routerId)) {
    const slot = gateway.slots.find((each) => each.host === host);
    if (slot) return { gateway, slot };
  }
  return undefined;
}

export function gatewayOfSlot(slot: Slot): GatewayId {
  return { routerId: slot.router_id, index: gatewayIndexOfSlot(slot) };
}

export function gatewayOfConnection(routerId: string, connection: Row<'ipsec_site_connections'>): GatewayId {
  return { routerId, index: gatewayIndexOfConnection(connection) };
}

/** The rows of `placements` for a new router, none of which has a host yet. */
export function newSlots(routerId: string, ha: boolean): Slot[] {
  const empty = { router_id: routerId, host: null, epoch: 0, report_sequence: 0, standby: bit(ha), moved_at: 0 };
  return Array.from({ length: gatewayIndexesOf(routerId).length * (ha ? 2 : 1) }, (_, slot) => ({ ...empty, slot }));
}

export function isHa({ slots }: VpnGateway): boolean {
  return slots.length > 1;
}

/** The host of a gateway that is not HA, reachable or not. Empty if it has none, as in a port's `binding:host_id`. */
export function hostOf({ slots }: VpnGateway): string {
  return slots[0]?.host ?? '';
}

/** The slot whose host runs the tunnels and can be reached. */
export function activeSlotOf({ slots }: VpnGateway): Placement | undefined {
  return slots.find(({ host, lost, standby }) => host && !lost && !standby);
}
