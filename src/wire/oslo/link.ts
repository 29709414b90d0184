import { setMaxListeners } from 'node:events';
import { createSecureContext, type SecureContext, type ConnectionOptions as TlsOptions } from 'node:tls';
import { type Channel, type ChannelModel, type ConfirmChannel, connect, type Message } from 'amqplib';
import { certificateFault, defaultAuthorities } from '../../runtime/authorities.js';
import { codeOf, messageOf } from '../../runtime/failure.js';
import type { Broker } from './transport-url.js';

/** PEM texts. Without `ca`, the system's authorities are trusted. */
export interface Tls {
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
  /** Whether the certificate must have the broker's name or address. It must, unless this is false. */
  readonly checkName?: boolean;
}

export interface LinkOptions {
  readonly broker: Broker;
  readonly virtualHost: string;
  readonly heartbeatSeconds: number;
  readonly tls: Tls | undefined;
  /** The broker has stopped reading (a memory or disk alarm), with its reason, or has resumed. */
  readonly onBlocked: (reason: string | undefined) => void;
}

export interface Outgoing {
  readonly exchange: string;
  readonly routingKey: string;
  readonly body: Buffer;
  readonly mandatory?: boolean;
  readonly expiresMs?: number;
}

/** `done` makes room for the next message. Without it, the broker delivers this one again when the link ends. */
export type Receiver = (body: Buffer, done: (outcome: 'taken' | 'requeue') => void) => void;

/** For each queue. A message counts until it is done, so this also bounds how many are handled at once. */
export const PREFETCH = 64;
const PROPERTIES = { contentType: 'application/json', contentEncoding: 'utf-8', deliveryMode: 2, priority: 0 };

/**
 * One AMQP connection. Any fault ends all of it, be it of the socket, a channel or a consumer, so that there
 * is a single way to recover: make another.
 */
export class Link {
  readonly model: ChannelModel;
  readonly #lifetime: AbortController;
  readonly #publisher: ConfirmChannel;
  readonly #consumer: Channel;
  readonly #unconfirmed = new Set<{ readonly body: Buffer; returned: boolean }>();
  #blocked = false;

  private constructor(lifetime: AbortController, model: ChannelModel, publisher: ConfirmChannel, consumer: Channel) {
    this.#lifetime = lifetime;
    this.model = model;
    this.#publisher = publisher;
    this.#consumer = consumer;
    publisher.on('return', (message) => this.#markReturned(message));
  }

  /** Aborting `lifetime` destroys the socket, at any stage. The link aborts it too, with the fault as the reason. */
  static async open(options: LinkOptions, lifetime: AbortController): Promise<Link> {
    setMaxListeners(0, lifetime.signal);
    const end = (error?: Error): void => lifetime.abort(error ?? new Error('The broker closed the connection.'));
    const model = await logIn(options, lifetime.signal);
    model.on('error', end).on('close', end);
    const publisher = (await model.createConfirmChannel()).on('error', end);
    const consumer = (await model.createChannel()).on('error', end);
    await consumer.prefetch(PREFETCH);
    const link = new Link(lifetime, model, publisher, consumer);
    const setBlocked = (reason?: string): void => {
      link.#blocked = reason !== undefined;
      options.onBlocked(reason);
    };
    model.on('blocked', setBlocked).on('unblocked', () => setBlocked());
    return link;
  }

  /** Aborted once the link has ended. */
  get signal(): AbortSignal {
    return this.#lifetime.signal;
  }

  get blocked(): boolean {
    return this.#blocked;
  }

  /** Resolves once the broker has confirmed the message: with false if it is mandatory and found no queue. */
  publish({ exchange, routingKey, body, mandatory = false, expiresMs }: Outgoing): Promise<boolean> {
    const entry = { body, returned: false };
    if (mandatory) this.#unconfirmed.add(entry);
    return new Promise<boolean>((resolve, reject) => {
      this.#publisher.publish(
        exchange,
        routingKey,
        body,
        { ...PROPERTIES, mandatory, expiration: expiresMs },
        (error) =>
          error
            ? reject(new Error(`RabbitMQ did not take the message: ${messageOf(error)}.`))
            : resolve(!entry.returned),
      );
    }).finally(() => this.#unconfirmed.delete(entry));
  }

  /** Gives the function that stops the deliveries. */
  async consume(queue: string, receive: Receiver): Promise<() => Promise<unknown>> {
    const { consumerTag } = await this.#consumer.consume(queue, (message) => {
      if (message) receive(message.content, (outcome) => this.#settle(message, outcome));
      else this.end(new Error(`The broker stopped delivering from ${queue}; the queue was deleted or its node lost.`));
    });
    return () => this.#consumer.cancel(consumerTag);
  }

