import pLimit, { type LimitFunction } from 'p-limit';
import type { Log } from '../../runtime/log.js';
import { Dispatcher, type Methods } from './dispatcher.js';
import type { Link, Receiver } from './link.js';
import { declareTopic, type Topology } from './topology.js';

interface Subscriptions {
  readonly changes: LimitFunction;
  readonly cancels: Map<string, () => Promise<unknown>>;
}

/**
 * The topics that are served, and their consumers. A message is acknowledged after it is handled, whereas oslo does so
 * before. So a call that a server was handling when it died goes to another, and does not time out.
 */
export class Topics {
  readonly #topology: Topology;
  readonly #log: Log;
  readonly #dispatcher: Dispatcher;
  readonly #served = new Map<string, { readonly methods: Methods }>();
  readonly #subscriptions = new WeakMap<Link, Subscriptions>();
  #handling = 0;

  constructor(topology: Topology, log: Log) {
    this.#topology = topology;
    this.#log = log;
    this.#dispatcher = new Dispatcher(log);
  }

  get idle(): boolean {
    return this.#handling === 0;
  }

  /** Gives the function that takes the topic away again, unless it has been added anew since. */
  add(topic: string, methods: Methods): () => void {
    const entry = { methods };
    this.#served.set(topic, entry);
    return () => void (this.#served.get(topic) === entry && this.#served.delete(topic));
  }

  clear(): void {
    this.#served.clear();
  }

  consumedOn(link: Link): boolean {
    return [...this.#served.keys()].every((topic) => this.#subscriptions.get(link)?.cancels.has(topic));
  }

  /** Makes the link consume the served topics and no others. */
  converge(link: Link): Promise<void> {
    const subscriptions = this.#subscriptions.get(link) ?? { changes: pLimit(1), cancels: new Map() };
    this.#subscriptions.set(link, subscriptions);
    return subscriptions.changes(async () => {
      // Topics come and go while the broker is asked, so each step looks afresh.
      while (await this.#step(link, subscriptions));
    });
  }

  async #step(link: Link, { cancels }: Subscriptions): Promise<boolean> {
    for (const [topic, cancel] of cancels) {
      if (this.#served.has(topic)) continue;
      cancels.delete(topic);
      await cancel();
      return true;
    }
    const topic = [...this.#served.keys()].find((name) => !cancels.has(name));
    if (topic === undefined) return false;
    await declareTopic(link.model, this.#topology, topic, this.#log);
    cancels.set(topic, await link.consume(topic, this.#receiver(link, topic)));
    return true;
  }

  #receiver(link: Link, topic: string): Receiver {
    return (body, done) => {
      const served = this.#served.get(topic);
      if (!served) return done('requeue');
      this.#handling += 1;
      void this.#dispatcher.dispatch(link, topic, served.methods, body).then(() => {
        this.#handling -= 1;
        done('taken');
      });
    };
  }
}
