/** Which agents may take a router. Every way of placing or moving one uses this rule. */
import { TWIN_GATEWAYS, VLAN_NETWORKS } from '../../contract/features.js';
import type { AgentConfiguration } from '../../contract/methods.js';
import { quote } from '../../model/errors.js';
import type { PhysicalNetworkUse, Reader } from '../core/context.js';
import { isHa, loadGateways } from '../queries/gateways.js';
import { type Agent, listAgents } from './agents.js';

export interface Requirements {
  readonly routerId: string;
  /** The routers that move with it. */
  readonly colocated: readonly string[];
  /** The physical networks that the host must have. The router's own come first. */
  readonly networks: readonly PhysicalNetworkUse[];
  /** The present hosts of an HA router. It is empty for any other router. */
  readonly haHosts: readonly (string | null)[];
  /** The same for a router with two gateways. */
  readonly twinHosts: readonly (string | null)[];
  /** For a router with two gateways, the hosts that cannot run one of them, each with the reason. */
  readonly withoutTwins: ReadonlyMap<string, string>;
}

export async function requirementsOf(reader: Reader, routerId: string): Promise<Requirements> {
  const { context, db } = reader;
  const gateways = await loadGateways(db, routerId);
  const haSlots = gateways.filter(isHa).flatMap(({ slots }) => slots);
  const twinHosts = gateways.length > 1 ? gateways.map(({ slots }) => slots[0]?.host ?? null) : [];
  const colocated = await context.provider.colocatedWith(db, routerId);

  const networks = [
    ...(await context.core.physicalNetworksOf(reader, [routerId])),
    ...(haSlots.length > 0 ? [{ routerId, name: context.settings.haPhysicalNetwork }] : []),
    ...(colocated.length > 0 ? await context.core.physicalNetworksOf(reader, colocated) : []),
  ];
  const withoutTwins = gateways.length > 1 ? await hostsWithoutTwins(reader) : new Map();
  return { routerId, colocated, networks, haHosts: haSlots.map(({ host }) => host), twinHosts, withoutTwins };
}

/** Why the agent may not take the router, as a sentence for an admin; undefined if it may. */
export function refusalOf(
  agent: Agent,
  { routerId, networks, haHosts, twinHosts, withoutTwins }: Requirements,
): string | undefined {
  const refuse = (why: string): string => `${agent.host} cannot take router ${routerId}: ${why}.`;
  if (!agent.alive) return refuse('its agent is not alive');
  if (!agent.admin_state_up) return refuse('its agent is disabled');
  if (haHosts.includes(agent.host)) return refuse('it is one of the two hosts of that HA router already');
  if (twinHosts.includes(agent.host)) return refuse('it has one of the two gateways of that router already');
  const noTwin = withoutTwins.get(agent.host);
  if (noTwin) return refuse(`${noTwin}, which two gateways need`);
  const missing = firstMissingNetwork(agent, networks);
  const named = (use: PhysicalNetworkUse): string =>
    use.routerId === routerId
      ? quote(use.name)
      : `${quote(use.name)} of router ${use.routerId}, which shares a private network and must move too`;
  if (missing) return refuse(`it has no bridge for the physical network ${named(missing)}`);
  const [vlan, why] = [networks.find(({ tagged }) => tagged), whyNoVlans(agent.configurations)];
  return vlan && why && refuse(`${why}, for a VLAN on the physical network ${named(vlan)}`);
}

/** Why a host cannot run a router that is on a VLAN under `l3`, as a clause about the host; undefined if it can. */
export function whyNoVlans({ features, vlans }: AgentConfiguration): string | undefined {
  if (!features?.includes(VLAN_NETWORKS)) return `its agent lacks the feature ${VLAN_NETWORKS}`;
  return vlans === false ? 'its kernel lacks 802.1Q' : undefined;
}

/**
 * The hosts that cannot run one of two gateways, each with the reason. A stock agent never can, although its row may
 * still hold the features of the Culvert agent that it replaced.
 */
export async function hostsWithoutTwins({ context, db }: Reader): Promise<Map<string, string>> {
  const found = new Map<string, string>();
  for (const { host, configurations } of await listAgents(context, db)) {
    const why = whyNoTwin((await context.core.hasStockAgent(db, host)) ? {} : configurations);
    if (why) found.set(host, why);
  }
  return found;
}

/** Why a host cannot run one of two gateways, as a clause about the host; undefined if it can. */
export function whyNoTwin({ features, bird, keepalived }: Partial<AgentConfiguration>): string | undefined {
  if (!features?.includes(TWIN_GATEWAYS)) return `its agent lacks the feature ${TWIN_GATEWAYS}`;
  return bird === false ? 'it lacks BIRD' : keepalived === false ? 'it lacks keepalived' : undefined;
}

/** The first of `needs` that the agent's host has no bridge for. */
export function firstMissingNetwork(
  { configurations }: Agent,
  needs: readonly PhysicalNetworkUse[],
): PhysicalNetworkUse | undefined {
  return needs.find(({ name }) => !Object.hasOwn(configurations.bridge_mappings, name));
}
