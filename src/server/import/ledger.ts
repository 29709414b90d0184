/** The ledger: a digest of each object as an import last wrote it. `fields.ts` says what is digested. */
import { inBatches } from '../store/rows.js';
import type { Db } from '../store/tables.js';

/** By key. */
export type Digests = ReadonlyMap<string, string>;

export async function readLedger(db: Db): Promise<Digests> {
  const rows = await db.selectFrom('imported').selectAll().execute();
  return new Map(rows.map(({ item, digest }) => [item, digest]));
}

export async function writeLedger(db: Db, forget: readonly string[], digests: Digests): Promise<void> {
  await inBatches([...forget, ...digests.keys()], (keys) =>
    db.deleteFrom('imported').where('item', 'in', keys).execute(),
  );
  await inBatches([...digests.keys()], (keys) =>
    db
      .insertInto('imported')
      .values(keys.map((item) => ({ item, digest: digests.get(item) ?? '' })))
      .execute(),
  );
}
