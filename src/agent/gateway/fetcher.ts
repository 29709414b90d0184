import type { GatewaySpec } from '../../contract/gateway-spec.js';
import type { Log } from '../../runtime/log.js';
import { Loop } from '../../runtime/loop.js';
import { RETRY_SERVER_MS } from './reporter.js';

export interface FetcherContext {
  readonly fetch: () => Promise<GatewaySpec | null>;
  /** Gets every answer. Null means that the gateway is gone, or is on another host. */
  readonly onAnswer: (spec: GatewaySpec | null) => void;
  readonly onFailure: () => void;
  readonly log: Log;
}

/** Fetches one gateway's spec after each hint that it may have changed, and retries until the server answers. */
export class Fetcher {
  readonly #context: FetcherContext;
  readonly #loop: Loop;
  /** The newest revision that a hint has named since the last fetch began. A hint without one counts as Infinity. */
  #hinted: number | undefined;
  #fetchedRevision = -1;
  #fetching = false;

  constructor(context: FetcherContext) {
    this.#context = context;
    const { log } = context;
    this.#loop = new Loop({ task: 'fetch the router', log, retryMs: RETRY_SERVER_MS, run: () => this.#fetch() });
  }

  /** Whether every hint has been answered. */
  get idle(): boolean {
    return this.#hinted === undefined && !this.#fetching;
  }

  hint(revision: number = Number.POSITIVE_INFINITY): void {
    this.#hinted = Math.max(this.#hinted ?? revision, revision);
    this.#loop.wake();
  }

  stop(): Promise<void> {
    return this.#loop.stop();
  }

  async #fetch(): Promise<void> {
    const hinted = this.#hinted;
    this.#hinted = undefined;
    if (hinted === undefined || hinted <= this.#fetchedRevision) return;
    this.#fetching = true;
    try {
      const spec = await this.#context.fetch();
      this.#fetchedRevision = spec?.revision ?? -1;
      this.#context.onAnswer(spec);
    } catch (error) {
      this.#hinted = Number.POSITIVE_INFINITY;
      this.#context.onFailure();
      throw error;
    } finally {
      this.#fetching = false;
    }
  }
}
