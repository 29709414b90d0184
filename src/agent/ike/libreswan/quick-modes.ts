/**
 * Queues IKEv1 quick mode exchanges, so that a peer is asked for one child SA at a time. A strongSwan peer remembers
 * only three exchanges, and cannot read the last message of one that it has forgotten. It would then be missing an SA
 * that our daemon considers established.
 */
import { groupBy } from '../../../runtime/group-by.js';
import { peerOfConn } from '../sa-names.js';
import type { Sa } from './sas.js';

/** How long an unanswered request delays the next. */
const TURN_MS = 2000;

/** An SA that we have asked for, and since when it has been at its present step. */
export type Negotiation = Sa & { readonly since: number };

interface Snapshot {
  /** The conns that have no child and have not asked for one, each with the number of pairs that its tunnel has. */
  readonly withoutChild: ReadonlyMap<string, number>;
  readonly sas: readonly Sa[];
  readonly live: readonly Negotiation[];
}

export class QuickModes {
  #waiting: string[] = [];

  /** Queues the conns that are `due`, and returns those to initiate now. */
  next(due: readonly string[], { withoutChild, sas, live }: Snapshot, now: number): { conns: string[]; dueAt: number } {
    const parents = [...sas.filter(({ phase }) => phase === 'established'), ...live].filter(({ child }) => !child);
    // When the IKE SA fails, the rest wait for the next attempt.
    const peersWithIkeSa = new Set(parents.map(({ conn }) => peerOfConn(conn)));
    const kept = this.#waiting.filter((conn) => withoutChild.has(conn) && peersWithIkeSa.has(peerOfConn(conn)));
    const conns: string[] = [];
    let dueAt = Number.POSITIVE_INFINITY;
    this.#waiting = [];
    for (const [peer, queue] of groupBy(new Set([...kept, ...due]), peerOfConn)) {
      const ends = live
        .filter(({ conn }) => peerOfConn(conn) === peer)
        .map(({ child, since }) => (child ? since + TURN_MS : Number.POSITIVE_INFINITY));
      const freeAt = Math.max(now, ...ends);
      // A small tunnel does not wait for a large one.
      queue.sort((a, b) => (withoutChild.get(a) ?? 0) - (withoutChild.get(b) ?? 0));
      if (freeAt === now) conns.push(...queue.splice(0, 1));
      if (queue.length > 0) dueAt = Math.min(dueAt, freeAt === now ? now + TURN_MS : freeAt);
      this.#waiting.push(...queue);
    }
    return { conns, dueAt };
  }
}
