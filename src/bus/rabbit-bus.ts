import { messageOf } from '../runtime/failure.js';
import type { Log } from '../runtime/log.js';
import { waitFor, within } from '../runtime/wait.js';
import { Calls } from '../wire/oslo/calls.js';
import { Casts } from '../wire/oslo/casts.js';
import { Connection, DECLARE_TIMEOUT_MS } from '../wire/oslo/connection.js';
import { fitsName, MAX_NAME_BYTES } from '../wire/oslo/envelope.js';
import { Topics } from '../wire/oslo/topics.js';
import { adaptToFault, declareExchange } from '../wire/oslo/topology.js';
import { watchLink } from '../wire/oslo/watchdog.js';
import { type BrokerOptions, settleOptions } from './broker-options.js';
import { type Bus, CALL_TIMEOUT_MS, type Handler } from './bus.js';

export interface RabbitBusOptions extends BrokerOptions {
  /** `rpc_response_timeout` */
  readonly responseTimeoutMs?: number;
}

/** How long an early call waits for the first connection, and how long each stage of closing waits for the broker. */
const SHORT_TIMEOUT_MS = 1000;
/** Node runs a timer at once if its delay does not fit in 32 bits. */
const LONGEST_TIMEOUT_MS = 2 ** 31 - 1;

/** The bus of a cluster: RabbitMQ, in oslo.messaging's format. It starts to connect as soon as it is made. */
export class RabbitBus implements Bus {
  readonly #log: Log;
  readonly #responseTimeoutMs: number;
  readonly #calls: Calls;
  readonly #casts: Casts;
  readonly #topics: Topics;
  readonly #connection: Connection;
  readonly #listeners: (() => void)[] = [];
  #closing: Promise<void> | undefined;

  constructor(options: RabbitBusOptions) {
    const { topology, connection } = settleOptions(options);
    const { exchange, quorumQueues } = topology;
    const { url, log, heartbeatSeconds } = connection;
    this.#log = log;
    this.#responseTimeoutMs = options.responseTimeoutMs ?? CALL_TIMEOUT_MS;
    this.#calls = new Calls(topology, log);
    this.#casts = new Casts({ exchange, log, link: () => this.#connection.link });
    this.#topics = new Topics(topology, log);
    this.#connection = new Connection({
      ...connection,
      prepare: async (link) => {
        // The reply queue comes first, as it shows whether the broker takes transient queues.
        await this.#calls.attach(link);
        await declareExchange(link.model, topology, log);
        await this.#topics.converge(link);
        // Quorum queues behind one address are a cluster behind a load balancer.
        const clustered = url.hosts.length > 1 || quorumQueues;
        if (clustered && heartbeatSeconds > 0) void watchLink(link, this.#calls.queue, heartbeatSeconds);
      },
      adapt: (fault) => adaptToFault(topology, fault, log),
      onReady: () => this.#announce(),
      onUnblocked: () => this.#casts.flush(),
    });
  }

  get connected(): boolean {
    const { link } = this.#connection;
    return !this.#closing && link !== undefined && this.#topics.consumedOn(link);
  }

  async call(topic: string, method: string, args: unknown, timeoutMs = this.#responseTimeoutMs): Promise<unknown> {
    checkTopic(topic);
    if (!this.#connection.link) await this.#firstAttempt();
    const { link } = this.#connection;
    if (this.#closing) throw new Error('The bus is closed.');
    if (!link) throw new Error('There is no connection to RabbitMQ.');
    if (link.blocked) throw new Error('RabbitMQ takes no messages for now.');
    // The broker closes the channel over an expiry that is not a whole number.
    const wholeMs = timeoutMs > 1 ? Math.min(Math.ceil(timeoutMs), LONGEST_TIMEOUT_MS) : 1;
    return this.#calls.call(link, topic, method, args, wholeMs);
  }

  cast(topic: string, method: string, args: unknown): void {
    if (this.#closing) return;
    try {
      checkTopic(topic);
      this.#casts.add(topic, method, args);
    } catch (error) {
      this.#log.warn(`Dropped a cast of ${method}: ${messageOf(error)}`);
    }
  }

  serve(topic: string, handlers: ReadonlyMap<string, Handler>): () => void {
    checkTopic(topic);
    if (this.#closing) return () => undefined;
    const remove = this.#topics.add(topic, handlers);
    this.#converge();
    return () => {
      remove();
      this.#converge();
    };
  }

  onConnect(listener: () => void): void {
    this.#listeners.push(listener);
  }

  close(): Promise<void> {
    this.#closing ??= this.#close();
    return this.#closing;
  }

  async #close(): Promise<void> {
    this.#topics.clear();
    this.#converge();
    if (!this.#casts.idle) await this.#firstAttempt();
    const drained = (): boolean => !this.#connection.link || (this.#casts.idle && this.#topics.idle);
    await waitFor('the last messages', drained, { timeoutMs: SHORT_TIMEOUT_MS }).catch(() => undefined);
    await this.#connection.stop((link) => {
      const leaving = this.#topics.converge(link).then(() => link.close(this.#calls.queue));
      return within('the broker', SHORT_TIMEOUT_MS, leaving);
    });
  }

  /** Keeps the calls of a process that has just started from failing while it is still connecting. */
  #firstAttempt(): Promise<void> {
    return within('the first connection', SHORT_TIMEOUT_MS, this.#connection.tried).catch(() => undefined);
  }

  #converge(): void {
    const { link } = this.#connection;
    if (!link) return;
    within('the broker to declare a queue', DECLARE_TIMEOUT_MS, this.#topics.converge(link)).catch((error) =>
      link.end(error),
    );
  }

  #announce(): void {
    // A topic may have been added in the moment between the link's preparation and now.
    this.#converge();
    this.#casts.flush();
    for (const listener of this.#closing ? [] : this.#listeners) {
      try {
        listener();
      } catch (error) {
        this.#log.error(`Could not act on a new connection: ${messageOf(error)}`);
      }
    }
  }
}

/** amqplib would write a longer name as a broken frame, and the broker would close the connection. */
function checkTopic(topic: string): void {
  if (!topic || !fitsName(topic)) throw new Error(`A topic must have 1 to ${MAX_NAME_BYTES} bytes.`);
}
