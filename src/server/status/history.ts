/** The latest transitions of each connection. */
import type { Db, Row, Tables } from '../store/tables.js';

const HISTORY_LENGTH = 50;

type Entry = Tables['status_history'];

type Transition = Omit<Entry, 'connection_id' | 'position'>;

type State = Omit<Transition, 'changed_at'>;

export function beginHistories(db: Db, connections: readonly Row<'ipsec_site_connections'>[]): Promise<void> {
  return insert(
    db,
    connections.map((row) => entryOf({ connection_id: row.id, position: 1, changed_at: row.status_changed_at }, row)),
  );
}

export async function recordTransition(db: Db, connection_id: string, state: State, changed_at: string): Promise<void> {
  const latest = await db
    .selectFrom('status_history')
    .select('position')
    .where('connection_id', '=', connection_id)
    .orderBy('position', 'desc')
    .limit(1)
    .executeTakeFirst();
  const position = (latest?.position ?? 0) + 1;
  await insert(db, [entryOf({ connection_id, position, changed_at }, state)]);
  if (position <= HISTORY_LENGTH) return;
  await db
    .deleteFrom('status_history')
    .where('connection_id', '=', connection_id)
    .where('position', '<=', position - HISTORY_LENGTH)
    .execute();
}

/** Newest first. */
export function historyOf(db: Db, connectionId: string): Promise<Transition[]> {
  return db
    .selectFrom('status_history')
    .select(['changed_at', 'status', 'status_reason', 'status_detail'])
    .where('connection_id', '=', connectionId)
    .orderBy('position', 'desc')
    .execute();
}

function entryOf(place: Omit<Entry, keyof State>, { status, status_reason, status_detail }: State): Entry {
  return { ...place, status, status_reason, status_detail };
}

async function insert(db: Db, entries: readonly Entry[]): Promise<void> {
  await db.insertInto('status_history').values(entries).execute();
}
