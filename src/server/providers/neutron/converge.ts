/**
 * One pass of convergence for one router: read Neutron, repair it, and record what it now has.
 *
 * The requests to Neutron run outside any transaction, and one transaction at the end records the result. The caller
 * holds the router's lease, so no other server makes a pass at the same time. If the desired state changes during the
 * pass, the router stays due and gets another.
 */

import { isDeepStrictEqual } from 'node:util';
import type { Refused } from '../../../client/http.js';
import type { RoutingSpec } from '../../../contract/routing-spec.js';
import type { Range } from '../../../model/addresses.js';
import { down } from '../../../model/status.js';
import { applyChange } from '../../core/change.js';
import type { Change, ServerContext } from '../../core/context.js';
import { loadSelectorsOfRouter } from '../../queries/connections.js';
import { FIRST_GATEWAY, loadGateways } from '../../queries/gateways.js';
import { loadProtectedPrefixes } from '../../queries/protected-prefixes.js';
import { gatewayAddresses, loadRouterPorts } from '../../queries/router-ports.js';
import { routedInside } from '../../queries/router-routes.js';
import { findRow, getRow } from '../../resources/collection.js';
import { ROUTERS } from '../../resources/sources.js';
import { deriveFromObstacles } from '../../status/obstacles.js';
import { declareDown } from '../../status/status.js';
import { deleteRow, oneOf, raiseRevision, updateRow, updateRows } from '../../store/rows.js';
import type { Db } from '../../store/tables.js';
import { setServiceAddresses } from '../../vpn/service-addresses.js';
import { namespaceRouting } from '../ovn/namespace.js';
import { setVpnRoutes } from '../ovn/vpn-routes.js';
import type { Neutron } from './client.js';
import type { NetworksAndSubnets } from './copies.js';
import { copyRouter, ownPorts, readNetworksAndSubnets } from './copies.js';
import { loadDesiredState } from './desired-state.js';
import { loadGatewayPorts, loadPortsOfGateway } from './gateway-ports.js';
import type { ObservedRouter } from './observed-state.js';
import { observeRouter } from './observed-state.js';
import type { Owner } from './ownership.js';
import { isOurs } from './ownership.js';
import { deprovision, provision, refusalOf } from './provision.js';
import { DEFAULT_ROUTES } from './route-plan.js';
import { ensureRoutes, routesAsText, sendsToSharedAddress, unroutedIn } from './routes.js';
import type { PortIds } from './sync-state.js';
import { allPortIds, loadSyncState, portColumnsOf, portIdsOf, setPhysicalNetwork } from './sync-state.js';

const ROUTER_GONE = down('unscheduled', 'The router has been deleted; delete this connection and its VPN service.');

/** Rejects if anything is left to do. */
export async function converge(
  context: ServerContext,
  neutron: Neutron,
  owner: Owner,
  routerId: string,
): Promise<void> {
  const { desired, syncState, row, localSubnets } = await context.store.read(async (db) => ({
    desired: await loadDesiredState(db, routerId),
    syncState: await loadSyncState(db, routerId),
    row: await findRow(db, ROUTERS, routerId),
    localSubnets: await localSubnetsOfRouter(db, routerId),
  }));
  const readAt = context.now();
  const idsInUse = [...allPortIds(portIdsOf(syncState)), row?.transit_network_id ?? []].flat();
  const indexes = desired.gateways.map(({ index }) => index);
  const observed = await observeRouter(neutron, owner, routerId, indexes, idsInUse);
  const revision = observed.router?.revision_number ?? 0;
  if (!observed.router || desired.services.length === 0) {
    await deprovision(observed, (resource) => syncState?.claimed === 1 || isOurs(owner, resource));
    return applyChange(context, (change) => recordRemoval(change, observed, revision));
  }

  const provisioning = provision(observed, desired);
  let refusal = await refusalOf(provisioning);
  const ports = [...observed.ports, ...observed.externalPorts.values(), ...observed.transitPorts.values()];
  const serviceSubnets = desired.services.flatMap((service) => service.subnet_id ?? []);
  const networking = await readNetworksAndSubnets(neutron, ports, [...serviceSubnets, ...localSubnets]);
  if (!refusal && observed.transitPorts.size > 0) {
    refusal = await refusalOf(ensureRoutes(observed, desired, networking.subnets));
  }
  refusal ??= await provisioning;
  await applyChange(context, (change) => recordProvisioning(change, observed, networking, readAt, refusal));
  if (refusal) throw refusal;
}

async function localSubnetsOfRouter(db: Db, routerId: string): Promise<string[]> {
  const { connections, localSubnetsOf } = await loadSelectorsOfRouter(db, routerId);
  return connections.flatMap(localSubnetsOf);
}

