/** The one rule for which agents may take a router. Every way of placing or moving one goes by it. */
import { quote } from '../../model/errors.js';
import { ROUTER_GATEWAY } from '../../model/network.js';
import type { Change } from '../core/context.js';
import { loadPlacements } from '../queries/placements.js';
import { ROUTER_OWNERS } from '../queries/router-ports.js';
import type { Agent } from './agents.js';

type Reader = Pick<Change, 'context' | 'db'>;

export interface NetworkNeed {
  readonly routerId: string;
  /** Of the physical network. */
  readonly name: string;
}

export interface Requirements {
  readonly routerId: string;
  /** The routers that move with it. */
  readonly companions: readonly string[];
  /** Its own come first. */
  readonly networks: readonly NetworkNeed[];
  /** The hosts that an HA router has; none for any other. */
  readonly haHosts: readonly (string | null)[];
}

export async function requirementsOf(reader: Reader, routerId: string): Promise<Requirements> {
  const { context, db } = reader;
  const slots = await loadPlacements(db, routerId);
  const companions = await context.provider.companionsOf(db, routerId);
  const ha = slots.length > 1;
  const networks = [
    ...(await networksOf(reader, [routerId])),
    ...(ha ? [{ routerId, name: context.settings.haPhysicalNetwork }] : []),
    ...(companions.length > 0 ? await networksOf(reader, companions) : []),
  ];
  return { routerId, companions, networks, haHosts: ha ? slots.map(({ host }) => host) : [] };
}

/** Why the agent may not take the router, as a sentence for an admin; undefined if it may. */
export function refusalOf(agent: Agent, { routerId, networks, haHosts }: Requirements): string | undefined {
  const refuse = (why: string): string => `${agent.host} cannot take router ${routerId}: ${why}.`;
  if (!agent.alive) return refuse('its agent is not alive');
  if (!agent.admin_state_up) return refuse('its agent is disabled');
  if (haHosts.includes(agent.host)) return refuse('it is one of the two hosts of that HA router already');
  const lacked = lackedBy(agent, networks);
  if (!lacked) return undefined;
  const bridge = `it has no bridge for the physical network ${quote(lacked.name)}`;
  if (lacked.routerId === routerId) return refuse(bridge);
  return refuse(`${bridge} of router ${lacked.routerId}, which shares a private network and must move too`);
}

/** The first of `needs` that the agent's host has no bridge for. */
export function lackedBy({ configurations }: Agent, needs: readonly NetworkNeed[]): NetworkNeed | undefined {
  return needs.find(({ name }) => !Object.hasOwn(configurations.bridge_mappings, name));
}

/** The physical networks that the routers' host must have. Under `ovn` only the tunnels' gateway is on that host. */
export async function networksOf({ context, db }: Reader, routerIds: readonly string[]): Promise<NetworkNeed[]> {
  const rows = context.core
    ? await db
        .selectFrom('neutron_routers')
        .select(['router_id as routerId', 'physical_network as name'])
        .where('router_id', 'in', routerIds)
        .execute()
    : await db
        .selectFrom('ports as p')
        .innerJoin('networks as n', 'n.id', 'p.network_id')
        .select(['p.device_id as routerId', 'n.provider_physical_network as name'])
        .where('p.device_id', 'in', routerIds)
        .where('p.device_owner', 'in', context.provider.hosts === 'every router' ? ROUTER_OWNERS : [ROUTER_GATEWAY])
        .execute();
  return rows.flatMap(({ routerId, name }) => (name === null ? [] : { routerId, name }));
}
