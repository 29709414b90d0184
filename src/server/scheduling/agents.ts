/** The hosts that run routers, and whether they are alive. */
import { randomUUID } from 'node:crypto';
import { type AgentConfiguration, agentConfiguration } from '../../contract/methods.js';
import type { Cloud } from '../cloud.js';
import type { Liveness } from '../providers/provider.js';
import type { Db, Tables } from '../store/tables.js';

export interface Agent extends Omit<Tables['agents'], 'configurations'>, Liveness {
  readonly configurations: AgentConfiguration;
}

export async function listAgents(cloud: Cloud, db: Db): Promise<Agent[]> {
  const rows = await db.selectFrom('agents').selectAll().orderBy('host').execute();
  return rows.map((row) => ({
    ...row,
    ...cloud.provider.livenessOf(cloud, row),
    configurations: agentConfiguration.parse(JSON.parse(row.configurations)),
  }));
}

/** A host has one agent. `id` is given where the provider has one for it. True if the agent is new. */
export function recordAgent(
  cloud: Cloud,
  host: string,
  configuration: AgentConfiguration,
  id?: string,
): Promise<boolean> {
  return cloud.store.write(async (db) => {
    const latest = { id, heartbeat_at: cloud.now(), configurations: JSON.stringify(configuration) };
    // The same chassis under a former host name.
    if (id) await db.deleteFrom('agents').where('id', '=', id).where('host', '!=', host).execute();
    const { numUpdatedRows } = await db
      .updateTable('agents')
      .set(latest)
      .where('host', '=', host)
      .executeTakeFirstOrThrow();
    if (numUpdatedRows > 0n) return false;
    const first = { host, admin_state_up: 1, description: '', created_at: latest.heartbeat_at, lost: 0 } as const;
    await db
      .insertInto('agents')
      .values({ ...first, ...latest, id: id ?? randomUUID() })
      .execute();
    return true;
  });
}
