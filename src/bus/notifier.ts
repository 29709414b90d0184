/** Sends notifications to other services. Unlike a message of the bus, one must not be lost. */
import type { Log } from '../runtime/log.js';
import { within } from '../runtime/wait.js';
import { Connection } from '../wire/oslo/connection.js';
import {
  encodeNotification,
  type Notification,
  type NotificationFormat,
  notificationMessage,
  notificationQueue,
} from '../wire/oslo/notification.js';
import { adaptToFault, declareExchange, declareTopic } from '../wire/oslo/topology.js';
import { type BrokerOptions, settleOptions } from './broker-options.js';

export interface Notifier {
  readonly connected: boolean;
  /** Resolves once all are safe with their receiver. If it rejects, some of them may have arrived. */
  send(notifications: readonly Notification[]): Promise<void>;
  close(): Promise<void>;
}

export interface RabbitNotifierOptions extends BrokerOptions {
  readonly topics: readonly string[];
  readonly format: NotificationFormat;
}

const CONFIRM_TIMEOUT_MS = 10_000;
const CLOSE_TIMEOUT_MS = 1000;

/** It has a connection of its own, since notifications often go to another virtual host or broker. */
export class RabbitNotifier implements Notifier {
  readonly #connection: Connection;
  readonly #exchange: string;
  readonly #queues: readonly string[];
  readonly #format: NotificationFormat;

  constructor(options: RabbitNotifierOptions) {
    const { topology, connection } = settleOptions(options);
    const { log } = options;
    this.#exchange = topology.exchange;
    this.#queues = options.topics.map(notificationQueue);
    this.#format = options.format;
    this.#connection = new Connection({
      ...connection,
      // As oslo does, it makes the queues, so that notifications wait there for a listener that has not started yet.
      prepare: async (link) => {
        await declareExchange(link.model, topology, log);
        for (const queue of this.#queues) await declareTopic(link.model, topology, queue, log);
      },
      adapt: (fault) => adaptToFault(topology, fault, log),
    });
  }

  get connected(): boolean {
    return this.#connection.link?.blocked === false;
  }

  async send(notifications: readonly Notification[]): Promise<void> {
    const { link } = this.#connection;
    if (!link) throw new Error('There is no connection to RabbitMQ.');
    const publish = async (notification: Notification, queue: string): Promise<void> => {
      const body = encodeNotification(notification, this.#format, queue);
      const routed = await link.publish({ exchange: this.#exchange, routingKey: queue, body, mandatory: true });
      if (!routed) throw new Error(`The queue ${queue} is gone.`);
    };
    try {
      const confirmed = Promise.all(notifications.flatMap((each) => this.#queues.map((queue) => publish(each, queue))));
      await within('RabbitMQ to confirm the notifications', CONFIRM_TIMEOUT_MS, confirmed);
    } catch (error) {
      // The next link declares the queues again, and may lead to a node that works.
      link.end(error);
      throw error;
    }
  }

  close(): Promise<void> {
    return this.#connection.stop((link) => within('the broker', CLOSE_TIMEOUT_MS, link.model.close()));
  }
}

/** oslo's driver `log`. It writes what `next`, if there is one, has sent. */
export function loggingNotifier(log: Log, next?: Notifier): Notifier {
  return {
    get connected() {
      return next?.connected ?? true;
    },
    async send(notifications) {
      await next?.send(notifications);
      for (const each of notifications) log.info({ notification: notificationMessage(each) }, each.eventType);
    },
    close: async () => next?.close(),
  };
}
