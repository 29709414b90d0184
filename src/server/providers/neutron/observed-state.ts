/** Reads what Neutron has for one router. */
import { VPN_GATEWAY } from '../../../model/network.js';
import { matchPorts, transitNetworkName } from '../topology.js';
import type { Neutron, NeutronResource } from './client.js';
import type { Owner } from './ownership.js';
import { isServiceOwned } from './ownership.js';

type Port = NeutronResource<'port'>;
type Network = NeutronResource<'network'>;

/** One router as Neutron has it. The functions that change Neutron keep it up to date with what they do. */
export interface ObservedRouter {
  readonly neutron: Neutron;
  readonly owner: Owner;
  readonly routerId: string;
  /** The ids that the database records as in use. They are preferred to any duplicates. */
  readonly idsInUse: readonly string[];
  /** Undefined if it has been deleted. */
  router: NeutronResource<'router'> | undefined;
  /** The ports that have the router's id as their `device_id`. */
  ports: Port[];
  /** By gateway index. */
  readonly externalPorts: Map<number, Port>;
  /** By gateway index. It is empty until the transit network has been looked at. */
  readonly transitPorts: Map<number, Port>;
  transitNetwork: Network | undefined;
  /** What the topology does not want, such as a duplicate from a request that timed out and took effect later. */
  readonly unwanted: Resources;
}

export interface Resources {
  readonly ports: readonly Port[];
  readonly networks: readonly Network[];
}

export async function observeRouter(
  neutron: Neutron,
  owner: Owner,
  routerId: string,
  gatewayIndexes: readonly number[],
  idsInUse: readonly string[],
): Promise<ObservedRouter> {
  const router = await neutron.find('router', routerId);
  const ports = await neutron.list('port', { device_id: routerId });
  const networks = await neutron.list('network', { name: transitNetworkName(routerId) });
  const candidates = <T extends Port | Network>(resources: T[]): T[] =>
    byPreference(
      resources.filter((resource) => isServiceOwned(owner, resource)),
      idsInUse,
    );
  const external = matchPorts(
    routerId,
    gatewayIndexes,
    candidates(ports.filter((port) => port.device_owner === VPN_GATEWAY)),
  );
  const [transitNetwork, ...duplicates] = candidates(networks);
  return {
    neutron,
    owner,
    routerId,
    idsInUse,
    router,
    ports,
    externalPorts: external.byGateway,
    transitPorts: new Map(),
    transitNetwork,
    unwanted: { ports: external.unwanted, networks: duplicates },
  };
}

/** Those in use come first, and then the oldest. */
export function byPreference<T extends Port | Network>(resources: readonly T[], idsInUse: readonly string[]): T[] {
  const rank = ({ id, created_at }: T): string => `${idsInUse.includes(id) ? 0 : 1} ${created_at} ${id}`;
  return resources.toSorted((a, b) => rank(a).localeCompare(rank(b)));
}
