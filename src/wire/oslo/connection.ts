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
  /** Given the fault that ended a link. True if `prepare` now avoids it, so that the broker is tried again at once. */
  readonly adapt: (fault: unknown) => boolean;
  readonly onReady?: () => void;
  readonly onUnblocked?: () => void;
}

const LOGIN_TIMEOUT_MS = 5000;
export const DECLARE_TIMEOUT_MS = 30_000;
const LONGEST_PAUSE_MS = 2000;
/** A link that ends sooner counts as a failure. Otherwise a fault just after each login would get no back-off. */
const STABLE_MS = 5000;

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
  #lifetime: AbortController | undefined;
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

  /** `closeLink` is the last use of the link, and must have a deadline. */
  async stop(closeLink: (link: Link) => Promise<void>): Promise<void> {
    const { link } = this;
    this.#stopping.abort();
    if (link) await closeLink(link).catch((error) => this.#options.log.debug(`Left RabbitMQ: ${messageOf(error)}`));
    this.#lifetime?.abort(new Error('The connection was closed.'));
    await this.#running;
  }

  async #run(): Promise<void> {
    const { signal } = this.#stopping;
    for (let rounds = 0; !signal.aborted; rounds += 1) {
      for (const broker of this.#options.url.hosts) {
        if (!signal.aborted && (await this.#use(broker)) >= STABLE_MS) rounds = 0;
      }
      await sleep(backoffMs(rounds, LONGEST_PAUSE_MS), undefined, { signal }).catch(() => undefined);
    }
  }

  /** Resolves once the broker is lost, with how long the link lasted. */
  async #use(broker: Broker): Promise<number> {
    const { url, log, heartbeatSeconds, tls, prepare, adapt, onReady } = this.#options;
    const lifetime = new AbortController();
    this.#lifetime = lifetime;
    try {
      const onBlocked = (reason: string | undefined): void => this.#logBlocked(reason);
      const opening = Link.open({ broker, virtualHost: url.virtualHost, heartbeatSeconds, tls, onBlocked }, lifetime);
      const link = await within('the broker to take the login', LOGIN_TIMEOUT_MS, opening);
      await within('the broker to declare the queues', DECLARE_TIMEOUT_MS, prepare(link));
      lifetime.signal.throwIfAborted();
      this.#link = link;
    } catch (error) {
      lifetime.abort(error);
      if (!this.#stopping.signal.aborted && adapt(lifetime.signal.reason)) return this.#use(broker);
      this.#logFault(broker, 'Could not connect to', lifetime.signal.reason);
      this.#markTried();
      return 0;
    }
    this.#markTried();
    const since = performance.now();
    const ended = once(lifetime.signal, 'abort');
    this.#faults.clear();
    log.info(`Connected to RabbitMQ at ${addressOf(broker)}.`);
    onReady?.();
    await ended;
    if (!adapt(lifetime.signal.reason)) this.#logFault(broker, 'Lost', lifetime.signal.reason);
    return performance.now() - since;
  }

  #logFault(broker: Broker, what: string, error: unknown): void {
    if (this.#stopping.signal.aborted) return;
    const line = `${what} RabbitMQ at ${addressOf(broker)}: ${messageOf(error)}`;
    this.#options.log[this.#faults.get(broker) === line ? 'debug' : 'warn'](line);
    this.#faults.set(broker, line);
  }

  #logBlocked(reason: string | undefined): void {
    const { log, onUnblocked } = this.#options;
    if (reason === undefined) {
      log.info('RabbitMQ takes messages again.');
      onUnblocked?.();
    } else {
      log.warn(`RabbitMQ takes no messages for now: ${reason}.`);
    }
  }
}
