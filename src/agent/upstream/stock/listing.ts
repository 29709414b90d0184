/**
 * Caches the VPN services that a stock server lists for this host.
 *
 * The server has one call for all routers. It is costly, and under `ovn` it also schedules every router without a host
 * to the caller. So all gateways share one answer, which is kept until a hint or a reconnection invalidates it. The
 * server also answers with an empty list while it has lost sight of the agent, so that removes a gateway only if it
 * persists.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { type Bus, call } from '../../../bus/bus.js';
import { SERVER_TOPIC } from '../../../contract/methods.js';
import { servicesOnHost } from '../../../contract/stock.js';
import { Batcher } from '../../../runtime/batcher.js';
import { groupBy } from '../../../runtime/group-by.js';
import type { HintKind } from '../server-link.js';

export interface ListingTimeouts {
  /** How long `routerIds` may use an answer. */
  readonly keepMs: number;
  /** How long the server must keep answering with an empty list before that is believed. */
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
  /** How often the cache has been invalidated, and how many of those times have been followed by an answer. */
  #invalidations = 1;
  #answered = 0;
  /** The routers that hints have named as changed or removed, until a list that is not empty has followed. */
  readonly #hinted = new Set<string>();
  readonly #removed = new Set<string>();

  constructor(bus: Bus, host: string, timeouts: ListingTimeouts) {
    this.#timeouts = timeouts;
    this.#asking = new Batcher(
      () => this.#ask(bus, host),
      () => false,
    );
    bus.onConnect(() => this.invalidate());
  }

  invalidate(): void {
    this.#invalidations += 1;
  }

  /**
   * A removal is not confirmed with the server, as that would schedule the router here again before another host gets
   * it.
   */
  onHint(routerId: string, kind: HintKind): void {
    if (kind === 'removed') {
      this.#removed.add(routerId);
      this.#routers.delete(routerId);
    } else {
      this.#removed.delete(routerId);
      this.#hinted.add(routerId);
      this.invalidate();
    }
  }

  async routerIds(): Promise<string[]> {
    const unsure = this.#emptySince !== undefined && this.#emptyFor < this.#timeouts.emptyMs;
    if (unsure || this.#age >= this.#timeouts.keepMs) this.invalidate();
    await this.#refresh();
    return [...this.#routers.keys()];
  }

  /** Returns null on evidence that the host should have no service of this router. */
  async servicesOf(routerId: string): Promise<readonly unknown[] | null> {
    const { emptyMs, hintedEmptyMs } = this.#timeouts;
    for (;;) {
      if (this.#removed.has(routerId)) return null;
      await this.#refresh();
      const services = this.#routers.get(routerId);
      const hinted = this.#hinted.has(routerId);
      const remainingMs = (hinted ? hintedEmptyMs : emptyMs) - this.#emptyFor;
      if (services || this.#emptySince === undefined || remainingMs <= 0) return services ?? null;
      // The pauses between calls double, for as long as the caller keeps trying.
      const pauseMs = Math.min(remainingMs, Math.max(this.#emptyFor, hintedEmptyMs)) - this.#age;
      if (pauseMs > 0 && !hinted) throw new Error('the server lists nothing at all for this host, which may pass');
      if (pauseMs > 0) await sleep(pauseMs);
      else this.invalidate();
    }
  }

  get #age(): number {
    return performance.now() - this.#askedAt;
  }

  /** How long the answers have been empty. It is not above 0 until the second empty answer. */
  get #emptyFor(): number {
    return this.#emptySince === undefined ? 0 : this.#askedAt - this.#emptySince;
  }

  async #refresh(): Promise<void> {
    if (this.#answered < this.#invalidations) await this.#asking.run([null]);
  }

  async #ask(bus: Bus, host: string): Promise<void> {
    const [invalidations, askedAt] = [this.#invalidations, performance.now()];
    if (this.#answered === invalidations) return;
    const removed = [...this.#removed];
    const services = await call(bus, SERVER_TOPIC, servicesOnHost, { host });
    this.#routers = groupBy(services, ({ router_id }) => router_id);
    if (services.length > 0) {
      for (const id of removed) this.#removed.delete(id);
      if (invalidations === this.#invalidations) this.#hinted.clear();
    }
    for (const id of this.#removed) this.#routers.delete(id);
    this.#emptySince = services.length > 0 ? undefined : (this.#emptySince ?? performance.now());
    [this.#answered, this.#askedAt] = [invalidations, askedAt];
  }
}
