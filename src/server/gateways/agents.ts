/** Reads the agents, and whether they are alive. */
import { type AgentConfiguration, agentConfiguration } from '../../contract/methods.js';
import { RecentMap } from '../../runtime/recent-map.js';
import type { Liveness, ServerContext } from '../core/context.js';
import { inBatches } from '../store/rows.js';
import type { Db, Tables } from '../store/tables.js';

export interface Agent extends Omit<Tables['agents'], 'configurations'>, Liveness {
  readonly configurations: AgentConfiguration;
}

export type AgentState = Pick<Agent, 'id' | 'host' | 'admin_state_up' | 'lost' | 'alive'>;

/** Parsed configurations, by their JSON text. That takes far longer to parse than to read, and seldom changes. */
const parsed = new RecentMap<AgentConfiguration>(1000);

export async function listAgents(context: ServerContext, db: Db): Promise<Agent[]> {
  const rows = await db.selectFrom('agents').selectAll().orderBy('host').execute();
  return rows.map((row) => agentOf(context, row));
}

/** `listAgents` without what they have announced, which is nearly all of its cost. */
export async function listAgentStates(context: ServerContext, db: Db): Promise<AgentState[]> {
  const columns = ['id', 'host', 'admin_state_up', 'lost', 'heartbeat_at'] as const;
  const rows = await db.selectFrom('agents').select(columns).orderBy('host').execute();
  return rows.map((row) => ({ ...row, alive: context.provider.livenessOf(context, row).alive }));
}

/** The agents of those of the hosts that have one. */
export async function agentsOn(context: ServerContext, db: Db, hosts: readonly (string | null)[]): Promise<Agent[]> {
  const rows = await inBatches(
    hosts.flatMap((host) => host || []),
    (batch) => db.selectFrom('agents').selectAll().where('host', 'in', batch).orderBy('host').execute(),
  );
  return rows.map((row) => agentOf(context, row));
}

export async function findAgent(context: ServerContext, db: Db, host: string): Promise<Agent | undefined> {
  return (await agentsOn(context, db, [host]))[0];
}

function agentOf(context: ServerContext, row: Tables['agents']): Agent {
  const configurations = parsed.get(row.configurations) ?? agentConfiguration.parse(JSON.parse(row.configurations));
  parsed.set(row.configurations, configurations);
  return { ...row, ...context.provider.livenessOf(context, row), configurations };
}
