/** The latest transitions of each connection. */
import type { Db, Tables } from '../store/tables.js';

const HISTORY_LENGTH = 50;

type Transition = Omit<Tables['status_history'], 'connection_id' | 'position'>;

export async function recordTransition(
  db: Db,
  connection_id: string,
  { status, status_reason, status_detail }: Omit<Transition, 'changed_at'>,
  changed_at: string,
  { first = false } = {},
): Promise<void> {
  const latest = db
    .selectFrom('status_history')
    .select('position')
    .where('connection_id', '=', connection_id)
    .orderBy('position', 'desc')
    .limit(1);
  const position = first ? 1 : ((await latest.executeTakeFirst())?.position ?? 0) + 1;
  await db
    .insertInto('status_history')
    .values({ connection_id, position, changed_at, status, status_reason, status_detail })
    .execute();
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
