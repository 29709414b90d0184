/** Brings a router's gear, routes and port bindings in line with its services, connections and host. */
import { versionOf } from '../../../model/addresses.js';
import type { Change } from '../../core/context.js';
import { assign } from '../../gateways/scheduler.js';
import { endsOfRouter, loadEnds } from '../../queries/connections.js';
import { assignAddresses } from '../../network/ipam.js';
import { loadPlacements } from '../../queries/placements.js';
import { type AddressedPort, gatewayAddresses, loadRouterPorts } from '../../queries/router-ports.js';
import { unroutedOf, vpnRoutesOf } from '../../queries/router-routes.js';
import { findRow } from '../../resources/collection.js';
import { ROUTERS } from '../../resources/sources.js';
import { updateRow } from '../../store/rows.js';
import type { Db, Row } from '../../store/tables.js';
import { anyService } from '../../queries/services.js';
import { followGateway } from '../../vpn/service-addresses.js';
import { addIpv6Transit, checkGatewayKept, type Gear, loadGear, makeGear, removeGear, TRANSIT } from './gateway-ports.js';

/** A host is told only of a router that has, or just had, connections. */
export async function settleRouter(change: Change, routerId: string): Promise<boolean> {
  const { db } = change;
  let router = await findRow(db, ROUTERS, routerId);
  if (!router) return false;
  const [slot] = await loadPlacements(db, routerId);
  let gear = await loadGear(db, router);
  if (!(await anyService(db, routerId))) {
    if (gear) await removeGear(change, router, gear);
    if (slot?.host) await assign(change, slot, null);
    return false;
  }

  const own = checkGatewayKept(router, (await loadRouterPorts(db, routerId)).gateway, gear);
  if (!gear && slot?.host) {
    router = await makeGear(change, router, own.network_id);
    gear = await loadGear(db, router);
  } else if (gear && familiesOf(own).some((family) => !gear || !familiesOf(gear.gateway).includes(family))) {
    await assignAddresses(change, gear.gateway, undefined);
    gear = await loadGear(db, router);
  }
  if (!gear) return false;
  await followGateway(db, routerId, gatewayAddresses(gear.gateway));
  for (const port of [gear.gateway, gear.tunnelEnd]) await bind(change, port, slot?.host ?? '');
  return (await routePeers(change, router, gear)) || router.vpn_routes !== '[]';
}

function familiesOf(port: AddressedPort): number[] {
  return port.addresses.map(({ cidr }) => versionOf(cidr));
}

async function bind(change: Change, port: AddressedPort, host: string): Promise<void> {
  if (port.binding_host_id === host) return;
  change.mark('ports', port.id);
  await updateRow(change.db, 'ports', port.id, { binding_host_id: host });
}

/** True if there are any. */
async function routePeers(change: Change, router: Row<'routers'>, gear: Gear): Promise<boolean> {
  const peers = await peersOfRouter(change.db, router.id);
  if (peers.some((cidr) => versionOf(cidr) === 6)) await addIpv6Transit(change, router, gear);
  await setVpnRoutes(change.db, router, peers);
  return peers.length > 0;
}

/** Disabled connections keep their routes, or their traffic would leave in clear. */
export async function peersOfRouter(db: Db, routerId: string): Promise<string[]> {
  const connections = await endsOfRouter(db, routerId);
  return [...new Set(connections.flatMap((await loadEnds(db, connections)).peersOf))];
}

export async function setVpnRoutes(db: Db, router: Row<'routers'>, peers: readonly string[]): Promise<void> {
  const vpn_routes = JSON.stringify(
    peers.map((cidr) => ({ destination: cidr, nexthop: TRANSIT[versionOf(cidr)].tunnels })),
  );
  if (vpn_routes === router.vpn_routes) return;
  const routed = new Set(vpnRoutesOf(router).map((route) => route.destination));
  for (const cidr of unroutedOf(router)) routed.delete(cidr);
  const unrouted = JSON.stringify(peers.filter((cidr) => !routed.has(cidr)));
  await updateRow(db, 'routers', router.id, { vpn_routes, unrouted });
}
