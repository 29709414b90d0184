/** The latest transitions of each connection. */
import type { Db, Tables } from '../store/tables.js';

const HISTORY_LENGTH = 50;

type Transition = Omit<Tables['status_history'], 'connection_id' | 'position'>;

type State = Omit<Transition, 'changed_at'>;

export function beginHistory(db: Db, connection_id: string, state: State, changed_at: string): Promise<void> {
  return insert(db, { connection_id, position: 1, changed_at }, state);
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
  await insert(db, { connection_id, position, changed_at }, state);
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

async function insert(
  db: Db,
  place: Omit<Tables['status_history'], keyof State>,
  { status, status_reason, status_detail }: State,
): Promise<void> {
  await db
    .insertInto('status_history')
    .values({ ...place, status, status_reason, status_detail })
    .execute();
}
