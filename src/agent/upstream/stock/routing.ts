/** Builds a gateway's routing spec from what a stock server's calls return. */
import { type Bus, call } from '../../../bus/bus.js';
import { SERVER_TOPIC } from '../../../contract/methods.js';
import type { PortSpec, RoutingSpec } from '../../../contract/routing-spec.js';
import { type StockPort, subnetInfo, transitDetails } from '../../../contract/stock.js';
import { rangeOf, versionOf } from '../../../model/addresses.js';

/** The server sends neither of these. They are the values that a stock agent uses. */
const TRANSIT_PREFIX = 28;
const DEFAULT_MTU = 1500;

export const FOREIGN_ROUTING: RoutingSpec = { ports: [], enable_snat: false, routes: [], ha: null, foreign: true };

export interface Gateway {
  readonly ports: PortSpec[];
  /** The router's address on the transit network. */
  readonly nexthop: string;
}

export async function fetchGateway(bus: Bus, router_id: string): Promise<Gateway> {
  const details = await call(bus, SERVER_TOPIC, transitDetails, { router_id });
  const { gw_port: outside, transit_port: inside, external_network: network } = details;
  const subnets = await Promise.all(
    outside.fixed_ips.map(async ({ ip_address, subnet_id }) => {
      const subnet = await call(bus, SERVER_TOPIC, subnetInfo, { subnet_id });
      if (!subnet) throw new Error(`the server does not know the gateway's subnet ${subnet_id}`);
      return { address: `${ip_address}/${rangeOf(subnet.cidr).prefix}`, gateway: subnet.gateway_ip };
    }),
  );
  const common = ({ id, network_id, mac_address }: StockPort) => ({
    id,
    network_id,
    mac_address,
    physical_network: null,
  });
  const ports: PortSpec[] = [
    {
      ...common(outside),
      role: 'gateway',
      mtu: network.mtu || DEFAULT_MTU,
      addresses: subnets.map(({ address }) => address),
      default_gateways: subnets.flatMap(({ gateway }) => gateway ?? []),
    },
    {
      ...common(inside),
      role: 'interface',
      mtu: DEFAULT_MTU,
      addresses: inside.fixed_ips.map(({ ip_address }) => `${ip_address}/${TRANSIT_PREFIX}`),
      default_gateways: [],
    },
  ];
  return { ports, nexthop: details.transit_gateway_ip };
}

/** A stock transit network has one family, so subnets of the other cannot be reached. */
export function gatewayRouting({ ports, nexthop }: Gateway, localCidrs: readonly string[]): RoutingSpec {
  const reachable = [...new Set(localCidrs)].filter((cidr) => versionOf(cidr) === versionOf(nexthop));
  const routes = reachable.sort().map((destination) => ({ destination, nexthop }));
  return { ports, enable_snat: false, routes, ha: null };
}
