/**
 * Decides when the move of a router is complete, from the status of its connections.
 *
 * A connection that was ACTIVE before the move must become ACTIVE again. One that was DOWN only because its host was
 * dead may have a fault of its own, so it is waited for only until the new host has tried the peer. Other connections
 * do not count.
 */
import type { Reason } from './status.js';

export interface ConnectionStatus {
  readonly id: string;
  readonly status_reason?: unknown;
}

/** The reasons that a connection has until the new host has tried the peer. */
const STARTING_UP: ReadonlySet<unknown> = new Set<Reason>(['agent_unreachable', 'negotiating', 'daemon_failed']);
/** One lost packet makes a peer count as unreachable, and a port that has just moved may lose its first few. */
const UNREACHABLE_GRACE_MS = 4000;

export class MoveProgress {
  readonly #active: ReadonlySet<string>;
  /** The connections of a dead host. Nobody knows whether they would be up on a live one. */
  readonly #fromDeadHost: ReadonlySet<string>;
  readonly #unreachableSince = new Map<string, number>();

  /** Takes the connections that were `active` and `down` before the move. */
  constructor(active: readonly ConnectionStatus[], down: readonly ConnectionStatus[]) {
    this.#active = new Set(active.map(({ id }) => id));
    this.#fromDeadHost = new Set(down.filter((each) => each.status_reason === 'agent_unreachable').map(({ id }) => id));
  }

  /** Of the connections that are `down` now, those that the move has yet to bring back. */
  missing(down: readonly ConnectionStatus[]): ConnectionStatus[] {
    return down.filter(
      ({ id, status_reason }) => this.#active.has(id) || (this.#fromDeadHost.has(id) && STARTING_UP.has(status_reason)),
    );
  }

  /** Whether none is missing, and the grace period of every unreachable peer is over. */
  isComplete(down: readonly ConnectionStatus[], now: number): boolean {
    const unreachable = down.filter(
      ({ id, status_reason }) => this.#fromDeadHost.has(id) && status_reason === 'peer_unreachable',
    );
    for (const { id } of unreachable) if (!this.#unreachableSince.has(id)) this.#unreachableSince.set(id, now);
    const graceIsOver = ({ id }: ConnectionStatus): boolean =>
      now - (this.#unreachableSince.get(id) ?? now) >= UNREACHABLE_GRACE_MS;
    return this.missing(down).length === 0 && unreachable.every(graceIsOver);
  }
}
