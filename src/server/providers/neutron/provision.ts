/**
 * Creates and removes the topology of `providers/topology.ts` through Neutron's API.
 *
 * Neutron has no transactions, and a request that times out may still take effect. So every step first looks at what
 * exists, and a resource is recognised by its name or device owner and by its project. The work can be cut off at any
 * request and run again.
 */
import { Refused } from '../../../client/http.js';
import { versionOf } from '../../../model/addresses.js';
import { type AddressRequest, ROUTER_GATEWAY, VPN_NAMESPACE } from '../../../model/network.js';
import type { VpnGateway } from '../../queries/gateways.js';
import { FIRST_GATEWAY, hostOf } from '../../queries/gateways.js';
import { addressesOfGateway } from '../../queries/services.js';
import type { TransitPort } from '../topology.js';
import {
  externalPort,
  isOnTransitNetwork,
  matchPorts,
  transitNetworkName,
  transitPort,
  transitSubnets,
} from '../topology.js';
import type { NeutronResource } from './client.js';
import { type Neutron, unlessNotFound } from './client.js';
import { isInterface } from './copies.js';
import type { DesiredState } from './desired-state.js';
import type { ObservedRouter, Resources } from './observed-state.js';
import { byPreference } from './observed-state.js';
import type { Ownable } from './ownership.js';
import { editRoutes } from './routes.js';

type Port = NeutronResource<'port'>;

/** Runs one step for a gateway. For the second gateway, it records a refusal by Neutron rather than throwing it. */
type Attempt = (gateway: VpnGateway, step: () => Promise<void>) => Promise<void>;

/**
 * Removes the ports that the topology does not want, and creates or corrects those that it does. If Neutron refuses a
 * port of the second gateway, the rest is done all the same, and the refusal is returned.
 */
export async function provision(observed: ObservedRouter, desired: DesiredState): Promise<Refused | undefined> {
  let refusal: Refused | undefined;
  const attempt: Attempt = async ({ index }, step) => {
    if (index === FIRST_GATEWAY) return step();
    refusal = (await refusalOf(step())) ?? refusal;
  };
  await removeResources(observed, observed.unwanted);
  for (const gateway of desired.gateways) {
    const known = desired.services.flatMap((service) => Object.values(addressesOfGateway(service, gateway.index)));
    const former = [...new Set(known.flatMap((address) => address ?? []))];
    const requested = gateway.index === FIRST_GATEWAY ? desired.requestedAddresses : [];
    await attempt(gateway, () =>
      ensureExternalPort(observed, gateway, desired.bindingHostOf(hostOf(gateway)), former, requested),
    );
  }
  const gateways = desired.gateways.filter(({ index }) => observed.externalPorts.has(index));
  if (observed.router && gateways.length > 0)
    await ensureTransitNetwork(observed, observed.router, { ...desired, gateways }, attempt);
  return refusal;
}

/** What Neutron refuses, such as one route too many, must not keep the rest from being used. */
export async function refusalOf(work: Promise<unknown>): Promise<Refused | undefined> {
  try {
    await work;
    return undefined;
  } catch (error) {
    if (error instanceof Refused && error.status < 500) return error;
    throw error;
  }
}

/** Removes all that `mayRemove` allows, for a router that has lost its last service or has been deleted. */
export function deprovision(observed: ObservedRouter, mayRemove: (resource: Ownable) => boolean): Promise<void> {
  const { externalPorts, transitNetwork, unwanted } = observed;
  return removeResources(observed, {
    ports: [...externalPorts.values(), ...unwanted.ports].filter(mayRemove),
    networks: [transitNetwork ?? [], unwanted.networks].flat().filter(mayRemove),
  });
}

async function removeResources(observed: ObservedRouter, { ports, networks }: Resources): Promise<void> {
  const { neutron } = observed;
  for (const port of ports) await neutron.remove('port', port.id);
  for (const network of networks) {
    for (const port of await neutron.list('port', { network_id: network.id })) {
      if (port.device_owner === VPN_NAMESPACE) await neutron.remove('port', port.id);
      // Neutron deletes the other ports, such as the one for metadata, with the network.
      if (isInterface(port)) await removeRouterInterface(observed, port);
    }
    await neutron.remove('network', network.id);
    observed.ports = observed.ports.filter((port) => port.network_id !== network.id);
  }
}

async function removeRouterInterface(observed: ObservedRouter, port: Port): Promise<void> {
  const { neutron } = observed;
  if (port.device_id === observed.routerId) {
    const routes = observed.router?.routes.filter(({ nexthop }) => isOnTransitNetwork(nexthop)) ?? [];
    await editRoutes(observed, 'remove', routes);
  }
  const path = `routers/${port.device_id}/remove_router_interface`;
  if (await unlessNotFound(neutron.request('PUT', path, { port_id: port.id }))) return;
  // A request that failed midway has left a port that its router does not know.
  await unlessNotFound(neutron.update('port', port.id, { device_owner: '', device_id: '' }));
  await neutron.remove('port', port.id);
}

/**
 * `former` are the addresses that the peers know. A port that has been deleted gets them again if they are free.
 * A gateway's first port gets the `requested` ones, or is not made.
 */
