/**
 * Resolves conflicts between connections that have a subnet pair in common but lead to different peers. The daemon
 * would send the pair's traffic to whichever came up last, so only the oldest connection that has the pair up may carry
 * it. Pure.
 */
import { pairKey } from '../planning.js';
import type { PlannedTunnel } from './plan.js';
import { type IkeSa, missingPairs } from './sas.js';

/** By connection id, the pairs that it leaves to an older one. `tunnels` are oldest first, with all their pairs. */
export function shadowedPairsOf(tunnels: readonly PlannedTunnel[], sas: readonly IkeSa[]): Map<string, Set<string>> {
  const carriers = new Map<string, string>();
  const shadowedPairs = new Map<string, Set<string>>();
  if (tunnels.every(({ peerAddress }) => peerAddress === tunnels[0]?.peerAddress)) return shadowedPairs;
  for (const tunnel of tunnels) {
    const { id } = tunnel.connection;
    const missing = new Set(missingPairs(tunnel, sas));
    for (const pair of tunnel.pairs) {
      const carrier = carriers.get(pairKey(pair));
      if (carrier === undefined && !missing.has(pair)) carriers.set(pairKey(pair), tunnel.peerAddress);
      if (carrier && carrier !== tunnel.peerAddress)
        shadowedPairs.set(id, (shadowedPairs.get(id) ?? new Set()).add(pairKey(pair)));
    }
  }
  return shadowedPairs;
}
