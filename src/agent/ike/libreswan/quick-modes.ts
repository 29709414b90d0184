/**
 * In IKEv1 a peer is asked for one child at a time. strongSwan remembers only three exchanges, and cannot read the last
 * message of one that it has forgotten: it then lacks an SA that our daemon takes for established.
 */
import { groupBy } from '../../../runtime/group-by.js';
import { peerOf } from './plan.js';
import type { Sa } from './sas.js';

/** A request that gets no answer holds the next up this long. */
const TURN_MS = 2000;

/** An SA that we have asked for, and since when it has been at its present step. */
export type Request = Sa & { readonly since: number };

interface View {
  /** The conns that have no child, and have not asked for one. */
  readonly lacking: ReadonlySet<string>;
  readonly sas: readonly Sa[];
  readonly live: readonly Request[];
}

export class QuickModes {
  #waiting: string[] = [];

  /** Queues the conns that are `due`, and gives those to initiate now. */
  next(due: readonly string[], { lacking, sas, live }: View, now: number): { conns: string[]; dueAt: number } {
    const parents = [...sas.filter(({ phase }) => phase === 'established'), ...live].filter(({ child }) => !child);
    // When the IKE SA fails, the rest wait for the next attempt.
    const hopeful = new Set(parents.map(({ conn }) => peerOf(conn)));
    const kept = this.#waiting.filter((conn) => lacking.has(conn) && hopeful.has(peerOf(conn)));
    const conns: string[] = [];
    let dueAt = Number.POSITIVE_INFINITY;
    this.#waiting = [];
    for (const [peer, queue] of groupBy(new Set([...kept, ...due]), peerOf)) {
      const ends = live
        .filter(({ conn }) => peerOf(conn) === peer)
        .map(({ child, since }) => (child ? since + TURN_MS : Number.POSITIVE_INFINITY));
      const freeAt = Math.max(now, ...ends);
      if (freeAt === now) conns.push(...queue.splice(0, 1));
      if (queue.length > 0) dueAt = Math.min(dueAt, freeAt === now ? now + TURN_MS : freeAt);
      this.#waiting.push(...queue);
    }
    return { conns, dueAt };
  }
}