async function recordProvisioning(
  change: Change,
  observed: ObservedRouter,
  networking: NetworksAndSubnets,
  readAt: number,
  refusal: Refused | undefined,
): Promise<void> {
  const { db } = change;
  const { router, routerId, externalPorts, transitPorts, transitNetwork } = observed;
  if (!router || !(await raiseRevision(db, 'routers', routerId))) return;
  const before = await loadNamespaceRouting(db, routerId);
  const wasShared = await sendsToSharedAddress(db, routerId);
  // A gateway can be used only once it has both its ports.
  const usablePorts = [...transitPorts].flatMap(([index, transit]) => [externalPorts.get(index) ?? [], transit].flat());
  if (usablePorts.length > 0 || !refusal) {
    const ids = [...externalPorts].map(([index, { id }]) => ({
      index,
      external: id,
      transit: transitPorts.get(index)?.id ?? null,
    }));
    await recordPortIds(db, routerId, ids, router.revision_number);
  }
  const ports = [...ownPorts(router, observed.ports), ...usablePorts];
  await copyRouter(change, observed.owner, { ...networking, router, readAt, ports });
  const externalId = (externalPorts.get(FIRST_GATEWAY) ?? router.external_gateway_info)?.network_id;
  const external = networking.networks.find(({ id }) => id === externalId);
  await setPhysicalNetwork(db, routerId, external?.['provider:physical_network']);
  if (transitNetwork) await updateRow(db, 'routers', routerId, { transit_network_id: transitNetwork.id });

  let readdressed = false;
  for (const index of transitPorts.keys()) {
    const own = await loadPortsOfGateway(db, { routerId, index });
    if (await setServiceAddresses(db, { routerId, index }, gatewayAddresses(own?.external), 'accept'))
      readdressed = true;
  }
  if (!transitPorts.has(FIRST_GATEWAY) && !refusal) await failServices(db, routerId);
  await recordRoutes(change, observed, networking, refusal);
  // A second gateway is removed only once the routes have left the shared address, so that needs a reconcile too.
  const routedBack = wasShared && !(await sendsToSharedAddress(db, routerId));
  if (readdressed || routedBack || !isDeepStrictEqual(before, await loadNamespaceRouting(db, routerId)))
    await change.touchRouter(routerId);
  else await deriveFromObstacles(change, routerId);
}

/** Records which prefixes are still unrouted, as a connection is ACTIVE only while the router sends it its traffic. */
async function recordRoutes(
  { db }: Change,
  observed: ObservedRouter,
  { subnets }: NetworksAndSubnets,
  refusal: Refused | undefined,
): Promise<void> {
  const { routerId } = observed;
  const protectedPrefixes = await loadProtectedPrefixes(db, routerId);
  // An imported router has no stored VPN routes until this point.
  await setVpnRoutes(db, await getRow(db, ROUTERS, routerId), protectedPrefixes, await loadGateways(db, routerId));
  await updateRow(db, 'routers', routerId, {
    routes: routesAsText(observed.router?.routes ?? []),
    unrouted: JSON.stringify(unroutedIn(observed, protectedPrefixes, subnets)),
  });
  // The status is derived later in this transaction, and needs the failure to explain a missing route.
  const syncState = db.updateTable('neutron_routers').where('router_id', '=', routerId);
  await syncState.set({ failure: refusal?.type ?? null }).execute();
}

async function recordRemoval(change: Change, { routerId, router }: ObservedRouter, revision: number): Promise<void> {
  const { db } = change;
  const syncState = db.updateTable('neutron_routers').where('router_id', '=', routerId);
  if (!(await raiseRevision(db, 'routers', routerId))) return;
  await recordPortIds(db, routerId, [], revision);
  const transit = (await findRow(db, ROUTERS, routerId))?.transit_network_id;
  if (transit) await db.deleteFrom('ports').where('network_id', '=', transit).execute();
  await updateRow(db, 'routers', routerId, { transit_network_id: null, ...(!router && { routes: '[]' }) });
  const { services, gateways } = await loadDesiredState(db, routerId);
  if (services.length === 0) await syncState.set({ claimed: 0 }).execute();
  else if (!router) {
    await change.touchRouter(routerId);
    await syncState.set({ stock_report: null }).execute();
    for (const gateway of gateways) await setServiceAddresses(db, gateway, gatewayAddresses(undefined), 'accept');
    for (const gateway of gateways) await declareDown(change, gateway, ROUTER_GONE);
    await failServices(db, routerId);
  }
}

async function failServices(db: Db, routerId: string): Promise<void> {
  await updateRows(db, 'vpnservices', [oneOf('router_id', [routerId])], () => ({ status: 'ERROR' as const }));
}

/** It also deletes the copies of the ports that are no longer in use. */
async function recordPortIds(db: Db, routerId: string, ids: readonly PortIds[], seen_revision: number): Promise<void> {
  const kept = allPortIds(ids);
  for (const id of allPortIds(portIdsOf(await loadSyncState(db, routerId)))) {
    if (!kept.includes(id)) await deleteRow(db, 'ports', id);
  }
  const values = { ...portColumnsOf(ids), seen_revision };
  await db.updateTable('neutron_routers').set(values).where('router_id', '=', routerId).execute();
}

/** The part of each gateway's spec that comes from Neutron. The hosts get a hint only if it has changed. */
async function loadNamespaceRouting(db: Db, routerId: string): Promise<(RoutingSpec | Range)[]> {
  const router = await findRow(db, ROUTERS, routerId);
  const read = (await loadSyncState(db, routerId))?.seen_revision !== null;
  const gateways = read ? await loadGatewayPorts(db, routerId) : [];
  if (!router || gateways.length === 0) return [];
  const routerPorts = await loadRouterPorts(db, routerId);
  const specs: RoutingSpec[] = [];
  for (const ports of gateways) specs.push(await namespaceRouting(db, { router, routerPorts, tunnels: [] }, ports));
  return [...specs, ...routedInside(router, routerPorts, DEFAULT_ROUTES)];
}
