import { messageOf } from '../../runtime/failure.js';
import type { Log } from '../../runtime/log.js';
import { encodeRequest, toJson } from './envelope.js';
import type { Link } from './link.js';

export const MAX_BACKLOG = 10_000;
const MAX_BACKLOG_BYTES = 32 * 1024 * 1024;
/** The rest wait here rather than in the socket's buffer, which has no bound. */
const MAX_UNCONFIRMED = 256;
/** A cast that makes the broker close the channel must not do so for ever. */
const MAX_ATTEMPTS = 3;

interface Cast {
  readonly topic: string;
  readonly body: Buffer;
  readonly attempts: number;
}

export interface CastsOptions {
  readonly exchange: string;
  readonly log: Log;
  readonly link: () => Pick<Link, 'blocked' | 'publish'> | undefined;
}

/**
 * Casts on their way to the broker. Identical queued casts are sent once. If too many are queued, the oldest are
 * dropped.
 */
export class Casts {
  readonly #options: CastsOptions;
  readonly #backlog = new Map<string, Cast>();
  #bytes = 0;
  #unconfirmed = 0;
  #overflowing = false;

  constructor(options: CastsOptions) {
    this.#options = options;
  }

  get idle(): boolean {
    return this.#backlog.size === 0 && this.#unconfirmed === 0;
  }

  add(topic: string, method: string, args: unknown): void {
    this.#keep(toJson([topic, method, args]), { topic, body: encodeRequest(method, args), attempts: 0 });
    this.flush();
  }

  flush(): void {
    const link = this.#options.link();
    if (!link || link.blocked) return;
    for (const [key, cast] of this.#backlog) {
      if (this.#unconfirmed >= MAX_UNCONFIRMED) return;
      this.#remove(key);
      this.#unconfirmed += 1;
      void link
        .publish({ exchange: this.#options.exchange, routingKey: cast.topic, body: cast.body })
        .catch((error) => this.#retry(key, cast, error))
        .then(() => {
          this.#unconfirmed -= 1;
          this.flush();
        });
    }
    this.#overflowing = false;
  }

  #retry(key: string, cast: Cast, error: unknown): void {
    const attempts = cast.attempts + 1;
    if (attempts < MAX_ATTEMPTS) this.#keep(key, { ...cast, attempts });
    else this.#options.log.warn(`Dropped a cast to ${cast.topic}: ${messageOf(error)}`);
  }

  /** A repeat moves to the end, so that of two casts that undo each other the later one still comes last. */
  #keep(key: string, cast: Cast): void {
    this.#remove(key);
    this.#backlog.set(key, cast);
    this.#bytes += cast.body.length;
    while (this.#backlog.size > MAX_BACKLOG || this.#bytes > MAX_BACKLOG_BYTES) {
      if (!this.#overflowing) this.#options.log.warn('Too many casts wait for RabbitMQ; dropping the oldest.');
      this.#overflowing = true;
      const [oldest = key] = this.#backlog.keys();
      this.#remove(oldest);
    }
  }

  #remove(key: string): void {
    this.#bytes -= this.#backlog.get(key)?.body.length ?? 0;
    this.#backlog.delete(key);
  }
}
