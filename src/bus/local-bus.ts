import { messageOf } from '../runtime/failure.js';
import type { Log } from '../runtime/log.js';
import { within } from '../runtime/wait.js';
import { toJson } from '../wire/oslo/envelope.js';
import { type Bus, CALL_TIMEOUT_MS, type Handler } from './bus.js';

/** The bus of one process. Messages still pass through JSON, so neither side can depend on the other's objects. */
export class LocalBus implements Bus {
  readonly connected = true;
  readonly #topics = new Map<string, { readonly handlers: ReadonlyMap<string, Handler> }>();
  readonly #waiting = new Set<{ reject?: (error: Error) => void }>();
  readonly #log: Log;
  #closed = false;

  constructor(log: Log) {
    this.#log = log;
  }

  async call(topic: string, method: string, args: unknown, timeoutMs = CALL_TIMEOUT_MS): Promise<unknown> {
    if (this.#closed) throw new Error('The bus is closed.');
    const handler = this.#topics.get(topic)?.handlers.get(method);
    if (!handler) throw new Error(`Nothing answers ${method} on ${topic}.`);
    const call: { reject?: (error: Error) => void } = {};
    this.#waiting.add(call);
    const answer = new Promise((resolve, reject) => {
      call.reject = reject;
      handler(copy(args)).then(resolve, reject);
    });
    try {
      return copy(await within(`the answer to ${method}`, timeoutMs, answer));
    } finally {
      this.#waiting.delete(call);
    }
  }

  cast(topic: string, method: string, args: unknown): void {
    this.call(topic, method, args).catch((error) => this.#log.debug(`Dropped a cast: ${messageOf(error)}`));
  }

  serve(topic: string, handlers: ReadonlyMap<string, Handler>): () => void {
    const entry = { handlers };
    this.#topics.set(topic, entry);
    return () => void (this.#topics.get(topic) === entry && this.#topics.delete(topic));
  }

  onConnect(_listener: () => void): void {
    // This bus never disconnects, so it never reconnects.
  }

  /** A cast has reached its handler by the time `cast` returns, so there is nothing to flush. */
  async close(): Promise<void> {
    this.#closed = true;
    for (const call of this.#waiting) call.reject?.(new Error('The bus is closed.'));
  }
}

function copy(value: unknown): unknown {
  return JSON.parse(toJson([value]))[0];
}
