import { messageOf } from '../../runtime/failure.js';
import type { Log } from '../../runtime/log.js';
import { within } from '../../runtime/wait.js';
import { decodeReply, encodeRequest, newId, type Reply } from './envelope.js';
import type { Link } from './link.js';
import { declareReplyQueue, hasExclusiveReplyQueue, type Topology } from './topology.js';
import { PROBE } from './watchdog.js';

/** The calls that wait for an answer, and the queue that the answers come to. */
export class Calls {
  readonly #topology: Topology;
  readonly #log: Log;
  readonly #waiting = new Map<string, { resolve(result: unknown): void; reject(error: unknown): void }>();
  #queue = `reply_${newId()}`;

  constructor(topology: Topology, log: Log) {
    this.#topology = topology;
    this.#log = log;
  }

  get queue(): string {
    return this.#queue;
  }

  async attach(link: Link): Promise<void> {
    link.signal.addEventListener('abort', () => {
      const error = new Error('The connection to RabbitMQ ended before the answer came.');
      for (const call of this.#waiting.values()) call.reject(error);
    });
    if (hasExclusiveReplyQueue(this.#topology)) this.#queue = `reply_${newId()}`;
    try {
      await declareReplyQueue(link.model, this.#topology, this.#queue);
      await link.consume(this.#queue, (body, done) => {
        done('taken');
        if (!body.equals(PROBE)) this.#receive(body);
      });
    } catch (error) {
      // In a cluster, the old name may be stuck on a node that is down.
      this.#queue = `reply_${newId()}`;
      throw error;
    }
  }

  async call(link: Link, topic: string, method: string, args: unknown, timeoutMs: number): Promise<unknown> {
    const id = newId();
    const body = encodeRequest(method, args, { id, queue: this.#queue });
    // An overloaded server takes the oldest calls first. They expire at half the timeout, so that it does not spend all
    // its time on calls whose callers are about to give up.
    const expiresMs = Math.ceil(timeoutMs / 2);
    const answer = new Promise((resolve, reject) => {
      this.#waiting.set(id, { resolve, reject });
      // Mandatory, as with oslo's `at_least_once`: after a broker's restart the server's queue may not be back
      // yet, and the caller should learn that now rather than at its deadline.
      link
        .publish({ exchange: this.#topology.exchange, routingKey: topic, body, mandatory: true, expiresMs })
        .then((routed) => routed || reject(new Error(`Nothing answers ${method} on ${topic}.`)), reject);
    });
    try {
      return await within(`the answer to ${method}`, timeoutMs, answer);
    } finally {
      this.#waiting.delete(id);
    }
  }

  #receive(body: Buffer): void {
    let reply: Reply;
    try {
      reply = decodeReply(body);
    } catch (error) {
      this.#log.warn(`Dropped a reply: ${messageOf(error)}`);
      return;
    }
    const call = this.#waiting.get(reply.id);
    if (!call) this.#log.info('Dropped a reply: No call waits for it.');
    else if (reply.kind === 'result') call.resolve(reply.result);
    else if (reply.kind === 'failure') call.reject(reply.error);
  }
}
