/** The hosts that run routers, and whether they are alive. */
import { randomUUID } from 'node:crypto';
import { type AgentConfiguration, agentConfiguration } from '../../contract/methods.js';
import type { Change, Cloud } from '../cloud.js';
import type { Db, Tables } from '../store/tables.js';

export interface Agent extends Omit<Tables['agents'], 'configurations'> {
  readonly alive: boolean;
  readonly configurations: AgentConfiguration;
}

export async function listAgents({ now, settings }: Cloud, db: Db): Promise<Agent[]> {
  const rows = await db.selectFrom('agents').selectAll().orderBy('host').execute();
  return rows.map((row) => ({
    ...row,
    alive: now() - row.heartbeat_at < settings.agentDownTimeMs,
    configurations: agentConfiguration.parse(JSON.parse(row.configurations)),
  }));
}

export async function recordHeartbeat(
  { cloud, db }: Change,
  host: string,
  configuration: AgentConfiguration,
): Promise<void> {
  const latest = { heartbeat_at: cloud.now(), configurations: JSON.stringify(configuration) };
  const { numUpdatedRows } = await db
    .updateTable('agents')
    .set(latest)
    .where('host', '=', host)
    .executeTakeFirstOrThrow();
  if (numUpdatedRows > 0n) return;
  await db
    .insertInto('agents')
    .values({ ...latest, id: randomUUID(), host, admin_state_up: 1, description: '', created_at: latest.heartbeat_at })
    .execute();
}
