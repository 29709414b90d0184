/** The `ovn` provider: routers are OVN's, and each one's tunnels run in a namespace beside it. */
import { isDeepStrictEqual } from 'node:util';
import type { DesiredRouting } from '../../../contract/desired.js';
import { versionOf } from '../../../model/addresses.js';
import { Loop } from '../../../runtime/loop.js';
import type { Cloud } from '../../cloud.js';
import { desiredPort } from '../../network/desired-ports.js';
import { listAgents } from '../../scheduling/agents.js';
import { recordAgent } from '../../scheduling/enrolment.js';
import { placeUnhosted } from '../../scheduling/scheduler.js';
import { enqueue } from '../../store/outbox.js';
import type { Db } from '../../store/tables.js';
import type { HostedRouter, Provider } from '../provider.js';
import { loadGear, TRANSIT } from './gear.js';
import type { Northbound } from './northbound.js';
import { settleRouter } from './settle.js';
import type { Southbound } from './southbound.js';
import { unitsOf } from './units.js';

/** What Geneve leaves of 1500 bytes. */
const OVERLAY_MTU = 1442;

/** It closes the two databases when it is stopped. */
export function ovnProvider(northbound: Northbound, southbound: Southbound): Provider {
  let busSince = Date.now();
  return {
    name: 'ovn',
    privateNetworks: { type: 'geneve', mtu: OVERLAY_MTU },
    hosts: 'routers with a service',

    start(cloud) {
      const run = (): Promise<void> => recordAgents(cloud, southbound, northbound);
      const recording = new Loop({ task: 'record the agents', log: cloud.log, retryMs: 1000, run });
      cloud.bus.onConnect(() => (busSince = Date.now()));
      southbound.onAgents = () => recording.wake();
      southbound.onChassis = () => northbound.compareAll();
      recording.wake();
      const stopWriting = northbound.start(cloud);
      return async () => {
        await Promise.all([recording.stop(), stopWriting()]);
        for (const { client } of [northbound, southbound]) client.close();
      };
    },

    livenessOf({ bus, settings }, { id, heartbeat_at }) {
      const now = Date.now();
      const pulse = southbound.pulses.of(id, now);
      // An agent that lacks the broker while this server has it can neither be told nor tell anything.
      const cutOffSince = Math.max(southbound.withoutBus.get(id) ?? now, bus.connected ? busSince : now);
      return {
        alive: (pulse?.alive ?? false) && now - cutOffSince < settings.agentDownTimeMs,
        heardAt: Math.max(pulse?.heardAt ?? 0, heartbeat_at),
      };
    },
    mayJudge: () => northbound.leading && southbound.client.connected,
    physicalNetworks: () => southbound.chassis.flatMap((chassis) => chassis.physicalNetworks),

    settle: settleRouter,
    companionsOf: async () => [],
    async record({ cloud, db }, marked) {
      const units = unitsOf(marked);
      await enqueue(db, 'northbound', units, cloud.now());
      return () => units.length > 0 && northbound.wake(cloud);
    },
    routing: (_cloud, db, router) => tunnelRouting(db, router),
  };
}

/** The store has a row for each agent too, for what an operator sets and so that a dead one stays listed. */
async function recordAgents(cloud: Cloud, { agents, pulses }: Southbound, northbound: Northbound): Promise<void> {
  const known = new Map((await cloud.store.read((db) => listAgents(cloud, db))).map((agent) => [agent.id, agent]));
  for (const [id, { host, configurations }] of agents) {
    if (!pulses.of(id, Date.now())?.alive) continue;
    const row = known.get(id);
    if (row?.host !== host || !isDeepStrictEqual(row.configurations, configurations)) {
      await recordAgent(cloud, host, configurations, id);
    }
    if (!pulses.arrivals.has(id)) continue;
    await placeUnhosted(cloud, host, 'arrival');
    pulses.arrivals.delete(id);
    // Its host may be on another chassis than it was.
    northbound.compareAll();
  }
}

async function tunnelRouting(db: Db, { row, services }: HostedRouter): Promise<DesiredRouting | null> {
  const gear = services.length > 0 ? await loadGear(db, row) : undefined;
  if (!gear) return null;
  const ports = [
    await desiredPort(db, row, gear.gateway, 'gateway'),
    await desiredPort(db, row, gear.tunnelEnd, 'interface'),
  ];
  const local = new Set(
    services.flatMap((service) => service.ipsec_site_connections.flatMap((each) => each.local_cidrs)),
  );
  return {
    ports: ports.flatMap((port) => port ?? []),
    enable_snat: false,
    routes: [...local].sort().map((destination) => ({ destination, nexthop: TRANSIT[versionOf(destination)].router })),
    ha: null,
  };
}
