/** When a router that was moved has arrived, judged by its connections. */
import type { Reason } from './status.js';

export interface Standing {
  readonly id: string;
  readonly status_reason?: unknown;
}

/** While the new host has not yet brought a tunnel as far as the peer. */
const UNSETTLED: ReadonlySet<unknown> = new Set<Reason>(['agent_unreachable', 'negotiating', 'daemon_failed']);
/** One lost packet makes a peer count as unreachable, and a port that has just moved may lose its first few. */
const SILENCE_MS = 4000;

export class Arrival {
  readonly #active: ReadonlySet<string>;
  /** Those of a dead host, of which nobody knows whether they would be up. */
  readonly #orphans: ReadonlySet<string>;
  readonly #silentSince = new Map<string, number>();

  /** Takes the connections that were `active` and `down` before the move. */
  constructor(active: readonly Standing[], down: readonly Standing[]) {
    this.#active = new Set(active.map(({ id }) => id));
    this.#orphans = new Set(down.filter((each) => each.status_reason === 'agent_unreachable').map(({ id }) => id));
  }

  /** Of the connections that are `down` now, those that the move has yet to bring back. */
  missing(down: readonly Standing[]): Standing[] {
    return down.filter(
      ({ id, status_reason }) => this.#active.has(id) || (this.#orphans.has(id) && UNSETTLED.has(status_reason)),
    );
  }

  /** Whether none is missing, and every silent peer has had its time. */
  isComplete(down: readonly Standing[], now: number): boolean {
    const silent = down.filter(
      ({ id, status_reason }) => this.#orphans.has(id) && status_reason === 'peer_unreachable',
    );
    for (const { id } of silent) if (!this.#silentSince.has(id)) this.#silentSince.set(id, now);
    const hadTime = ({ id }: Standing): boolean => now - (this.#silentSince.get(id) ?? now) >= SILENCE_MS;
    return this.missing(down).length === 0 && silent.every(hadTime);
  }
}
