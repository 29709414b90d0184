/** Keeps a router's extra routes in Neutron as `route-plan.ts` wants them, and says why where that fails. */
import { Refused } from '../../../client/http.js';
import { canonicalAddress, canonicalCidr, contains, overlaps, rangeOf, versionOf } from '../../../model/addresses.js';
import type { Warning } from '../../../model/diagnostics.js';
import { ROUTER_GATEWAY, type Route } from '../../../model/network.js';
import { routesToSharedAddress, type VpnGateway } from '../../queries/gateways.js';
import { routesOf } from '../../queries/router-routes.js';
import { anyService } from '../../queries/services.js';
import { findRow } from '../../resources/collection.js';
import { ROUTERS } from '../../resources/sources.js';
import type { Db, Row } from '../../store/tables.js';
import { leadsToGateway, routesToGateways, sharedAddress, transitPool } from '../topology.js';
import { loadHostSupport } from './agent-type.js';
import type { NeutronResource } from './client.js';
import { attachedSubnets, isInterface } from './copies.js';
import type { ObservedRouter } from './observed-state.js';
import { isSingleAddress, type OtherRoutes, planRoutes, unroutedPeers } from './route-plan.js';
import { isBlocked, type StockSupport } from './stock-support.js';
import { loadSyncState } from './sync-state.js';

/** Up to 2026.1 Neutron answers 400 with this type. Later ones answer 409 `OverQuota`, as for any other quota. */
const ROUTES_EXHAUSTED = 'RoutesExhausted';

type Subnets = readonly NeutronResource<'subnet'>[];

/** The next hop of a route that leads nowhere. Gateways get the first addresses of the transit network, and this is its last. */
const NOWHERE = transitPool(4).end;

/** Whether the route is Culvert's, and not the tenant's. */
export function isVpnRoute(route: Route): boolean {
  return route.nexthop === NOWHERE || leadsToGateway(route);
}

/**
 * Whether the copy of the router has a route to the address that twin gateways share. False without a service, as
 * the routes are then being removed and the copy is not refreshed.
 */
export async function sendsToSharedAddress(db: Db, routerId: string): Promise<boolean> {
  const router = await findRow(db, ROUTERS, routerId);
  const isShared = ({ nexthop }: Route): boolean => canonicalAddress(nexthop) === sharedAddress(versionOf(nexthop));
  return router !== undefined && routesOf(router).some(isShared) && Boolean(await anyService(db, routerId));
}

/** In canonical form and order, so that two readings can be compared. */
export function routesAsText(routes: readonly Route[]): string {
  const canonical = routes.map(({ destination, nexthop }) => ({
    destination: canonicalCidr(destination),
    nexthop: canonicalAddress(nexthop),
  }));
  return JSON.stringify(canonical.sort((a, b) => keyOf(a).localeCompare(keyOf(b))));
}

/**
 * A route that is no longer wanted stays until those that replace it are there. At its limit of routes the router
 * gets as many as fit, and this rejects.
 */
export async function ensureRoutes(
  observed: ObservedRouter,
  {
    protectedPrefixes,
    support,
    gateways,
  }: {
    readonly protectedPrefixes: readonly string[];
    readonly support: StockSupport;
    readonly gateways: readonly VpnGateway[];
  },
  subnets: Subnets,
): Promise<void> {
  const wanted = planRoutes(protectedPrefixes, otherRoutes(observed, subnets)).flatMap((destination) =>
    isBlocked(support, destination)
      ? { destination, nexthop: NOWHERE }
      : routesToGateways([destination], routesToSharedAddress(gateways)),
  );
  const wantedKeys = new Set(wanted.map(keyOf));
  const missing = (): Route[] => {
    const present = new Set(routesIn(observed).map(keyOf));
    return wanted.filter((route) => !present.has(keyOf(route)));
  };
  const stale = (): Route[] => routesIn(observed).filter((route) => isVpnRoute(route) && !wantedKeys.has(keyOf(route)));
  const awaited = missing().map((route) => rangeOf(route.destination));
  const unneeded = stale().filter((route) => !awaited.some((cidr) => overlaps(cidr, rangeOf(route.destination))));
  try {
    await editRoutes(observed, 'remove', unneeded);
    await addRoutes(observed, missing()).catch(async (error) => {
      const room = stale().length;
      if (!isOverLimit(error) || room === 0) throw error;
      await replaceRoutes(observed, stale(), missing().slice(0, room));
      if (missing().length > 0) throw error;
    });
    await editRoutes(observed, 'remove', stale());
  } catch (error) {
    throw isOverLimit(error) ? Object.assign(error, { type: ROUTES_EXHAUSTED }) : error;
  }
}

/** `add_extraroutes` and `remove_extraroutes` are atomic, so a tenant's concurrent change of routes is not lost. */
export async function editRoutes(
  observed: ObservedRouter,
  edit: 'add' | 'remove',
  routes: readonly Route[],
): Promise<void> {
  if (routes.length > 0)
    observed.router = await observed.neutron.update('router', observed.routerId, { routes }, `${edit}_extraroutes`);
}

