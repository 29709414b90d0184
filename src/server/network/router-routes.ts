import { versionOf } from '../../model/addresses.js';
import { ApiError } from '../../model/errors.js';
import type { Route } from '../../model/network.js';
import { isHostOf } from '../../model/subnet-rules.js';
import type { Change } from '../core/context.js';
import { allPorts, loadRouterPorts, type RouterPorts } from '../queries/router-ports.js';
import { routesOf, vpnRoutesOf } from '../queries/router-routes.js';
import { updateRow } from '../store/rows.js';
import type { Row } from '../store/tables.js';

type Router = Row<'routers'>;

const MAX_ROUTES = 1000;

export function shownRoutesOf(router: Router): Route[] {
  return [...routesOf(router), ...vpnRoutesOf(router)];
}

export function routesInUse(destinations: readonly string[]): ApiError {
  const named = destinations.slice(0, 10).join(', ');
  return new ApiError('RouteInUseByVPN', `The routes to ${named} carry VPN connections, and go with them.`);
}

/** `shown` is the list as the API shows it, so it must still hold the routes of the VPN. */
export async function setRoutes({ db }: Change, router: Router, shown: readonly Route[]): Promise<void> {
  const missing = without(vpnRoutesOf(router), shown).map((route) => route.destination);
  if (missing.length > 0) throw routesInUse(missing);
  const routes = without(shown, vpnRoutesOf(router));
  if (routes.length > MAX_ROUTES) throw new ApiError('InvalidRoutes', `A router has at most ${MAX_ROUTES} routes.`);
  const ports = await loadRouterPorts(db, router.id);
  for (const route of routes) {
    const problem = problemWith(route, router, ports);
    if (problem)
      throw new ApiError('InvalidRoutes', `The route to ${route.destination} via ${route.nexthop} ${problem}.`);
  }
  await updateRow(db, 'routers', router.id, { routes: JSON.stringify(routes) });
}

/** Adding a route that is there, or removing one that is not, succeeds. */
export async function editRoutes(
  change: Change,
  router: Router,
  edit: 'add' | 'remove',
  given: Route[],
): Promise<void> {
  await change.touchRouter(router.id);
  const others = without(shownRoutesOf(router), given);
  await setRoutes(change, router, edit === 'add' ? [...others, ...given] : others);
}

/** Call this after a router has lost an address. */
export function checkRoutesStillReachable(router: Router, ports: RouterPorts): void {
  const route = routesOf(router).find((each) => problemWith(each, router, ports));
  if (!route) return;
  throw new ApiError(
    'RouterInterfaceInUseByRoute',
    `The route to ${route.destination} via ${route.nexthop} needs this link of router ${router.id}.`,
  );
}

function without(routes: readonly Route[], unwanted: readonly Route[]): Route[] {
  const keyOf = ({ destination, nexthop }: Route): string => `${destination} ${nexthop}`;
  const keys = new Set(unwanted.map(keyOf));
  return routes.filter((route) => !keys.has(keyOf(route)));
}

function problemWith({ destination, nexthop }: Route, router: Router, ports: RouterPorts): string | undefined {
  const addresses = allPorts(ports)
    .filter((port) => port.network_id !== router.transit_network_id)
    .flatMap((port) => port.addresses);
  if (versionOf(destination) !== versionOf(nexthop)) return 'mixes IPv4 and IPv6';
  if (addresses.some((each) => each.ip_address === nexthop)) return 'leads to the router itself';
  return addresses.some((each) => isHostOf(each.cidr, nexthop))
    ? undefined
    : "has a next hop on none of the router's subnets";
}
