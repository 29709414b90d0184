/**
 * What a stock server lists for this host. It has one call for all routers, which is costly and under `ovn` also hands
 * the caller every router that has no host. So an answer is shared, and is kept until there is a reason to ask again.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { type Bus, call } from '../../../bus/bus.js';
import { SERVER_TOPIC } from '../../../contract/methods.js';
import { servicesOnHost } from '../../../contract/stock.js';
import { Batcher } from '../../../runtime/batcher.js';
import { groupBy } from '../../../runtime/group-by.js';
import type { HintKind } from '../server-link.js';

export interface ListingTimeouts {
  /** How long an answer serves for `routerIds`. */
  readonly keepMs: number;
  /** The server also says "nothing" while it has lost sight of the agent. This is how long it must go on saying so. */
  readonly emptyMs: number;
  /** The same for a router that the server has sent a hint about, which it does only to an agent that it knows. */
  readonly hintedEmptyMs: number;
}

export class Listing {
  readonly #timeouts: ListingTimeouts;
  readonly #asking: Batcher<null, void>;
  #routers = new Map<string, readonly unknown[]>();
  #askedAt = Number.NEGATIVE_INFINITY;
  /** When the first of an unbroken run of empty answers came. */
  #emptySince: number | undefined;
  /** How many reasons to ask there have been, and how many of those an answer has followed. */
  #reasons = 1;
  #answered = 0;
  /** What hints have said of routers, until an answer that is not empty has followed. */
  readonly #hinted = new Set<string>();
  readonly #removed = new Set<string>();

  constructor(bus: Bus, host: string, timeouts: ListingTimeouts) {
    this.#timeouts = timeouts;
    this.#asking = new Batcher(
      () => this.#ask(bus, host),
      () => false,
    );
    bus.onConnect(() => this.outdate());
  }

  outdate(): void {
    this.#reasons += 1;
  }

  /** A removal is taken at its word: asking would bring the router back before it could be given to another host. */
  onHint(routerId: string, kind: HintKind): void {
    if (kind === 'removed') {
      this.#removed.add(routerId);
      this.#routers.delete(routerId);
    } else {
      this.#removed.delete(routerId);
      this.#hinted.add(routerId);
      this.outdate();
    }
  }

  async routerIds(): Promise<string[]> {
    const unsure = this.#emptySince !== undefined && this.#emptyFor < this.#timeouts.emptyMs;
    if (unsure || this.#age >= this.#timeouts.keepMs) this.outdate();
    await this.#refresh();
    return [...this.#routers.keys()];
  }

  /** Null on evidence that the host should have none for this router. */
  async servicesOf(routerId: string): Promise<readonly unknown[] | null> {
    const { emptyMs, hintedEmptyMs } = this.#timeouts;
    for (;;) {
      if (this.#removed.has(routerId)) return null;
      await this.#refresh();
      const services = this.#routers.get(routerId);
      const hinted = this.#hinted.has(routerId);
      const lackingMs = (hinted ? hintedEmptyMs : emptyMs) - this.#emptyFor;
      if (services || this.#emptySince === undefined || lackingMs <= 0) return services ?? null;
      // The pauses between questions double, for as long as the caller keeps trying.
      const pauseMs = Math.min(lackingMs, Math.max(this.#emptyFor, hintedEmptyMs)) - this.#age;
      if (pauseMs > 0 && !hinted) throw new Error('the server lists nothing at all for this host, which may pass');
      if (pauseMs > 0) await sleep(pauseMs);
      else this.outdate();
    }
  }

  get #age(): number {
    return performance.now() - this.#askedAt;
  }

  /** Not above 0 until there is a second empty answer. */
  get #emptyFor(): number {
    return this.#emptySince === undefined ? 0 : this.#askedAt - this.#emptySince;
  }

  async #refresh(): Promise<void> {
    if (this.#answered < this.#reasons) await this.#asking.run([null]);
  }

  async #ask(bus: Bus, host: string): Promise<void> {
    const [reasons, askedAt] = [this.#reasons, performance.now()];
    if (this.#answered === reasons) return;
    const removed = [...this.#removed];
    const services = await call(bus, SERVER_TOPIC, servicesOnHost, { host });
    this.#routers = groupBy(services, ({ router_id }) => router_id);
    if (services.length > 0) {
      for (const id of removed) this.#removed.delete(id);
      if (reasons === this.#reasons) this.#hinted.clear();
    }
    for (const id of this.#removed) this.#routers.delete(id);
    this.#emptySince = services.length > 0 ? undefined : (this.#emptySince ?? performance.now());
    [this.#answered, this.#askedAt] = [reasons, askedAt];
  }
}
