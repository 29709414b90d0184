import { setTimeout as sleep } from 'node:timers/promises';
import { Kysely, sql } from 'kysely';
import type { DatabaseUrl } from '../../model/database-url.js';
import { codeOf, messageOf, SetupError } from '../../runtime/failure.js';
import { Conflict, StoreUnavailable } from './failures.js';
import { migrate } from './migrate.js';
import type { Db, Tables } from './tables.js';

/** How long a transaction is tried again before the database counts as too busy. */
const CONFLICT_PATIENCE_MS = 15_000;

/** The database. Work given to it must not wait on the network: it holds a transaction open. */
export class Store {
  /** Whether other servers may be using it. */
  readonly shared: boolean;
  readonly #reader: Db;
  readonly #writer: Db;

  private constructor(reader: Db, writer: Db, shared: boolean) {
    this.#reader = reader;
    this.#writer = writer;
    this.shared = shared;
  }

  /** Opens a SQLite file, which it makes if need be, or a MariaDB database, and brings it to the newest format. */
  static open(place: string | DatabaseUrl): Promise<Store> {
    return typeof place === 'string' ? Store.#openSqlite(place) : Store.#openMariadb(place);
  }

  /** Logs in, and changes nothing. */
  static async greet(url: DatabaseUrl): Promise<void> {
    const db = new Kysely({ dialect: (await import('./mariadb.js')).mariadbDialect(url, 'read') });
    await sql`select 1`.execute(db).finally(() => db.destroy());
  }

  static async #openSqlite(path: string): Promise<Store> {
    const { sqliteDialect } = await import('./sqlite.js');
    try {
      const db = new Kysely<Tables>({ dialect: sqliteDialect(path) });
      await migrate(db, '');
      return new Store(db, db, false);
    } catch (error) {
      if (!codeOf(error)?.startsWith('SQLITE_')) throw error;
      throw new SetupError(`Cannot open ${path}: ${messageOf(error)}. Check the disk, or restore a backup.`);
    }
  }

  static async #openMariadb(url: DatabaseUrl): Promise<Store> {
    const { mariadbDialect, TABLE_OPTIONS } = await import('./mariadb.js');
    const connect = (purpose: Parameters<typeof mariadbDialect>[1]): Db =>
      new Kysely<Tables>({ dialect: mariadbDialect(url, purpose) });
    const schema = connect('migrate');
    try {
      await migrate(schema, TABLE_OPTIONS);
    } catch (error) {
      if (error instanceof SetupError && !(error instanceof StoreUnavailable)) throw error;
      const where = url.socketPath ?? `${url.host}:${url.port}`;
      throw new StoreUnavailable(
        `Cannot open the database ${url.database} at ${where}. ${messageOf(error)}. Check [database] connection.`,
        !(error instanceof StoreUnavailable) || error.lasting,
      );
    } finally {
      await schema.destroy();
    }
    return new Store(connect('read'), connect('write'), true);
  }

  /** Everything that `work` reads is from one moment. */
  read<T>(work: (db: Db) => Promise<T>): Promise<T> {
    return this.#reader.transaction().setAccessMode('read only').execute(work);
  }

  /** For reads that need not be from one moment, such as a single statement. It saves two round trips. */
  glance<T>(work: (db: Db) => Promise<T>): Promise<T> {
    return work(this.#reader);
  }

  /** All or nothing, and on disk when it resolves. `work` is run again after a conflict, so it has no other effects. */
  async write<T>(work: (db: Db) => Promise<T>): Promise<T> {
    let deadline = performance.now() + CONFLICT_PATIENCE_MS;
    for (let attempt = 1; ; attempt++) {
      const queuedAt = performance.now();
      try {
        return await this.#writer.transaction().execute((db) => {
          // The wait for a connection has a limit of its own.
          deadline += performance.now() - queuedAt;
          return work(db);
        });
      } catch (error) {
        if (!(error instanceof Conflict)) throw error;
        if (performance.now() > deadline) throw new StoreUnavailable(`The database is too busy: ${error.message}`);
        await sleep(Math.random() * Math.min(2 ** attempt, 200));
      }
    }
  }

  /** Leaves nothing of deleted or overwritten values in SQLite's files. MariaDB offers no such thing. */
  async scrub(): Promise<void> {
    if (this.shared) return;
    await sql`vacuum`.execute(this.#writer);
    await sql`pragma wal_checkpoint(truncate)`.execute(this.#writer);
  }

  async close(): Promise<void> {
    for (const db of new Set([this.#reader, this.#writer])) await db.destroy();
  }
}
