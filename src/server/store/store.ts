import { Kysely } from 'kysely';
import { codeOf, messageOf, SetupError } from '../../runtime/failure.js';
import { migrate } from './migrate.js';
import type { Db, Tables } from './tables.js';

/** The database. Work given to it must not wait on the network: it holds a transaction open. */
export class Store {
  readonly #db: Db;

  private constructor(db: Db) {
    this.#db = db;
  }

  /** Makes the database if there is none, and brings it to the newest format. */
  static async open(path: string): Promise<Store> {
    const { sqliteDialect } = await import('./sqlite.js');
    try {
      const db = new Kysely<Tables>({ dialect: sqliteDialect(path) });
      await migrate(db);
      return new Store(db);
    } catch (error) {
      if (!codeOf(error)?.startsWith('SQLITE_')) throw error;
      throw new SetupError(`Cannot open ${path}: ${messageOf(error)}. Check the disk, or restore a backup.`);
    }
  }

  /** Everything that `work` reads is from one moment. */
  read<T>(work: (db: Db) => Promise<T>): Promise<T> {
    return this.#db.transaction().setAccessMode('read only').execute(work);
  }

  /** All or nothing, and on disk when it resolves. */
  write<T>(work: (db: Db) => Promise<T>): Promise<T> {
    return this.#db.transaction().execute(work);
  }

  close(): Promise<void> {
    return this.#db.destroy();
  }
}
