import { messageOf } from '../runtime/failure.js';
import type { Log } from '../runtime/log.js';
import { within } from '../runtime/wait.js';
import type { Bus, Handler } from './bus.js';

const CALL_TIMEOUT_MS = 60_000;

/** The bus of one process. Messages still pass through JSON, so neither side can lean on the other's objects. */
export class LocalBus implements Bus {
  readonly #topics = new Map<string, ReadonlyMap<string, Handler>>();
  readonly #log: Log;

  constructor(log: Log) {
    this.#log = log;
  }

  async call(topic: string, method: string, args: unknown): Promise<unknown> {
    const handler = this.#topics.get(topic)?.get(method);
    if (!handler) throw new Error(`Nothing answers ${method} on ${topic}.`);
    return copy(await within(`the answer to ${method}`, CALL_TIMEOUT_MS, handler(copy(args))));
  }

  cast(topic: string, method: string, args: unknown): void {
    this.call(topic, method, args).catch((error) => this.#log.debug(`Dropped a cast: ${messageOf(error)}`));
  }

  serve(topic: string, handlers: ReadonlyMap<string, Handler>): () => void {
    this.#topics.set(topic, handlers);
    return () => this.#topics.delete(topic);
  }
}

function copy(value: unknown): unknown {
  return JSON.parse(JSON.stringify(value));
}
