/** The `ovn` provider: routers are OVN's, and each one's tunnels run in a namespace beside it. */
import type { RoutingSpec } from '../../../contract/routing-spec.js';
import { versionOf } from '../../../model/addresses.js';
import type { HostedRouter, Provider } from '../../core/context.js';
import { portSpec } from '../../network/port-spec.js';
import { loadRouterPorts } from '../../queries/router-ports.js';
import { enqueue } from '../../store/outbox.js';
import type { Db } from '../../store/tables.js';
import { chassisAgents } from './agents.js';
import { type Gear, loadGear, TRANSIT } from './gateway-ports.js';
import type { Northbound } from './northbound.js';
import { settleRouter } from './reconcile.js';
import type { Southbound } from './southbound.js';
import { unitsOf } from './resources.js';

export const OVERLAY = {
  name: 'ovn',
  // What Geneve leaves of 1500 bytes.
  privateNetworks: { type: 'geneve', mtu: 1442 },
  hosts: 'routers with a service',
  companionsOf: async () => [],
} satisfies Partial<Provider>;

/** It closes the two databases when it is stopped. */
export function ovnProvider(northbound: Northbound, southbound: Southbound): Provider {
  // The host of an agent that is back may be on another chassis than it was.
  const agents = chassisAgents(southbound, () => northbound.compareAll());
  return {
    ...OVERLAY,

    start(context) {
      southbound.onChassis = () => northbound.compareAll();
      const stopAgents = agents.start(context);
      const stopWriting = northbound.start(context);
      return async () => {
        await Promise.all([stopAgents(), stopWriting()]);
        for (const { client } of [northbound, southbound]) client.close();
      };
    },

    livenessOf: agents.livenessOf,
    mayJudge: () => northbound.leading && southbound.client.connected,
    physicalNetworks: agents.physicalNetworks,

    settle: settleRouter,
    async record({ context, db }, marked) {
      const units = unitsOf(marked);
      await enqueue(db, 'northbound', units, context.now());
      return () => units.length > 0 && northbound.wake(context);
    },
    async routing(_cloud, db, router) {
      const gear = router.tunnels.length > 0 ? await loadGear(db, router.row) : undefined;
      return gear ? tunnelRouting(db, router, gear) : null;
    },
  };
}

export async function tunnelRouting(
  db: Db,
  { row, tunnels, ...router }: Pick<HostedRouter, 'row' | 'tunnels'> & Partial<HostedRouter>,
  gear: Omit<Gear, 'routerEnd'>,
): Promise<RoutingSpec> {
  const ports = [
    await portSpec(db, row, gear.gateway, 'gateway'),
    await portSpec(db, row, gear.tunnelEnd, 'interface'),
  ];
  // The namespace must know every attached subnet, as none of them is part of a peer CIDR.
  const families = gear.tunnelEnd.addresses.map(({ cidr }) => versionOf(cidr));
  const attached = (router.ports ?? (await loadRouterPorts(db, row.id))).interfaces
    .flatMap((port) => port.addresses.map(({ cidr }) => cidr))
    .filter((cidr) => families.includes(versionOf(cidr)) && cidr !== TRANSIT[versionOf(cidr)].cidr);
  const local = new Set([...attached, ...tunnels.flatMap(({ traffic }) => traffic.local_cidrs)]);
  return {
    ports: ports.flatMap((port) => port ?? []),
    enable_snat: false,
    routes: [...local].sort().map((destination) => ({ destination, nexthop: TRANSIT[versionOf(destination)].router })),
    ha: null,
  };
}
