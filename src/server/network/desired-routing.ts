import type { DesiredPort, DesiredRouting } from '../../contract/desired.js';
import { rangeOf, versionOf } from '../../model/addresses.js';
import { getRow } from '../collection.js';
import { NETWORKS } from '../sources.js';
import type { Db, Row } from '../store/tables.js';
import { type AddressedPort, allPorts, type RouterPorts } from './router-ports.js';
import { routesOf } from './router-routes.js';

/** The links, addresses and routes that a router should have. */
export async function desiredRouting(db: Db, router: Row<'routers'>, ports: RouterPorts): Promise<DesiredRouting> {
  const enabled: DesiredPort[] = [];
  for (const port of allPorts(ports)) {
    const network = await getRow(db, NETWORKS, port.network_id);
    if (!router.admin_state_up || !port.admin_state_up || !network.admin_state_up) continue;
    const isGateway = port === ports.gateway;
    enabled.push({
      id: port.id,
      role: isGateway ? 'gateway' : 'interface',
      network_id: network.id,
      physical_network: network.provider_physical_network,
      mac_address: port.mac_address,
      mtu: network.mtu,
      addresses: port.addresses.map(({ ip_address, cidr }) => `${ip_address}/${rangeOf(cidr).prefix}`),
      default_gateways: isGateway ? defaultGateways(port) : [],
    });
  }
  return { ports: enabled, enable_snat: router.enable_snat === 1, routes: routesOf(router) };
}

/** At most one for each family. */
function defaultGateways(port: AddressedPort): string[] {
  const hops = port.addresses.flatMap(({ gateway_ip, ip_address }) =>
    gateway_ip && gateway_ip !== ip_address ? gateway_ip : [],
  );
  return [4, 6].flatMap((version) => hops.find((hop) => versionOf(hop) === version) ?? []);
}
