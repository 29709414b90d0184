/** Reads the route lists in a router's row. */
import { z } from 'zod';
import { contains, rangeOf } from '../../model/addresses.js';
import { type Route, storedRoutes } from '../../model/network.js';
import type { Row } from '../store/tables.js';
import type { RouterPorts } from './router-ports.js';

type Router = Row<'routers'>;

/** The static routes that the router's owner has set. Beside Neutron, it is the copy of all the router's routes. */
export function routesOf(router: Router): Route[] {
  return storedRoutes.parse(JSON.parse(router.routes));
}

/** What the router reaches by its interfaces: their subnets, and its routes by a next hop on one. */
export function insideCidrsOf(router: Router, { interfaces }: RouterPorts): string[] {
  const subnets = interfaces
    .filter(({ network_id }) => network_id !== router.transit_network_id)
    .flatMap(({ addresses }) => addresses.map(({ cidr }) => cidr));
  const isInside = ({ nexthop }: Route): boolean => subnets.some((cidr) => contains(rangeOf(cidr), rangeOf(nexthop)));
  return [...subnets, ...routesOf(router).flatMap((route) => (isInside(route) ? route.destination : []))];
}

/** The routes that send the protected prefixes to the gateways. There are none under `l3`. */
export function vpnRoutesOf(router: Router): Route[] {
  return storedRoutes.parse(JSON.parse(router.vpn_routes));
}

/** The protected prefixes whose routes are not in effect yet. */
export function unroutedOf(router: Row<'routers'>): string[] {
  return z.array(z.string()).parse(JSON.parse(router.unrouted));
}
