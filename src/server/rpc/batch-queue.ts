/**
 * Decides when a server works on agents' batches. Heartbeats, fetches and single reports are more urgent, so a batch
 * waits while the server is behind with those.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { Handler } from '../../bus/bus.js';

const BATCHES_AT_ONCE = 2;
/** With more single calls under way than this, the server is behind with them. */
export const MAX_SINGLE_CALLS = 8;
/** A batch gives way for this long at most, so that it cannot starve. */
const GIVE_WAY_MS = 500;
const POLL_MS = 20;

export class BatchQueue {
  readonly #limit = pLimit(BATCHES_AT_ONCE);
  #singleCalls = 0;

  /** Wraps the handlers of the calls that batches give way to. */
  prioritize(handlers: ReadonlyMap<string, Handler>): Map<string, Handler> {
    const counted =
      (handler: Handler): Handler =>
      (args) => {
        this.#singleCalls += 1;
        return handler(args).finally(() => (this.#singleCalls -= 1));
      };
    return new Map([...handlers].map(([name, handler]) => [name, counted(handler)]));
  }

  /** Null if the batch's turn has not come within `waitMs`. Its caller would be gone before the work was done. */
  run<T>(waitMs: number, work: () => Promise<T>): Promise<T | null> {
    const deadline = performance.now() + waitMs;
    return this.#limit(async () => {
      const until = Math.min(performance.now() + GIVE_WAY_MS, deadline);
      while (this.#singleCalls > MAX_SINGLE_CALLS && performance.now() < until) await sleep(POLL_MS);
      return performance.now() < deadline ? work() : null;
    });
  }
}
