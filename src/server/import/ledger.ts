/** What each object looked like when an import last wrote it. Servers never read this; the first import makes it. */
import { sql } from 'kysely';
import { TABLE_OPTIONS } from '../store/mariadb.js';
import { inBatches } from '../store/rows.js';
import type { Store } from '../store/store.js';
import type { Db } from '../store/tables.js';

export const LEDGER = 'imported';

type Ledger = { [LEDGER]: { item: string; digest: string } };

/** By key. */
export type Digests = ReadonlyMap<string, string>;

export function makeLedger(store: Store): Promise<void> {
  return store.write((db) =>
    db.schema
      .createTable(LEDGER)
      .ifNotExists()
      .addColumn('item', 'varchar(255)', (column) => column.primaryKey().notNull())
      .addColumn('digest', 'varchar(64)', (column) => column.notNull())
      .modifyEnd(sql.raw(store.shared ? TABLE_OPTIONS : ''))
      .execute(),
  );
}

export async function readLedger(db: Db): Promise<Digests> {
  const rows = await db.withTables<Ledger>().selectFrom(LEDGER).selectAll().execute();
  return new Map(rows.map(({ item, digest }) => [item, digest]));
}

export async function writeLedger(db: Db, forget: readonly string[], digests: Digests): Promise<void> {
  const ledger = db.withTables<Ledger>();
  await inBatches([...forget, ...digests.keys()], (keys) =>
    ledger.deleteFrom(LEDGER).where('item', 'in', keys).execute(),
  );
  await inBatches([...digests.keys()], (keys) =>
    ledger
      .insertInto(LEDGER)
      .values(keys.map((item) => ({ item, digest: digests.get(item) ?? '' })))
      .execute(),
  );
}
