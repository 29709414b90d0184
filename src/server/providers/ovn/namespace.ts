/** The links and routes of a gateway's namespace under OVN, with either network core. */

import type { RoutingSpec } from '../../../contract/routing-spec.js';
import { versionOf } from '../../../model/addresses.js';
import type { HostedGateway } from '../../core/context.js';
import { portSpec } from '../../network/port-spec.js';
import type { AddressedPort } from '../../queries/router-ports.js';
import type { Db } from '../../store/tables.js';
import { isTransitCidr, routesToRouter } from '../topology.js';

export interface GatewayPorts {
  readonly index: number;
  readonly external: AddressedPort;
  readonly transit: AddressedPort;
}

export async function namespaceRouting(
  db: Db,
  { router, routerPorts, tunnels }: Pick<HostedGateway, 'router' | 'routerPorts' | 'tunnels'>,
  { external, transit }: GatewayPorts,
): Promise<RoutingSpec> {
  const ports = [await portSpec(db, router, external, 'gateway'), await portSpec(db, router, transit, 'interface')];
  // The namespace must know every attached subnet, as an attached subnet never counts as part of a peer CIDR.
  const families = transit.addresses.map(({ cidr }) => versionOf(cidr));
  const attached = routerPorts.interfaces
    .flatMap((port) => port.addresses.map(({ cidr }) => cidr))
    .filter((cidr) => families.includes(versionOf(cidr)) && !isTransitCidr(cidr));
  return {
    ports: ports.flatMap((port) => port ?? []),
    enable_snat: false,
    routes: routesToRouter([...attached, ...tunnels.flatMap(({ traffic }) => traffic.local_cidrs)]),
    ha: null,
  };
}
