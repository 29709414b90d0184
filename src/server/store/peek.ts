/** Looks at a database without `Store.open`, which would make it and its tables. */
import { Kysely, sql } from 'kysely';
import type { DatabaseUrl } from '../../model/database-url.js';
import { messageOf, SetupError } from '../../runtime/failure.js';
import { cannotOpen, StoreUnavailable } from './failures.js';
import type { Tables } from './tables.js';

/** The ids are absent if no server has run on the database. Older servers wrote only the key's. */
export interface DatabaseIdentity {
  readonly cloudId: string | undefined;
  readonly keyId: string | undefined;
  readonly provider: string | undefined;
}

type Fact = Tables['facts'];

export async function peekIdentity(place: string | DatabaseUrl): Promise<DatabaseIdentity> {
  const facts = await (typeof place === 'string' ? factsInSqlite(place) : factsInMariadb(place));
  const fact = (name: Fact['name']): string | undefined => facts.find((each) => each.name === name)?.value;
  return { cloudId: fact('cloud_id'), keyId: fact('psk_key_id'), provider: fact('provider') };
}

async function factsInSqlite(path: string): Promise<Fact[]> {
  const { peekSqlite } = await import('./sqlite.js');
  try {
    const facts = peekSqlite(path, (database) =>
      database.prepare("select 1 from sqlite_master where name = 'facts'").get()
        ? database.prepare<[], Fact>('select name, value from facts').all()
        : [],
    );
    return facts ?? [];
  } catch (error) {
    if (!(error instanceof StoreUnavailable)) throw error;
    throw new SetupError(`Cannot open ${path}. ${messageOf(error)}. Check the disk, or restore a backup.`);
  }
}

async function factsInMariadb(url: DatabaseUrl): Promise<Fact[]> {
  const db = new Kysely<Tables>({ dialect: (await import('./mariadb.js')).mariadbDialect(url, 'read') });
  try {
    const { rows } = await sql`show tables like 'facts'`.execute(db);
    return rows.length > 0 ? await db.selectFrom('facts').selectAll().execute() : [];
  } catch (error) {
    throw cannotOpen(url, error);
  } finally {
    await db.destroy();
  }
}
