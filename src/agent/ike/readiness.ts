/** Says when a new SA may take traffic from another tunnel. It does no I/O. */
import { bgpOf, type TunnelSpec } from '../../contract/tunnel-spec.js';
import type { ActiveSa } from './engine.js';

/** How long a new SA waits, if the peer may not have installed its side yet. */
const HOLD_MS = 1000;

export class Readiness {
  /** By `keyOfActiveSa`, from when an SA may take traffic. Undefined until the SAs have been seen once. */
  #readyAt: Map<string, number> | undefined;

  /** `activeSas` are all the present SAs of `connections`. `recheckInMs` is when the next that waits becomes ready. */
  update(
    connections: readonly TunnelSpec[],
    activeSas: readonly ActiveSa[],
    now: number,
  ): { readonly isReady: (sa: ActiveSa) => boolean; readonly recheckInMs: number } {
    const [earlier, readyAt] = [this.#readyAt, new Map<string, number>()];
    const withBgp = new Set(connections.filter(bgpOf).map(({ id }) => id));
    for (const sa of activeSas) {
      const key = keyOfActiveSa(sa);
      // An SA that an earlier agent left may be carrying traffic already. BGP routes prove that the peer has the SA.
      const atOnce = sa.confirmed || withBgp.has(sa.connectionId) || !earlier;
      if (!readyAt.has(key)) readyAt.set(key, earlier?.get(key) ?? (atOnce ? now : now + HOLD_MS));
    }
    this.#readyAt = readyAt;
    return {
      isReady: (sa) => (readyAt.get(keyOfActiveSa(sa)) ?? now) <= now,
      recheckInMs: Math.min(...[...readyAt.values()].filter((at) => at > now)) - now,
    };
  }
}

/** A rekey does not change the key, so the new SA need not wait. */
export function keyOfActiveSa({ connectionId, local, peer }: ActiveSa): string {
  return [connectionId, ...[...local, ...peer].map(({ first, last }) => `${first}-${last}`)].join();
}
