/** Reads the route lists in a router's row. */
import { z } from 'zod';
import { type Route, storedRoutes } from '../../model/network.js';
import type { Row } from '../store/tables.js';

type Router = Row<'routers'>;

/** The static routes that the router's owner has set. Beside Neutron, it is the copy of all the router's routes. */
export function routesOf(router: Router): Route[] {
  return storedRoutes.parse(JSON.parse(router.routes));
}

/** The routes that send the protected prefixes to the gateways. There are none under `l3`. */
export function vpnRoutesOf(router: Router): Route[] {
  return storedRoutes.parse(JSON.parse(router.vpn_routes));
}

/** The protected prefixes whose routes are not in effect yet. */
export function unroutedOf(router: Row<'routers'>): string[] {
  return z.array(z.string()).parse(JSON.parse(router.unrouted));
}
