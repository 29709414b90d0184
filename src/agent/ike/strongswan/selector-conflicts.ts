/**
 * Resolves conflicts between connections that have a subnet pair in common but lead to different peers. The daemon
 * would send the pair's traffic to whichever came up last, so only the oldest connection that has the pair up may carry
 * it. Pure.
 */
import { identityKey } from '../../../model/identity.js';
import { pairKey } from '../planning.js';
import type { PlannedTunnel } from './plan.js';
import { type IkeSa, missingPairs, withKeyInUse } from './sas.js';

/**
 * By connection id, the pairs that it leaves to an older one. `all` are oldest first, with all their pairs. A tunnel
 * with a device of its own takes no part, as the daemon does not choose its packets.
 */
export function shadowedPairsOf(all: readonly PlannedTunnel[], sas: readonly IkeSa[]): Map<string, Set<string>> {
  const tunnels = all.filter(({ connection }) => connection.device === undefined);
  const holders = new Map<string, string>();
  const shadowedPairs = new Map<string, Set<string>>();
  if (new Set(tunnels.map(farEndOf)).size < 2) return shadowedPairs;
  for (const tunnel of tunnels) {
    const [{ id }, farEnd] = [tunnel.connection, farEndOf(tunnel)];
    const down = missingPairs(withKeyInUse(tunnel, sas), sas);
    if (holders.size === 0 && down.length === tunnel.pairs.length) continue;
    const missing = new Set(down.map(pairKey));
    for (const pair of tunnel.pairs.map(pairKey)) {
      const holder = holders.get(pair);
      if (holder === undefined && !missing.has(pair)) holders.set(pair, farEnd);
      if (holder && holder !== farEnd) shadowedPairs.set(id, (shadowedPairs.get(id) ?? new Set()).add(pair));
    }
  }
  return shadowedPairs;
}

function farEndOf({ connection, peerAddress, peerId }: PlannedTunnel): string {
  return connection.peer.type === 'any' ? identityKey(peerId) : peerAddress;
}
