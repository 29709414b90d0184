/** The paths of agents and of the scheduler. All are for admins. */
import { type Caller, requireAdmin } from '../../model/caller.js';
import { ApiError, quote } from '../../model/errors.js';
import { type Attributes, parseInput } from '../../model/input.js';
import { agentUpdate, scheduleRequest } from '../../model/network.js';
import { applyChange, type Change } from '../change.js';
import type { Cloud } from '../cloud.js';
import { getRow } from '../collection.js';
import { routers } from '../network/routers.js';
import { Operations } from '../operations.js';
import { type Agent, listAgents } from '../scheduling/agents.js';
import { getAgent, removeAgent, schedule, unschedule } from '../scheduling/manual.js';
import { loadPlacements, slotsOn } from '../scheduling/placements.js';
import { bit } from '../store/tables.js';
import { type Call, type Endpoint, unwrap } from './endpoint.js';
import { matching } from './matching.js';

const ACTION = 'see or change where routers run';

/** As in Neutron under OVN, `fields` is ignored on agents. */
export function agentEndpoints(cloud: Cloud): Endpoint[] {
  const visible = async (caller: Caller): Promise<Attributes[]> =>
    caller.role === 'admin' ? (await cloud.store.read((db) => listAgents(cloud, db))).map(show) : [];
  const onAgent = <T>({ caller, id }: Call, work: (change: Change, agent: Agent) => Promise<T>): Promise<T> => {
    requireAdmin(caller, ACTION);
    return applyChange(cloud, async (change) => work(change, await getAgent(cloud, change.db, id)));
  };
  return [
    {
      path: '/agents',
      GET: async ({ caller, query }) => ({ agents: (await visible(caller)).filter(matching(query)) }),
    },
    {
      path: '/agents/:id',
      async GET({ caller, id }) {
        const agent = (await visible(caller)).find((each) => each.id === id);
        if (!agent) throw new ApiError('AgentNotFound', `Agent ${quote(id)} does not exist.`);
        return { agent };
      },
      PUT: (call) =>
        onAgent(call, async ({ db }, agent) => {
          const { admin_state_up, description = agent.description } = parseInput(
            agentUpdate,
            unwrap(call.body(), 'agent'),
          );
          const values = {
            admin_state_up: bit(admin_state_up) ?? agent.admin_state_up,
            description: description ?? '',
          };
          await db.updateTable('agents').set(values).where('id', '=', agent.id).execute();
          return { agent: show({ ...agent, ...values }) };
        }),
      DELETE: (call) => onAgent(call, removeAgent),
    },
    {
      path: '/agents/:id/vpn-routers',
      async GET({ caller, id }) {
        requireAdmin(caller, ACTION);
        return cloud.store.read(async (db) => {
          const ids = (await slotsOn(db, (await getAgent(cloud, db, id)).host)).map((slot) => slot.router_id);
          return { routers: await new Operations(cloud, routers).viewsByIds({ cloud, db, caller }, ids) };
        });
      },
      POST: (call) =>
        onAgent(call, async (change, agent) => {
          const { router_id, from_agent_id } = parseInput(scheduleRequest, call.body());
          const from = from_agent_id ? await getAgent(cloud, change.db, from_agent_id) : undefined;
          await schedule(change, router_id, agent, from);
          return null;
        }),
    },
    {
      path: '/agents/:id/vpn-routers/:innerId',
      DELETE: (call) => onAgent(call, (change, agent) => unschedule(change, call.innerId, agent)),
    },
    {
      path: '/routers/:id/vpn-agents',
      async GET({ caller, id }) {
        requireAdmin(caller, ACTION);
        return cloud.store.read(async (db) => {
          const { ha } = await getRow(db, routers, id);
          const slots = await loadPlacements(db, id);
          const agents = (await listAgents(cloud, db)).flatMap((agent) => {
            const slot = slots.find(({ host }) => host === agent.host);
            const ha_state = !ha ? null : slot?.lost ? 'unknown' : slot?.standby ? 'standby' : 'active';
            return slot ? { ...show(agent), ha_state } : [];
          });
          return { agents };
        });
      },
    },
  ];
}

function show(agent: Agent): Attributes {
  const mappings = Object.entries(agent.configurations.bridge_mappings).map((pair) => pair.join(':'));
  return {
    id: agent.id,
    host: agent.host,
    // The names that tools know a VPN agent by, whatever its provider.
    agent_type: 'VPN Agent',
    binary: 'neutron-ovn-vpn-agent',
    topic: 'n/a',
    availability_zone: '',
    description: agent.description,
    admin_state_up: agent.admin_state_up === 1,
    alive: agent.alive,
    created_at: timestamp(agent.created_at),
    heartbeat_timestamp: timestamp(agent.heardAt),
    configurations: { ...agent.configurations, 'bridge-mappings': mappings.join(',') },
  };
}

function timestamp(time: number): string {
  return new Date(time).toISOString().slice(0, 19).replace('T', ' ');
}