/** The protected prefixes that the router does not wholly send to the tunnels. */
export function unroutedIn(observed: ObservedRouter, protectedPrefixes: readonly string[], subnets: Subnets): string[] {
  const { attached, competing } = otherRoutes(observed, subnets);
  const blocked = routesIn(observed).flatMap((route) => (route.nexthop === NOWHERE ? route.destination : []));
  const other = { attached, competing: [...competing, ...blocked] };
  return unroutedPeers(protectedPrefixes, destinationsToTunnels(observed), other);
}

/**
 * Finds the cause for an unrouted peer CIDR, from the copy of the router. There is none while its routes are only
 * waiting to be written.
 */
export async function whyUnrouted(db: Db, router: Row<'routers'>): Promise<(peer: string) => Warning | undefined> {
  const full = (await loadSyncState(db, router.id))?.failure === ROUTES_EXHAUSTED;
  const attached = await attachedSubnets(db, router.id);
  const routes = routesOf(router);
  const ours = routes.filter((route) => isVpnRoute(route)).map((route) => route.destination);
  const tenants = routes.filter((route) => !isVpnRoute(route));
  const other = { attached, competing: tenants.map((route) => route.destination) };
  const unbeaten = unroutedPeers(other.competing, ours, other);
  const support = await loadHostSupport(db, router.id);
  const blocked = routes.filter(({ destination, nexthop }) => nexthop === NOWHERE && isBlocked(support, destination));
  const winners = tenants.filter(({ destination }) => {
    const range = rangeOf(destination);
    return unbeaten.includes(destination) && range.prefix > 0 && (full || isSingleAddress(range));
  });
  return (peer) => {
    const route = winners.find(({ destination }) => contains(rangeOf(peer), rangeOf(destination)));
    if (route) {
      const cure = isSingleAddress(rangeOf(route.destination)) ? '' : ', or ask the operator to allow more routes';
      return {
        code: 'route_conflict',
        message: `The router's route to ${route.destination} via ${route.nexthop} takes traffic for the peer CIDR ${peer} past the tunnel, unencrypted; remove that route${cure}.`,
      };
    }
    const dropped = blocked.find(({ destination }) => contains(rangeOf(peer), rangeOf(destination)));
    if (dropped && unroutedPeers([peer], ours, other).length === 0) {
      return {
        code: 'route_blocked',
        message: `The router drops traffic for ${dropped.destination}, as it belongs to a connection that the stock agent of its host cannot run; change that connection, or ask the operator for a host with Culvert's agent.`,
      };
    }
    if (!full) return undefined;
    return {
      code: 'route_limit',
      message: `Neutron allows the router no more routes, so traffic for the peer CIDR ${peer} can pass the tunnel by, unencrypted; use fewer peer CIDRs or routes, or ask the operator to allow more.`,
    };
  };
}

/** If Neutron refuses the routes together, they are added one by one until it refuses again. */
async function addRoutes(observed: ObservedRouter, routes: readonly Route[]): Promise<void> {
  try {
    await editRoutes(observed, 'add', routes);
  } catch (error) {
    const refused = isOverLimit(error) || (error instanceof Refused && error.status === 400);
    if (!refused || routes.length === 1) throw error;
    for (const route of routes) await editRoutes(observed, 'add', [route]);
  }
}

/**
 * Swaps routes in one request, for a router with no room for both. Neutron refuses it if the router has changed since
 * it was read.
 */
async function replaceRoutes(
  observed: ObservedRouter,
  old: readonly Route[],
  replacements: readonly Route[],
): Promise<void> {
  if (!observed.router) return;
  const routes = [...routesIn(observed).filter((route) => !old.includes(route)), ...replacements];
  observed.router = await observed.neutron.updateUnchanged(observed.router, { routes });
}

function isOverLimit(error: unknown): error is Refused {
  return error instanceof Refused && [ROUTES_EXHAUSTED, 'OverQuota'].includes(error.type);
}

function keyOf({ destination, nexthop }: Route): string {
  return `${canonicalCidr(destination)} ${canonicalAddress(nexthop)}`;
}

function routesIn({ router }: ObservedRouter): Route[] {
  return router?.routes ?? [];
}

function destinationsToTunnels(observed: ObservedRouter): string[] {
  return routesIn(observed).flatMap((route) => (leadsToGateway(route) ? canonicalCidr(route.destination) : []));
}

function otherRoutes(observed: ObservedRouter, subnets: Subnets): OtherRoutes {
  const cidrsOf = (ports: readonly NeutronResource<'port'>[]): string[] => {
    const ids = new Set(ports.flatMap((port) => port.fixed_ips.map((each) => each.subnet_id)));
    return subnets.flatMap(({ id, cidr }) => (ids.has(id) ? cidr : []));
  };
  const external = cidrsOf(observed.ports.filter((port) => port.device_owner === ROUTER_GATEWAY));
  const tenants = routesIn(observed).flatMap((route) => (isVpnRoute(route) ? [] : route.destination));
  return { attached: cidrsOf(observed.ports.filter(isInterface)), competing: [...external, ...tenants] };
}
