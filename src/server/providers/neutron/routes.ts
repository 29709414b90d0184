/** Keeps a router's extra routes in Neutron as `route-plan.ts` wants them, and says why where that fails. */
import { Refused } from '../../../client/http.js';
import { canonicalAddress, canonicalCidr, contains, overlaps, rangeOf, versionOf } from '../../../model/addresses.js';
import type { Warning } from '../../../model/diagnostics.js';
import { ROUTER_GATEWAY, type Route } from '../../../model/network.js';
import { routesOf } from '../../queries/router-routes.js';
import type { Db, Row } from '../../store/tables.js';
import { TRANSIT } from '../ovn/gateway-ports.js';
import type { Seen } from './client.js';
import { attachedSubnets, isInterface } from './copies.js';
import type { Site } from './provision.js';
import { isSingleAddress, type OtherRoutes, planRoutes, unroutedPeers } from './route-plan.js';
import { trackingOf } from './sync-state.js';

/** Up to 2026.1 Neutron answers 400 with this type. Later ones answer 409 `OverQuota`, as for any other quota. */
const ROUTES_EXHAUSTED = 'RoutesExhausted';

type Subnets = readonly Seen<'subnet'>[];

export function isToTunnels({ nexthop }: Route): boolean {
  return canonicalAddress(nexthop) === TRANSIT[versionOf(nexthop)].tunnels;
}

/** In one spelling and order, so that two readings can be compared. */
export function routesAsText(routes: readonly Route[]): string {
  const keyOf = ({ destination, nexthop }: Route): string => `${destination} ${nexthop}`;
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
export async function ensureRoutes(site: Site, peers: readonly string[], subnets: Subnets): Promise<void> {
  const wanted = planRoutes(peers, otherRoutes(site, subnets));
  const missing = (): Route[] => {
    const present = new Set(destinationsToTunnels(site));
    return wanted
      .filter((cidr) => !present.has(cidr))
      .map((destination) => ({ destination, nexthop: TRANSIT[versionOf(destination)].tunnels }));
  };
  const stale = (): Route[] =>
    routesIn(site).filter((route) => isToTunnels(route) && !wanted.includes(canonicalCidr(route.destination)));
  const awaited = missing().map((route) => rangeOf(route.destination));
  const unneeded = stale().filter((route) => !awaited.some((cidr) => overlaps(cidr, rangeOf(route.destination))));
  try {
    await editRoutes(site, 'remove', unneeded);
    await addRoutes(site, missing()).catch(async (error) => {
      const room = stale().length;
      if (!isOverLimit(error) || room === 0) throw error;
      await replaceRoutes(site, stale(), missing().slice(0, room));
      if (missing().length > 0) throw error;
    });
    await editRoutes(site, 'remove', stale());
  } catch (error) {
    throw isOverLimit(error) ? Object.assign(error, { type: ROUTES_EXHAUSTED }) : error;
  }
}

/** These two calls leave the tenant's routes alone, whatever the tenant does meanwhile. */
export async function editRoutes(site: Site, edit: 'add' | 'remove', routes: readonly Route[]): Promise<void> {
  if (routes.length > 0)
    site.router = await site.neutron.update('router', site.routerId, { routes }, `${edit}_extraroutes`);
}

/** Those of `peers` that the router does not wholly send to the tunnels. */
export function unroutedIn(site: Site, peers: readonly string[], subnets: Subnets): string[] {
  return unroutedPeers(peers, destinationsToTunnels(site), otherRoutes(site, subnets));
}

/** Gives the cause for an unrouted peer CIDR, from the copy of the router. It has none while routes are on their way. */
export async function whyUnrouted(db: Db, router: Row<'routers'>): Promise<(peer: string) => Warning | undefined> {
  const full = (await trackingOf(db, router.id))?.failure === ROUTES_EXHAUSTED;
  const attached = await attachedSubnets(db, router.id);
  const routes = routesOf(router);
  const toTunnels = routes.filter(isToTunnels).map((route) => route.destination);
  const tenants = routes.filter((route) => !isToTunnels(route));
  const other = { attached, competing: tenants.map((route) => route.destination) };
  const unbeaten = unroutedPeers(other.competing, toTunnels, other);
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
    if (!full) return undefined;
    return {
      code: 'route_limit',
      message: `Neutron allows the router no more routes, so traffic for the peer CIDR ${peer} can pass the tunnel by, unencrypted; use fewer peer CIDRs or routes, or ask the operator to allow more.`,
    };
  };
}

/** If Neutron refuses the lot, it gets them one by one until it refuses again. */
async function addRoutes(site: Site, routes: readonly Route[]): Promise<void> {
  try {
    await editRoutes(site, 'add', routes);
  } catch (error) {
    const refused = isOverLimit(error) || (error instanceof Refused && error.status === 400);
    if (!refused || routes.length === 1) throw error;
    for (const route of routes) await editRoutes(site, 'add', [route]);
  }
}

/** In one step, for a router with no room for both. Neutron refuses it if the tenant has changed the router since. */
async function replaceRoutes(site: Site, old: readonly Route[], replacements: readonly Route[]): Promise<void> {
  if (!site.router) return;
  const routes = [...routesIn(site).filter((route) => !old.includes(route)), ...replacements];
  site.router = await site.neutron.updateUnchanged(site.router, { routes });
}

function isOverLimit(error: unknown): error is Refused {
  return error instanceof Refused && [ROUTES_EXHAUSTED, 'OverQuota'].includes(error.type);
}

function routesIn({ router }: Site): Route[] {
  return router?.routes ?? [];
}

function destinationsToTunnels(site: Site): string[] {
  return routesIn(site).flatMap((route) => (isToTunnels(route) ? canonicalCidr(route.destination) : []));
}

function otherRoutes(site: Site, subnets: Subnets): OtherRoutes {
  const cidrsOf = (ports: readonly Seen<'port'>[]): string[] => {
    const ids = new Set(ports.flatMap((port) => port.fixed_ips.map((each) => each.subnet_id)));
    return subnets.flatMap(({ id, cidr }) => (ids.has(id) ? cidr : []));
  };
  const external = cidrsOf(site.ports.filter((port) => port.device_owner === ROUTER_GATEWAY));
  const tenants = routesIn(site).flatMap((route) => (isToTunnels(route) ? [] : route.destination));
  return { attached: cidrsOf(site.ports.filter(isInterface)), competing: [...external, ...tenants] };
}