async function ensureExternalPort(
  observed: ObservedRouter,
  gateway: VpnGateway,
  host: string,
  former: readonly string[],
  requested: readonly string[],
): Promise<void> {
  const { neutron, routerId, owner, externalPorts } = observed;
  const present = externalPorts.get(gateway.index);
  if (present) {
    externalPorts.set(gateway.index, await updatePort(neutron, present, host, {}));
    return;
  }
  const network_id = observed.router?.external_gateway_info?.network_id;
  // As in stock VPNaaS, a router whose gateways have never had a host gets nothing.
  if (!network_id || (!host && former.length === 0 && externalPorts.size === 0)) return;
  const port = {
    ...externalPort(routerId, gateway.index),
    network_id,
    description: owner.mark,
    'binding:host_id': host,
  };
  const fixed_ips = former.length > 0 ? former.map((ip_address) => ({ ip_address })) : fixedIpsFor(observed, requested);
  const created = await neutron.create('port', fixed_ips.length > 0 ? { ...port, fixed_ips } : port).catch((error) => {
    const taken =
      error instanceof Refused && /^(IpAddressAlreadyAllocated|IpAddressInUse|InvalidIpFor)/.test(error.type);
    if (!taken || former.length === 0) throw error;
    return neutron.create('port', port);
  });
  externalPorts.set(gateway.index, created);
}

/**
 * Given any `fixed_ips`, Neutron allocates no other address. So a family without a requested address is asked for by
 * subnet: the one that the router's external gateway is in.
 */
function fixedIpsFor({ ports }: ObservedRouter, requested: readonly string[]): AddressRequest[] {
  if (requested.length === 0) return [];
  const routers = ports.find((port) => port.device_owner === ROUTER_GATEWAY)?.fixed_ips ?? [];
  return [4, 6].flatMap((version): AddressRequest[] => {
    const ip_address = requested.find((each) => versionOf(each) === version);
    const subnet_id = routers.find((each) => versionOf(each.ip_address) === version)?.subnet_id;
    return ip_address ? [{ ip_address }] : subnet_id ? [{ subnet_id }] : [];
  });
}

async function ensureTransitNetwork(
  observed: ObservedRouter,
  router: NeutronResource<'router'>,
  { gateways, protectedPrefixes, bindingHostOf }: DesiredState,
  attempt: Attempt,
): Promise<void> {
  const { neutron, routerId, owner } = observed;
  const existed = observed.transitNetwork !== undefined;
  observed.transitNetwork ??= await neutron.create('network', {
    name: transitNetworkName(routerId),
    description: owner.mark,
  });
  const network_id = observed.transitNetwork.id;
  const existing = existed ? await neutron.list('subnet', { network_id }) : [];
  const ports = existed ? await neutron.list('port', { network_id, device_owner: VPN_NAMESPACE }) : [];

  const subnets: { subnet_id: string; cidr: string }[] = [];
  for (const wanted of transitSubnets(routerId, protectedPrefixes, existing)) {
    // The subnet is the tenant's, or Neutron would refuse the tenant's own updates of the router's routes.
    const { id: subnet_id } =
      existing.find(({ cidr }) => cidr === wanted.cidr) ??
      (await neutron.create('subnet', { ...wanted, network_id, project_id: router.project_id, enable_dhcp: false }));
    subnets.push({ subnet_id, cidr: wanted.cidr });
    await ensureRouterInterface(observed, subnet_id);
  }

  const indexes = gateways.map(({ index }) => index);
  const { byGateway, unwanted } = matchPorts(routerId, indexes, byPreference(ports, observed.idsInUse));
  await removeResources(observed, { ports: unwanted, networks: [] });
  for (const gateway of gateways) {
    const wanted = transitPort(routerId, gateway.index, subnets);
    const [present, host] = [byGateway.get(gateway.index), bindingHostOf(hostOf(gateway))];
    await attempt(gateway, async () => {
      const port = present
        ? await updatePort(neutron, present, host, addressChanges(present, wanted))
        : await neutron.create('port', { ...wanted, network_id, description: owner.mark, 'binding:host_id': host });
      observed.transitPorts.set(gateway.index, port);
    });
  }
}

async function ensureRouterInterface(observed: ObservedRouter, subnet_id: string): Promise<void> {
  const { neutron, routerId, ports } = observed;
  if (ports.some((port) => isInterface(port) && port.fixed_ips.some((each) => each.subnet_id === subnet_id))) return;
  await neutron.request('PUT', `routers/${routerId}/add_router_interface`, { subnet_id });
  observed.ports = await neutron.list('port', { device_id: routerId });
}

function addressChanges(port: Port, { fixed_ips, device_id }: TransitPort): object {
  const complete = fixed_ips.every(({ ip_address }) => port.fixed_ips.some((each) => each.ip_address === ip_address));
  return complete ? {} : { fixed_ips, device_id };
}

/** Applies `changes` and binds the port to `host`. Without a host, the port stays bound where it is. */
async function updatePort(neutron: Neutron, port: Port, host: string, changes: object): Promise<Port> {
  const all = { ...changes, ...(host && port['binding:host_id'] !== host && { 'binding:host_id': host }) };
  return Object.keys(all).length > 0 ? neutron.update('port', port.id, all) : port;
}
