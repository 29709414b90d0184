/** How an agent under `ovn` registers with the servers: it sets keys in `external_ids` of its `Chassis_Private` row. */
import { v5 } from 'uuid';
import { z } from 'zod';
import { agentConfiguration } from './methods.js';

/** These two are Neutron's. The second holds the last `nb_cfg` that the agent has seen. */
export const AGENT_ID_KEY = 'neutron:ovn-vpnagent-id';
export const ACKNOWLEDGED_KEY = 'neutron:ovn-vpnagent-sb-cfg';
/** Holds, as JSON, the same description that a heartbeat carries under `l3`. */
export const DESCRIPTION_KEY = 'culvert:vpn-agent';

/** Has the value `lost` while the agent is not connected to the broker. */
export const BUS_KEY = 'culvert:vpn-bus';

const CHASSIS_NAMESPACE = 'e1ce3b12-b1e0-4c81-ba27-07c0fec9c12b';

export const agentDescription = z.object({ host: z.string().min(1).max(200), configurations: agentConfiguration });
export type AgentDescription = z.output<typeof agentDescription>;

/**
 * The cloud id in the same JSON. It is null if the agent has routers but has not yet learnt their cloud's id. It is
 * absent if the agent is older or belongs to no cloud yet, and any cloud may use such an agent.
 */
export const describedCloud = z.object({ configurations: z.object({ cloud_id: z.string().nullish() }) });

/** The id that Neutron's agent has on the same chassis, so that one can take the other's place. */
export function agentIdOf(chassisName: string): string {
  const hex = chassisName.replaceAll('-', '');
  const chassis = /^[\da-f]{32}$/i.test(hex) ? hex : v5(chassisName, CHASSIS_NAMESPACE).replaceAll('-', '');
  return v5('vpn_agent', Buffer.from(chassis, 'hex'));
}

/** The `PHYSNET:BRIDGE,...` of `ovn-bridge-mappings`. */
export function parseBridgeMappings(text: string | undefined): Record<string, string> {
  const pairs = (text ?? '').split(',').map((pair) => pair.trim().split(':'));
  return Object.fromEntries(pairs.flatMap(([physnet, bridge]) => (physnet && bridge ? [[physnet, bridge]] : [])));
}
