/** The `ovn` provider beside Neutron, which alone writes to OVN. */

import { Loop } from '../../../runtime/loop.js';
import { Lease, RENEW_MS } from '../../core/leases.js';
import type { NetworkCore } from '../../core/context.js';
import type { Provider } from '../../core/context.js';
import { chassisAgents } from '../ovn/agents.js';
import { OVERLAY, tunnelRouting } from '../ovn/provider.js';
import { pingIntervalMs } from '../ovn/liveness.js';
import type { Southbound } from '../ovn/southbound.js';
import { Converger } from './converger.js';
import { type Neighbour, neutronCore } from './core.js';
import { findDrift } from './drift.js';
import { loadPlugs } from './gateway-ports.js';
import { settleRouter } from './desired-state.js';

/** It closes the southbound database when it is stopped. */
export function besideNeutron(neighbour: Neighbour, southbound: Southbound): { provider: Provider; core: NetworkCore } {
  const { neutron, maker, log } = neighbour;
  const agents = chassisAgents(southbound, () => undefined);
  let converger: Converger | undefined;
  let leadership: Lease | undefined;

  const provider: Provider = {
    ...OVERLAY,
    start(context) {
      const lease = new Lease(context, 'leader');
      const converging = new Converger(context, neutron, maker);
      [leadership, converger] = [lease, converging];
      const asLeader = (task: string, everyMs: number, run: () => Promise<unknown>): Loop =>
        new Loop({ task, log, everyMs, run: async () => void (lease.held && (await run())) });
      const duties = [
        // Listing agents makes Neutron raise nb_cfg, which every agent answers in the southbound database.
        asLeader('ping the agents', pingIntervalMs(context.settings.agentDownTimeMs), () =>
          neutron.request('GET', 'agents?agent_type=VPN%20Agent'),
        ),
        asLeader('check Neutron', neighbour.checkIntervalMs, async () => findDrift(context, neutron, await maker())),
      ];
      const lead = async (): Promise<void> => {
        // A leader that cannot hear agents lets another server try.
        if (!context.bus.connected || !southbound.client.connected) return;
        const led = lease.held;
        if (!(await lease.take()) || led) return;
        log.info('Leading the servers');
        for (const duty of duties) duty.wake();
      };
      const leading = new Loop({ task: 'take the lead', log, everyMs: RENEW_MS, run: lead });
      context.bus.onConnect(() => leading.wake());
      const stopAgents = agents.start(context);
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
      const plugs = await loadPlugs(db, router.row.id);
      return plugs && router.tunnels.length > 0 ? tunnelRouting(db, router, plugs) : null;
    },
  };
  return {
    provider,
    core: neutronCore(neighbour, async (routerId) => converger?.catchUp(routerId, neighbour.patienceMs)),
  };
}
