/** Looks at a database without `Store.open`, which would make it and its tables. */
import { Kysely, sql } from 'kysely';
import type { DatabaseUrl } from '../../model/database-url.js';
import { messageOf, SetupError } from '../../runtime/failure.js';
import { cannotOpen, StoreUnavailable } from './failures.js';
import { type Schema, schemaOf } from './migrate.js';
import type { Tables } from './tables.js';

/** The ids are absent if no server has run on the database. Older servers wrote only the key's. */
export interface DatabaseIdentity {
  readonly cloudId: string | undefined;
  readonly keyId: string | undefined;
  readonly provider: string | undefined;
}

/** Gives a table's rows, and none if the table does not exist. */
export type ReadTable = <T extends keyof Tables>(table: T) => Promise<Tables[T][]>;

export async function peekIdentity(place: string | DatabaseUrl): Promise<DatabaseIdentity> {
  const facts = await peek(place, (read) => read('facts'));
  const fact = (name: Tables['facts']['name']): string | undefined => facts.find((each) => each.name === name)?.value;
  return { cloudId: fact('cloud_id'), keyId: fact('psk_key_id'), provider: fact('provider') };
}

export function peekSchema(place: string | DatabaseUrl): Promise<Schema> {
  // In this order, as a migration is declared before it is applied.
  return peek(place, async (read) => schemaOf(await read('kysely_migration'), await read('migration_compatibility')));
}

export function peek<T>(place: string | DatabaseUrl, work: (read: ReadTable) => Promise<T>): Promise<T> {
  return typeof place === 'string' ? inSqlite(place, work) : inMariadb(place, work);
}

async function inSqlite<T>(path: string, work: (read: ReadTable) => Promise<T>): Promise<T> {
  const { peekSqlite } = await import('./sqlite.js');
  const read = async <Table extends keyof Tables>(table: Table): Promise<Tables[Table][]> =>
    peekSqlite(path, (database) =>
      database.prepare('select 1 from sqlite_master where name = ?').get(table)
        ? database.prepare<[], Tables[Table]>(`select * from ${table}`).all()
        : [],
    ) ?? [];
  try {
    return await work(read);
  } catch (error) {
    if (!(error instanceof StoreUnavailable)) throw error;
    throw new SetupError(`Cannot open ${path}. ${messageOf(error)}. Check the disk, or restore a backup.`);
  }
}

async function inMariadb<T>(url: DatabaseUrl, work: (read: ReadTable) => Promise<T>): Promise<T> {
  const db = new Kysely<Tables>({ dialect: (await import('./mariadb.js')).mariadbDialect(url, 'read') });
  const read = async <Table extends keyof Tables>(table: Table): Promise<Tables[Table][]> => {
    const { rows } = await sql`show tables like ${table}`.execute(db);
    return rows.length > 0 ? (await sql<Tables[Table]>`select * from ${sql.table(table)}`.execute(db)).rows : [];
  };
  try {
    return await work(read);
  } catch (error) {
    throw cannotOpen(url, error);
  } finally {
    await db.destroy();
  }
}
