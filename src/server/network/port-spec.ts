import type { PortSpec } from '../../contract/routing-spec.js';
import { rangeOf, versionOf } from '../../model/addresses.js';
import type { AddressedPort } from '../queries/router-ports.js';
import { getRow } from '../resources/collection.js';
import { NETWORKS } from '../resources/sources.js';
import type { Db, Row } from '../store/tables.js';

/** The link that a router's port should be; undefined if it, its network or the router is disabled. */
export async function portSpec(
  db: Db,
  router: Row<'routers'>,
  port: AddressedPort,
  role: PortSpec['role'],
): Promise<PortSpec | undefined> {
  const network = await getRow(db, NETWORKS, port.network_id);
  if (!router.admin_state_up || !port.admin_state_up || !network.admin_state_up) return undefined;
  return {
    id: port.id,
    role,
    network_id: network.id,
    ...segmentSpec(network),
    mac_address: port.mac_address,
    mtu: network.mtu,
    addresses: withPrefixes(port),
    default_gateways: role === 'gateway' ? defaultGateways(port) : [],
  };
}

function segmentSpec(network: Row<'networks'>): Pick<PortSpec, 'physical_network' | 'vlan'> {
  const { provider_network_type: type, provider_physical_network: physical_network } = network;
  return type === 'vlan' && physical_network !== null
    ? { physical_network: null, vlan: { physical_network, id: network.provider_segmentation_id } }
    : { physical_network };
}

export function withPrefixes(port: AddressedPort): string[] {
  return port.addresses.map(({ ip_address, cidr }) => `${ip_address}/${rangeOf(cidr).prefix}`);
}

/** At most one for each family. */
export function defaultGateways(port: AddressedPort): string[] {
  const hops = port.addresses.flatMap(({ gateway_ip, ip_address }) =>
    gateway_ip && gateway_ip !== ip_address ? gateway_ip : [],
  );
  return [4, 6].flatMap((version) => hops.find((hop) => versionOf(hop) === version) ?? []);
}
