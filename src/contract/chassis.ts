/** How an agent under `ovn` shows itself to the servers: keys in `external_ids` of its `Chassis_Private` row. */
import { v5 } from 'uuid';
import { z } from 'zod';
import { agentConfiguration } from './methods.js';

/** These two are Neutron's. The second holds the last `nb_cfg` that the agent has seen. */
export const AGENT_ID_KEY = 'neutron:ovn-vpnagent-id';
export const ACKNOWLEDGED_KEY = 'neutron:ovn-vpnagent-sb-cfg';
/** JSON: what a heartbeat says under `l3`. */
export const DESCRIPTION_KEY = 'culvert:vpn-agent';

/** `lost` while the agent has no broker. */
export const BUS_KEY = 'culvert:vpn-bus';

const CHASSIS_NAMESPACE = 'e1ce3b12-b1e0-4c81-ba27-07c0fec9c12b';

export const agentDescription = z.object({ host: z.string().min(1).max(200), configurations: agentConfiguration });
export type AgentDescription = z.output<typeof agentDescription>;

/**
 * In the same JSON. Null is from an agent with routers that has not yet met their cloud. It is absent from an older
 * agent's, and from one that has no cloud yet; any cloud may use those.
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
