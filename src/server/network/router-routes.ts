import { versionOf } from '../../model/addresses.js';
import { ApiError } from '../../model/errors.js';
import { type Route, routes as routeList } from '../../model/network.js';
import { isHostOf } from '../../model/subnet-rules.js';
import type { Change } from '../cloud.js';
import { updateRow } from '../store/rows.js';
import type { Row } from '../store/tables.js';
import { allPorts, loadRouterPorts, type RouterPorts } from './router-ports.js';

type Router = Row<'routers'>;

const MAX_ROUTES = 1000;

export function routesOf(router: Router): Route[] {
  return routeList.parse(JSON.parse(router.routes));
}

export async function setRoutes({ db }: Change, router: Router, routes: readonly Route[]): Promise<void> {
  if (routes.length > MAX_ROUTES) throw new ApiError('InvalidRoutes', `A router has at most ${MAX_ROUTES} routes.`);
  const ports = await loadRouterPorts(db, router.id);
  for (const route of routes) {
    const problem = problemWith(route, ports);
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
  const others = routesOf(router).filter(
    (route) => !given.some((each) => each.destination === route.destination && each.nexthop === route.nexthop),
  );
  await setRoutes(change, router, edit === 'add' ? [...others, ...given] : others);
}

/** For after a router has lost an address. */
export function checkRoutesStillReachable(router: Router, ports: RouterPorts): void {
  const route = routesOf(router).find((each) => problemWith(each, ports));
  if (!route) return;
  throw new ApiError(
    'RouterInterfaceInUseByRoute',
    `The route to ${route.destination} via ${route.nexthop} needs this link of router ${router.id}.`,
  );
}

function problemWith({ destination, nexthop }: Route, ports: RouterPorts): string | undefined {
  const addresses = allPorts(ports).flatMap((port) => port.addresses);
  if (versionOf(destination) !== versionOf(nexthop)) return 'mixes IPv4 and IPv6';
  if (addresses.some((each) => each.ip_address === nexthop)) return 'leads to the router itself';
  return addresses.some((each) => isHostOf(each.cidr, nexthop))
    ? undefined
    : "has a next hop on none of the router's subnets";
}