  /**
   * Closes the connection cleanly. This never resolves if the broker is blocked or gone. Acknowledgements go out first.
   */
  async close(ownQueue: string): Promise<void> {
    await this.#consumer.close();
    await this.#publisher.deleteQueue(ownQueue);
    await this.model.close();
  }

  end(reason: unknown): void {
    this.#lifetime.abort(reason);
  }

  #settle(message: Message, outcome: 'taken' | 'requeue'): void {
    try {
      if (outcome === 'taken') this.#consumer.ack(message);
      else this.#consumer.reject(message, true);
    } catch {
      // The channel has closed, and the broker has taken the message back.
    }
  }

  /**
   * A returned message arrives before its confirmation and has no delivery tag. It is matched by its body, which holds
   * a unique id.
   */
  #markReturned({ content }: Message): void {
    for (const entry of this.#unconfirmed) entry.returned ||= entry.body.equals(content);
  }
}

async function logIn(options: LinkOptions, signal: AbortSignal): Promise<ChannelModel> {
  const { broker, virtualHost, heartbeatSeconds: heartbeat, tls } = options;
  // amqplib decodes the name once more.
  const vhost = encodeURIComponent(virtualHost);
  // It hands these on to the socket. It has no other way to end one whose peer is silent.
  const socket = { ...(tls && tlsOptions(tls)), signal, noDelay: true, keepAlive: true, keepAliveDelay: 60_000 };
  try {
    return await connect({ ...broker, protocol: tls ? 'amqps' : 'amqp', vhost, heartbeat }, socket);
  } catch (error) {
    throw new Error(explain(error));
  }
}

/** Parsing the system's authorities blocks the process for too long to repeat it at each attempt of an outage. */
const contexts = new WeakMap<Tls, SecureContext>();

function tlsOptions(tls: Tls): TlsOptions {
  const { ca, cert, key, checkName = true } = tls;
  const secureContext = contexts.get(tls) ?? createSecureContext({ ca: ca ?? defaultAuthorities(), cert, key });
  contexts.set(tls, secureContext);
  return { secureContext, ...(!checkName && { checkServerIdentity: () => undefined }) };
}

const CERTIFICATE_REMEDIES = {
  authority:
    "No trusted authority has signed the broker's certificate. OpenStack's services accept any while ssl_ca_file is " +
    "empty, but Culvert does not, as keys pass through the broker. Give the authority's file as [oslo_messaging_rabbit] ssl_ca_file.",
  name: 'Use a name or address that the certificate has, or set [oslo_messaging_rabbit] ssl_enforce_hostname_verification = false.',
} as const;

function explain(error: unknown): string {
  const message = messageOf(error);
  const fault = certificateFault(message);
  if (fault) return `${message}. ${CERTIFICATE_REMEDIES[fault]}`;
  if (message.includes('ACCESS-REFUSED')) return 'The broker refused the user name or password of transport_url.';
  if (message.includes('Expected ConnectionOpenOk')) {
    return 'The virtual host of transport_url does not exist, is down, or is closed to this user.';
  }
  // When all the addresses of a name fail, Node's error has only a code.
  return message || (codeOf(error) ?? 'The connection failed.');
}
