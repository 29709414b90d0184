/**
 * Connections that have a pair of subnets in common but lead to different peers. The daemon would send the pair's
 * traffic to whichever came up last, so only the oldest of them that is up is let run. Pure.
 */
import type { PlannedTunnel } from './plan.js';

/** For each tunnel that has any, the older ones that it gives way to. `tunnels` are oldest first. */
export function rivalsOf(tunnels: readonly PlannedTunnel[]): Map<PlannedTunnel, Set<PlannedTunnel>> {
  const users = new Map<string, PlannedTunnel[]>();
  const rivals = new Map<PlannedTunnel, Set<PlannedTunnel>>();
  for (const tunnel of tunnels) {
    for (const { local, peer } of tunnel.pairs) {
      const earlier = users.get(`${local} ${peer}`) ?? [];
      for (const other of earlier.filter(({ peerAddress }) => peerAddress !== tunnel.peerAddress)) {
        rivals.set(tunnel, (rivals.get(tunnel) ?? new Set()).add(other));
      }
      users.set(`${local} ${peer}`, [...earlier, tunnel]);
    }
  }
  return rivals;
}
