/**
 * The health check of the database.
 *
 * A database that is full or read-only still answers reads, and a damaged page fails only the statement that needs it.
 * So the check writes, and a fault that any transaction has met counts until a test shows that it has passed. Recovery
 * does not depend on client traffic, which a load balancer would have stopped sending.
 */
import { sql } from 'kysely';
import { StorageFault } from './failures.js';
import type { Db } from './tables.js';

/** Tests of a database's storage. Each rejects with a `StorageFault`, and changes nothing. */
export interface Storage {
  /** Absent where the disk is another machine's. */
  checkDisk?(): Promise<void>;
  /** Reads the whole database. */
  checkIntegrity(): Promise<void>;
}

/** The health check needs no token, so its result is cached to keep a client from loading the disk. */
const RESULT_CACHE_MS = 1000;
/** Where the free space cannot be seen, a small write may fit although the disk is still full. */
const DISK_FULL_HOLD_MS = 10_000;

export class Health {
  readonly #storage: Storage;
  readonly #write: (work: (db: Db) => Promise<unknown>) => Promise<unknown>;
  #corrupt = false;
  #full: { readonly fault: StorageFault; readonly until: number } | undefined;
  #result: { readonly outcome: Promise<void>; until: number } | undefined;

  constructor(storage: Storage, write: (work: (db: Db) => Promise<unknown>) => Promise<unknown>) {
    this.#storage = storage;
    this.#write = write;
  }

  /** Call this with the error of every failed transaction, except that of the check itself. */
  note(error: unknown): void {
    if (!(error instanceof StorageFault)) return;
    this.#corrupt ||= error.kind === 'corrupt';
    if (error.kind === 'full' && !this.#storage.checkDisk) {
      this.#full = { fault: error, until: performance.now() + DISK_FULL_HOLD_MS };
    }
    this.#result = { outcome: Promise.reject(error), until: performance.now() + RESULT_CACHE_MS };
    this.#result.outcome.catch(() => undefined);
  }

  /** Rejects with the cause. */
  check(): Promise<void> {
    if (this.#result && performance.now() < this.#result.until) return this.#result.outcome;
    const outcome = this.#test().finally(() => (result.until = performance.now() + RESULT_CACHE_MS));
    const result = { outcome, until: Number.POSITIVE_INFINITY };
    this.#result = result;
    return outcome;
  }

  async #test(): Promise<void> {
    if (this.#full && performance.now() < this.#full.until) throw this.#full.fault;
    await this.#storage.checkDisk?.();
    if (this.#corrupt) await this.#storage.checkIntegrity();
    this.#corrupt = false;
    // The check needs no token, so its write must leave nothing behind.
    await this.#write(async (db) => {
      await sql`replace into facts (name, value) values ('checked_at', ${`${Date.now()}`})`.execute(db);
      await sql`delete from facts where name = 'checked_at'`.execute(db);
    });
  }
}
