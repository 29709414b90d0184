/** Work that a transaction leaves for after its commit. It is written with the change, so no crash can lose it. */
import { randomUUID } from 'node:crypto';
import { inBatches } from './rows.js';
import type { Store } from './store.js';
import type { Db, Tables } from './tables.js';

type Queue = Tables['outbox']['queue'];

const BATCH = 500;

export async function enqueue(db: Db, queue: Queue, items: readonly string[], now: number): Promise<void> {
  await inBatches(items, (batch) =>
    db
      .insertInto('outbox')
      .values(batch.map((item) => ({ id: randomUUID(), queue, item, created_at: now })))
      .execute(),
  );
}

/** Passes `work` the oldest items up to `until`, and deletes them if it succeeds. True if there may be more. */
export async function drain(
  store: Store,
  queue: Queue,
  until: number,
  work: (items: ReadonlySet<string>) => Promise<void>,
): Promise<boolean> {
  const rows = await store.read((db) =>
    db
      .selectFrom('outbox')
      .select(['id', 'item'])
      .where('queue', '=', queue)
      .where('created_at', '<=', until)
      .orderBy('created_at')
      .limit(BATCH)
      .execute(),
  );
  await work(new Set(rows.map((row) => row.item)));
  const ids = rows.map((row) => row.id);
  if (ids.length > 0) await store.write((db) => db.deleteFrom('outbox').where('id', 'in', ids).execute());
  return ids.length === BATCH;
}
