/** Reads the agents, and whether they are alive. */
import { type AgentConfiguration, agentConfiguration } from '../../contract/methods.js';
import type { Liveness, ServerContext } from '../core/context.js';
import type { Db, Tables } from '../store/tables.js';

export interface Agent extends Omit<Tables['agents'], 'configurations'>, Liveness {
  readonly configurations: AgentConfiguration;
}

export async function listAgents(context: ServerContext, db: Db): Promise<Agent[]> {
  const rows = await db.selectFrom('agents').selectAll().orderBy('host').execute();
  return rows.map((row) => agentOf(context, row));
}

export async function findAgent(context: ServerContext, db: Db, host: string): Promise<Agent | undefined> {
  const row = await db.selectFrom('agents').selectAll().where('host', '=', host).executeTakeFirst();
  return row && agentOf(context, row);
}

function agentOf(context: ServerContext, row: Tables['agents']): Agent {
  const configurations = agentConfiguration.parse(JSON.parse(row.configurations));
  return { ...row, ...context.provider.livenessOf(context, row), configurations };
}
