/**
 * Makes and removes, in Neutron, what `providers/ovn/gear.ts` draws. Every step first looks at what is there, and a
 * thing is known by its name and project, so this can be cut off at any request and run again.
 */
import { Refused } from '../../../client/http.js';
import { contains, hostCidr, type IpVersion, rangeOf, versionOf } from '../../../model/addresses.js';
import { type Route, VPN_GATEWAY, VPN_NAMESPACE } from '../../../model/network.js';
import { TRANSIT } from '../ovn/gateway-ports.js';
import { type Neutron, type Seen, unlessGone } from './client.js';
import { isInterface } from './copies.js';
import { GATEWAY_PORT, isHidden, type Maker, TRANSIT_NETWORK, TRANSIT_PORT, transitSubnetName } from './ownership.js';
import { editRoutes } from './routes.js';

type Port = Seen<'port'>;

/** One router as Neutron has it. The functions here keep it up to date with what they do. */
export interface Site {
  readonly neutron: Neutron;
  readonly maker: Maker;
  readonly routerId: string;
  /** Undefined if it has been deleted. */
  router: Seen<'router'> | undefined;
  /** Those with the router's id. */
  ports: Port[];
  /** Of these two there should be one each. The one to keep is first. */
  gateways: Port[];
  networks: Seen<'network'>[];
  tunnelEnd?: Port;
}

/** `inUse` are the ids that win over others of the same name. After those, the oldest does. */
export async function survey(
  neutron: Neutron,
  maker: Maker,
  routerId: string,
  inUse: readonly (string | null | undefined)[],
): Promise<Site> {
  const router = await neutron.find('router', routerId);
  const ports = await neutron.list('port', { device_id: routerId });
  const networks = await neutron.list('network', { name: TRANSIT_NETWORK + routerId });
  const rank = (thing: Port | Seen<'network'>): string =>
    `${inUse.includes(thing.id) ? 0 : 1} ${thing.created_at} ${thing.id}`;
  const hidden = <T extends Port | Seen<'network'>>(things: T[]): T[] =>
    things.filter((thing) => isHidden(maker, thing)).sort((a, b) => rank(a).localeCompare(rank(b)));
  const gateways = hidden(ports.filter((port) => port.device_owner === VPN_GATEWAY));
  return { neutron, maker, routerId, router, ports, gateways, networks: hidden(networks) };
}

export async function dismantle(
  site: Site,
  gateways: readonly Port[],
  networks: readonly Seen<'network'>[],
): Promise<void> {
  const { neutron } = site;
  for (const port of gateways) await neutron.remove('port', port.id);
  for (const network of networks) {
    for (const port of await neutron.list('port', { network_id: network.id })) {
      if (port.device_owner === VPN_NAMESPACE) await neutron.remove('port', port.id);
      // Other ports, such as the one for metadata, go with the network.
      if (!isInterface(port)) continue;
      if (port.device_id === site.routerId)
        await editRoutes(site, 'remove', site.router?.routes.filter(isByTransit) ?? []);
      const path = `routers/${port.device_id}/remove_router_interface`;
      // A request that failed midway may have left a port that its router does not know.
      if (await unlessGone(neutron.request('PUT', path, { port_id: port.id }))) continue;
      await unlessGone(neutron.update('port', port.id, { device_owner: '', device_id: '' }));
      await neutron.remove('port', port.id);
    }
    await neutron.remove('network', network.id);
    site.ports = site.ports.filter((port) => port.network_id !== network.id);
  }
  site.gateways = site.gateways.filter((port) => !gateways.includes(port));
  site.networks = site.networks.filter((network) => !networks.includes(network));
}

/** `former` are the addresses that peers know, for a port that has been deleted. */
export async function ensureGateway(site: Site, host: string, former: readonly string[]): Promise<void> {
  const { neutron, routerId, maker } = site;
  const [present] = site.gateways;
  const network_id = site.router?.external_gateway_info?.network_id;
  if (present) site.gateways = [await bind(neutron, present, host, {})];
  if (present || !network_id) return;
  const port = {
    network_id,
    name: GATEWAY_PORT + routerId,
    description: maker.mark,
    device_id: routerId,
    device_owner: VPN_GATEWAY,
    'binding:host_id': host,
  };
  const asBefore = { fixed_ips: former.map((ip_address) => ({ ip_address })) };
  const made = await neutron.create('port', former.length > 0 ? { ...port, ...asBefore } : port).catch((error) => {
    const taken =
      error instanceof Refused && /^(IpAddressAlreadyAllocated|IpAddressInUse|InvalidIpFor)/.test(error.type);
    if (!taken || former.length === 0) throw error;
    return neutron.create('port', port);
  });
  site.gateways = [made];
}

export async function ensureTransit(site: Site, router: Seen<'router'>, host: string, ipv6: boolean): Promise<void> {
  const { neutron, routerId, maker } = site;
  const [present] = site.networks;
  const network =
    present ?? (await neutron.create('network', { name: TRANSIT_NETWORK + routerId, description: maker.mark }));
  site.networks = [network];
  const network_id = network.id;
  const subnets = present ? await neutron.list('subnet', { network_id }) : [];
  const ports = present ? await neutron.list('port', { network_id, device_owner: VPN_NAMESPACE }) : [];

  const fixed_ips: Port['fixed_ips'] = [];
  for (const version of [4, 6] as const) {
    let subnet = subnets.find(({ cidr }) => cidr === TRANSIT[version].cidr);
    if (!subnet && version === 6 && !ipv6) continue;
    subnet ??= await neutron.create('subnet', { network_id, ...transitSubnet(router, version) });
    const subnet_id = subnet.id;
    fixed_ips.push({ subnet_id, ip_address: TRANSIT[version].tunnels });
    if (site.ports.some((port) => isInterface(port) && port.fixed_ips.some((each) => each.subnet_id === subnet_id)))
      continue;
    await neutron.request('PUT', `routers/${routerId}/add_router_interface`, { subnet_id });
    site.ports = await neutron.list('port', { device_id: routerId });
  }

  // Neutron treats a port with the router's id on one of its networks as the router's own.
  const device_id = fixed_ips[0]?.subnet_id;
  const [port] = ports;
  if (port) {
    const whole = fixed_ips.every(({ ip_address }) => port.fixed_ips.some((each) => each.ip_address === ip_address));
    site.tunnelEnd = await bind(neutron, port, host, whole ? {} : { fixed_ips, device_id });
    return;
  }
  site.tunnelEnd = await neutron.create('port', {
    ...{ network_id, fixed_ips, device_id },
    name: TRANSIT_PORT + routerId,
    description: maker.mark,
    device_owner: VPN_NAMESPACE,
    'binding:host_id': host,
  });
}

/** It is the tenant's, or Neutron would refuse the tenant's own updates of the router's routes. */
function transitSubnet({ id, project_id }: Seen<'router'>, ip_version: IpVersion): object {
  const { cidr, router: gateway_ip } = TRANSIT[ip_version];
  return { name: transitSubnetName(id, ip_version), project_id, cidr, ip_version, gateway_ip, enable_dhcp: false };
}

/** Without a host, a port stays where it is. */
async function bind(neutron: Neutron, port: Port, host: string, changes: object): Promise<Port> {
  const all = { ...changes, ...(host && port['binding:host_id'] !== host && { 'binding:host_id': host }) };
  return Object.keys(all).length > 0 ? neutron.update('port', port.id, all) : port;
}

function isByTransit({ nexthop }: Route): boolean {
  return contains(rangeOf(TRANSIT[versionOf(nexthop)].cidr), rangeOf(hostCidr(nexthop)));
}
