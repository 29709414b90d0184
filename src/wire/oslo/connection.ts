import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { backoffMs } from '../../runtime/backoff.js';
import { messageOf } from '../../runtime/failure.js';
import type { Log } from '../../runtime/log.js';
import { within } from '../../runtime/wait.js';
import { Link, type Tls } from './link.js';
import { addressOf, type Broker, type TransportUrl } from './transport-url.js';

export interface ConnectionOptions {
  readonly url: TransportUrl;
  readonly log: Log;
  readonly heartbeatSeconds: number;
  readonly tls: Tls | undefined;
  /** Declares and consumes all that a new link needs. */
  readonly prepare: (link: Link) => Promise<void>;
  readonly onReady: () => void;
  readonly onUnblocked: () => void;
}

const LOGIN_TIMEOUT_MS = 5000;
export const DECLARE_TIMEOUT_MS = 30_000;
const LONGEST_PAUSE_MS = 2000;
/** A link that ends sooner counts as a failure, or a fault that follows each login would be retried flat out. */
const STEADY_MS = 5000;

/** Keeps a link to one of the brokers, trying them in turn for as long as it takes. */
export class Connection {
  /** Resolves when the first attempt has ended, well or badly. */
  readonly tried: Promise<void>;
  readonly #options: ConnectionOptions;
  readonly #stopping = new AbortController();
  readonly #running: Promise<void>;
  /** The last fault of each broker, so that a long outage is logged once. */
  readonly #faults = new Map<Broker, string>();
  #markTried: () => void = () => undefined;
  #life: AbortController | undefined;
  #link: Link | undefined;

  constructor(options: ConnectionOptions) {
    this.#options = options;
    this.tried = new Promise((resolve) => {
      this.#markTried = resolve;
    });
    this.#running = this.#run();
  }

  /** The link, if there is one that is prepared. */
  get link(): Link | undefined {
    return this.#link?.signal.aborted ? undefined : this.#link;
  }

  /** `farewell` is the last use of the link, and must have a deadline. */
  async stop(farewell: (link: Link) => Promise<void>): Promise<void> {
    const { link } = this;
    this.#stopping.abort();
    if (link) await farewell(link).catch((error) => this.#options.log.debug(`Left RabbitMQ: ${messageOf(error)}`));
    this.#life?.abort(new Error('The connection was closed.'));
    await this.#running;
  }

  async #run(): Promise<void> {
    const { signal } = this.#stopping;
    for (let rounds = 0; !signal.aborted; rounds += 1) {
      for (const broker of this.#options.url.hosts) {
        if (!signal.aborted && (await this.#use(broker)) >= STEADY_MS) rounds = 0;
      }
      await sleep(backoffMs(rounds, LONGEST_PAUSE_MS), undefined, { signal }).catch(() => undefined);
    }
  }

  /** Resolves once the broker is lost, with how long the link lasted. */
  async #use(broker: Broker): Promise<number> {
    const { url, log, heartbeatSeconds, tls, prepare, onReady } = this.#options;
    const life = new AbortController();
    this.#life = life;
    try {
      const onBlocked = (reason: string | undefined): void => this.#noteBlocked(reason);
      const opening = Link.open({ broker, virtualHost: url.virtualHost, heartbeatSeconds, tls, onBlocked }, life);
      const link = await within('the broker to take the login', LOGIN_TIMEOUT_MS, opening);
      await within('the broker to declare the queues', DECLARE_TIMEOUT_MS, prepare(link));
      life.signal.throwIfAborted();
      this.#link = link;
    } catch (error) {
      life.abort(error);
      this.#noteFault(broker, 'Could not connect to', life.signal.reason);
      return 0;
    } finally {
      this.#markTried();
    }
    const since = performance.now();
    const ended = once(life.signal, 'abort');
    this.#faults.clear();
    log.info(`Connected to RabbitMQ at ${addressOf(broker)}.`);
    onReady();
    await ended;
    this.#noteFault(broker, 'Lost', life.signal.reason);
    return performance.now() - since;
  }

  #noteFault(broker: Broker, what: string, error: unknown): void {
    if (this.#stopping.signal.aborted) return;
    const line = `${what} RabbitMQ at ${addressOf(broker)}: ${messageOf(error)}`;
    this.#options.log[this.#faults.get(broker) === line ? 'debug' : 'warn'](line);
    this.#faults.set(broker, line);
  }

  #noteBlocked(reason: string | undefined): void {
    const { log, onUnblocked } = this.#options;
    if (reason === undefined) {
      log.info('RabbitMQ takes messages again.');
      onUnblocked();
    } else {
      log.warn(`RabbitMQ takes no messages for now: ${reason}.`);
    }
  }
}
