/** The `ovn` provider beside Neutron, which alone writes to OVN. */
import { Refused, Unreachable } from '../../contract/http.js';
import type { Caller } from '../../model/caller.js';
import { ApiError } from '../../model/errors.js';
import { messageOf } from '../../runtime/failure.js';
import type { Log } from '../../runtime/log.js';
import { Loop } from '../../runtime/loop.js';
import { applyChange } from '../change.js';
import type { Cloud } from '../cloud.js';
import type { ForeignCore } from '../foreign-core.js';
import { KeystoneUnavailable } from '../identity/keystone.js';
import { chassisAgents } from '../providers/ovn/agents.js';
import { OVERLAY, tunnelRouting } from '../providers/ovn/provider.js';
import { pingIntervalMs } from '../providers/ovn/pulses.js';
import type { Southbound } from '../providers/ovn/southbound.js';
import type { Provider } from '../providers/provider.js';
import type { Neutron, Seen } from './client.js';
import { setPhysicalNetwork } from './converge.js';
import { Converger, neutronAway, refusalOf } from './converger.js';
import { copyGround, copyRouter, ownPorts, readGround } from './copies.js';
import { findDrift } from './drift.js';
import { Lease, RENEW_MS } from './leases.js';
import type { Maker } from './names.js';
import { loadPlugs } from './plugs.js';
import { withStockCalls } from './stock-calls.js';
import { settleRouter, trackingOf } from './wish.js';

export interface Neighbour {
  readonly neutron: Neutron;
  /** Asks Keystone, the first time. */
  readonly maker: () => Promise<Maker>;
  readonly checkIntervalMs: number;
  readonly log: Log;
}

/** It closes the southbound database when it is stopped. */
export function besideNeutron(neighbour: Neighbour, southbound: Southbound): { provider: Provider; core: ForeignCore } {
  const { neutron, maker, log } = neighbour;
  const agents = chassisAgents(southbound, () => undefined);
  let converger: Converger | undefined;
  let leadership: Lease | undefined;

  const provider: Provider = {
    ...OVERLAY,
    start(cloud) {
      const lease = new Lease(cloud, 'leader');
      const converging = new Converger(cloud, neutron, maker);
      [leadership, converger] = [lease, converging];
      const asLeader = (task: string, everyMs: number, run: () => Promise<unknown>): Loop =>
        new Loop({ task, log, everyMs, run: async () => void (lease.held && (await run())) });
      const duties = [
        // Listing agents makes Neutron raise nb_cfg, which every agent answers in the southbound database.
        asLeader('ping the agents', pingIntervalMs(cloud.settings.agentDownTimeMs), () =>
          neutron.request('GET', 'agents?agent_type=VPN%20Agent'),
        ),
        asLeader('check Neutron', neighbour.checkIntervalMs, async () => findDrift(cloud, neutron, await maker())),
      ];
      const lead = async (): Promise<void> => {
        // A leader that cannot hear agents lets another server try.
        if (!cloud.bus.connected || !southbound.client.connected) return;
        const led = lease.held;
        if (!(await lease.take()) || led) return;
        log.info('Leading the servers');
        for (const duty of duties) duty.wake();
      };
      const leading = new Loop({ task: 'take the lead', log, everyMs: RENEW_MS, run: lead });
      cloud.bus.onConnect(() => leading.wake());
      const stopAgents = agents.start(cloud);
      for (const loop of [leading, converging]) loop.wake();
      return async () => {
        await Promise.all([...[leading, converging, ...duties].map((each) => each.stop()), stopAgents()]);
        await lease.release();
        southbound.client.close();
      };
    },
    livenessOf: agents.livenessOf,
    mayJudge: () => Boolean(leadership?.held) && southbound.client.connected,
    physicalNetworks: agents.physicalNetworks,
    settle: settleRouter,
    record: async (_change, marked) => () => marked.some(({ table }) => table === 'routers') && converger?.wake(),
    async routing(_cloud, db, router) {
      const plugs = router.services.length > 0 ? await loadPlugs(db, router.row.id) : undefined;
      return plugs ? tunnelRouting(db, router, plugs) : null;
    },
  };

  const asking = async <T>(work: () => Promise<T>): Promise<T> => {
    try {
      return await work();
    } catch (error) {
      if (![Refused, Unreachable, KeystoneUnavailable].some((kind) => error instanceof kind)) throw error;
      log.warn(messageOf(error));
      throw neutronAway();
    }
  };
  const as = (caller: Caller): Neutron => neutron.as(caller.token?.() ?? '');
  const copy = async (cloud: Cloud, id: string, read: () => Promise<Seen<'router'> | undefined>): Promise<void> => {
    const readAt = cloud.now();
    const router = await read();
    if (!router) throw new ApiError('RouterNotFound', `Router ${id} does not exist.`);
    const ports = ownPorts(router, await neutron.list('port', { device_id: id }));
    const [ground, by] = [await readGround(neutron, ports), await maker()];
    await applyChange(cloud, async (change) => {
      await copyRouter(change, by, { ...ground, router, ports, readAt });
      if ((await trackingOf(change.db, id))?.gateway_port_id) return;
      const external = ground.networks.find((each) => each.id === router.external_gateway_info?.network_id);
      await setPhysicalNetwork(change.db, id, external?.['provider:physical_network']);
    });
  };

  const core: ForeignCore = {
    admitRouter: (cloud, caller, id) => asking(() => copy(cloud, id, () => as(caller).find('router', id))),
    refreshRouter: (cloud, id) => asking(() => copy(cloud, id, () => neutron.find('router', id))),
    admitSubnets: (cloud, caller, ids) =>
      asking(async () => {
        const subnets = await as(caller).listByIds('subnet', ids);
        const networks = await neutron.listByIds(
          'network',
          subnets.map((subnet) => subnet.network_id),
        );
        const by = await maker();
        const copied = await applyChange(cloud, (change) => copyGround(change, by, { subnets, networks }));
        return new Set(subnets.flatMap(({ id }) => (copied.has(id) ? id : [])));
      }),
    catchUp: async (routerId) => converger?.catchUp(routerId),
    failureOf: async (db, routerId) => refusalOf((await trackingOf(db, routerId))?.failure),
    showRouters: (caller, ids) => asking(() => as(caller).listByIds('router', ids)),
    relay: (request) => asking(() => neutron.relay(request)),
    answerAgents: withStockCalls,
  };
  return { provider, core };
}
