import { REASON_DETAILS } from '../model/status.js';
import { groupBy } from '../runtime/group-by.js';
import { type Family, type Gauges, gauge } from '../runtime/metrics.js';
import type { Agent } from './agent.js';

export function agentGauges(agent: Agent): Gauges {
  return {
    async totals() {
      const states = [...agent.workers.values()].flatMap(({ inspector }) => [...inspector.states.values()]);
      const byState = groupBy(states, (state): string => (state?.status === 'DOWN' ? state.reason : 'active'));
      return [
        gauge('host_routers', 'The routers on this host.', agent.workers.size),
        gauge(
          'host_disk_faults',
          'The routers on this host whose files cannot be written to the state directory.',
          [...agent.workers.values()].filter((worker) => worker.diskFailing).length,
        ),
        gauge(
          'host_tunnels',
          'Tunnels on this host that are active, or else by their reason.',
          ['active', ...Object.keys(REASON_DETAILS)].map((state) => [{ state }, byState.get(state)?.length ?? 0]),
        ),
      ];
    },
    async tenants() {
      const workers = [...agent.workers].filter(([, { inspector }]) => inspector.states.size > 0);
      await Promise.all(workers.map(([, worker]) => worker.refresh()));
      const totals = workers.flatMap(([router, { inspector }]) =>
        [...inspector.states.keys()].map((connection) => ({
          labels: { connection, router },
          counts: inspector.counters.totalsOf(connection),
        })),
      );
      return (['packets', 'bytes'] as const).map(
        (unit): Family => ({
          name: `culvert_connection_${unit}_total`,
          help: `The ${unit} that a connection has carried on this host, before encryption.`,
          type: 'counter',
          series: totals.flatMap(({ labels, counts }) =>
            (['in', 'out'] as const).map(
              (direction) => [{ ...labels, direction }, counts[`${unit}_${direction}`]] as const,
            ),
          ),
        }),
      );
    },
  };
}
