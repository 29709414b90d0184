/** Reads the route lists in a router's row. */
import { z } from 'zod';
import { type Route, storedRoutes } from '../../model/network.js';
import type { Row } from '../store/tables.js';

type Router = Row<'routers'>;

/** The routes that the router's owner gave. */
export function routesOf(router: Router): Route[] {
  return storedRoutes.parse(JSON.parse(router.routes));
}

export function vpnRoutesOf(router: Router): Route[] {
  return storedRoutes.parse(JSON.parse(router.vpn_routes));
}

export function unroutedOf(router: Row<'routers'>): string[] {
  return z.array(z.string()).parse(JSON.parse(router.unrouted));
}
