/** The servers that use the database, as each has recorded itself. */
import { featureList } from '../../contract/features.js';
import type { Db, Tables } from '../store/tables.js';

export const HEARTBEAT_INTERVAL_MS = 10_000;
/** A server that has been silent for this long does not count. It is the same for all, so it is no option. */
export const SERVER_DOWN_TIME_MS = 60_000;

type ServerRow = Tables['servers'];

export interface Server extends Omit<ServerRow, 'features'> {
  readonly features: readonly string[];
  readonly alive: boolean;
}

export async function listServers(db: Db, now: number): Promise<Server[]> {
  const rows = await db.selectFrom('servers').selectAll().orderBy('host').orderBy('address').orderBy('id').execute();
  return rows.map((row) => ({
    ...row,
    features: featureList.parse(JSON.parse(row.features)),
    alive: isAlive(row, now),
  }));
}

export function isAlive({ heartbeat_at }: ServerRow, now: number): boolean {
  return now - heartbeat_at < SERVER_DOWN_TIME_MS;
}

export function nameOf({ host, version }: Pick<ServerRow, 'host' | 'version'>): string {
  return `${host} (${version})`;
}

/** Makes the transaction wait for any other that registers a server or records the use of a feature. */
export async function lockServers(db: Db): Promise<void> {
  await db
    .updateTable('servers_lock')
    .set((row) => ({ revision: row('revision', '+', 1) }))
    .execute();
}
