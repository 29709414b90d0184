import type { Caller } from '../../model/caller.js';
import { ApiError, quote } from '../../model/errors.js';
import type { Attributes } from '../../model/input.js';
import type { Cloud } from '../cloud.js';
import { type Agent, listAgents } from '../scheduling/agents.js';
import type { Endpoint } from './endpoint.js';
import { matching } from './matching.js';

/** Only admins see agents. As in Neutron under OVN, `fields` is ignored here. */
export function agentEndpoints(cloud: Cloud): Endpoint[] {
  const visible = async (caller: Caller): Promise<Attributes[]> =>
    caller.role === 'admin' ? (await cloud.store.read((db) => listAgents(cloud, db))).map(show) : [];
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
    },
  ];
}

function show(agent: Agent): Attributes {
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
    heartbeat_timestamp: timestamp(agent.heartbeat_at),
    configurations: agent.configurations,
  };
}

function timestamp(time: number): string {
  return new Date(time).toISOString().slice(0, 19).replace('T', ' ');
}
