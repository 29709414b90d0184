/**
 * Leases in the database, which let one server at a time do a job.
 *
 * A lease is a row with a holder and an expiry time, taken by compare-and-swap. The holder stops using it a margin
 * before it expires, so two servers never hold it at once as long as their clocks agree to within that margin.
 */
import { randomUUID } from 'node:crypto';
import type { ServerContext } from './context.js';

const LEASE_MS = 15_000;
export const RENEW_MS = 3000;
/** What a holder leaves unused at the end of its lease, for the difference between clocks. */
const MARGIN_MS = 3000;

export class Lease {
  readonly #context: ServerContext;
  readonly #name: string;
  readonly #holder = randomUUID();
  #heldUntil = 0;

  constructor(context: ServerContext, name: string) {
    this.#context = context;
    this.#name = name;
  }

  get held(): boolean {
    return performance.now() < this.#heldUntil;
  }

  /** Takes the lease if it is free, or renews it. */
  async take(): Promise<boolean> {
    const [name, holder] = [this.#name, this.#holder];
    const askedAt = performance.now();
    const taken = await this.#context.store.write(async (db) => {
      const now = this.#context.now();
      const ours = { holder, expires_at: now + LEASE_MS };
      const row = await db.selectFrom('leases').selectAll().where('name', '=', name).executeTakeFirst();
      if (row && row.holder !== holder && row.expires_at > now) return false;
      // If two servers insert at once, one violates the primary key and its transaction is run again.
      if (!row)
        return Boolean(
          await db
            .insertInto('leases')
            .values({ name, ...ours })
            .execute(),
        );
      const swap = db
        .updateTable('leases')
        .set(ours)
        .where((where) => where.and(row));
      return (await swap.executeTakeFirstOrThrow()).numUpdatedRows === 1n;
    });
    this.#heldUntil = taken ? askedAt + LEASE_MS - MARGIN_MS : 0;
    return taken;
  }

  async release(): Promise<void> {
    this.#heldUntil = 0;
    const ours = { name: this.#name, holder: this.#holder };
    // If the database is unavailable, the lease simply expires.
    await this.#context.store
      .write((db) =>
        db
          .deleteFrom('leases')
          .where((where) => where.and(ours))
          .execute(),
      )
      .catch(() => undefined);
  }

  /** Runs `work` and renews the lease meanwhile. False if another server holds it. A lost lease is not taken again. */
  async during(work: () => Promise<void>): Promise<boolean> {
    if (!(await this.take())) return false;
    let renewal: Promise<unknown> | undefined;
    const timer = setInterval(() => {
      if (!this.held) return;
      renewal ??= this.take()
        .catch(() => undefined)
        .finally(() => (renewal = undefined));
    }, RENEW_MS);
    try {
      await work();
      return true;
    } finally {
      clearInterval(timer);
      await renewal;
      await this.release();
    }
  }
}
