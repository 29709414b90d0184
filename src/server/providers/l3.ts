/** The `l3` provider: every router is a namespace on some host, and its tunnels run in it. */
import { ApiError, quote } from '../../model/errors.js';
import { groupBy } from '../../runtime/group-by.js';
import type { Change, Provider } from '../core/context.js';
import { findAgent, listAgents } from '../gateways/agents.js';
import { firstMissingNetwork, refusalOf, requirementsOf, whyNoVlans } from '../gateways/eligibility.js';
import { assign, chooseHost, move } from '../gateways/scheduler.js';
import { portSpec } from '../network/port-spec.js';
import { FIRST_GATEWAY, hostOf, isHa, loadGateways } from '../queries/gateways.js';
import { loadPlacements, type Slot } from '../queries/placements.js';
import { allPorts, gatewayAddresses, loadRouterPorts, ROUTER_OWNERS } from '../queries/router-ports.js';
import { routesOf } from '../queries/router-routes.js';
import { getRow } from '../resources/collection.js';
import { ROUTERS } from '../resources/sources.js';
import type { Bit, Db } from '../store/tables.js';
import { setServiceAddresses } from '../vpn/service-addresses.js';

export const l3Provider: Provider = {
  name: 'l3',
  privateNetworks: { type: 'local', mtu: 1500 },
  hosts: 'every router',
  start: () => async () => undefined,

  livenessOf: ({ now, settings }, { heartbeat_at }) => ({
    alive: now() - heartbeat_at < settings.agentDownTimeMs,
    heardAt: heartbeat_at,
  }),
  mayFailOver: () => true,
  physicalNetworks: () => [],

  async reconcile(change, routerId) {
    const { gateway } = await loadRouterPorts(change.db, routerId);
    await setServiceAddresses(change.db, { routerId, index: FIRST_GATEWAY }, gatewayAddresses(gateway), 'refuse');
    await colocate(change, routerId);
    await moveToHostWithBridges(change, routerId);
    return true;
  },
  colocatedWith: async (db, routerId) => (await groupOf(db, routerId)).filter((id) => id !== routerId),
  record: async () => () => undefined,

  transitAddressesOf: () => [],
  async routing({ settings }, db, { router: row, routerPorts: ports, slot }) {
    const wanted = [];
    for (const port of allPorts(ports)) {
      wanted.push(await portSpec(db, row, port, port === ports.gateway ? 'gateway' : 'interface'));
    }
    return {
      ports: wanted.flatMap((port) => port ?? []),
      enable_snat: row.enable_snat === 1,
      routes: routesOf(row),
      ha: row.ha_index === null ? null : { physical_network: settings.haPhysicalNetwork, index: row.ha_index, slot },
    };
  },
};

/**
 * Moves a router whose host lacks one of its physical networks, if another host has them. If the router needs a VLAN
 * and its host cannot run VLANs, it leaves that host even when no other can take it.
 */
async function moveToHostWithBridges(change: Change, routerId: string): Promise<void> {
  const needed = await change.context.core.physicalNetworksOf(change, [routerId]);
  if (needed.length === 0) return;
  for (const slot of await loadPlacements(change.db, routerId)) {
    const agent = slot.host && (await findAgent(change.context, change.db, slot.host));
    if (!agent) continue;
    const mustLeave = needed.some(({ tagged }) => tagged) && whyNoVlans(agent.configurations);
    const better = (mustLeave || firstMissingNetwork(agent, needed)) && (await chooseHost(change, routerId));
    if (better) await move(change, slot, better);
    else if (mustLeave) await assign(change, slot, null);
  }
}

/**
 * A private network is a bridge on one host, so all the routers on it must be on that host. Of the hosts that may take
 * them all, this prefers one where other projects' routers need not move, then the one that has most of them, then any.
 */
async function colocate(change: Change, routerId: string): Promise<void> {
  const { context, db } = change;
  const adjacent = await routersSharingNetworks(db, [routerId]);
  if (adjacent.length === 0) return;
  // The router's namespace is its gateway, so there is only one.
  const [gateway] = await loadGateways(db, routerId);
  if (!gateway) return;
  if (isHa(gateway) || adjacent.some(({ ha }) => ha)) {
    throw new ApiError(
      'BadRequest',
      'An HA router can share only provider networks with other routers, as a private network stays on one host.',
    );
  }
  const ownHost = hostOf(gateway);
  if (!ownHost || adjacent.every(({ host }) => host === null || host === ownHost)) return;

  const members: (Slot & { readonly project: string })[] = [];
  for (const id of await groupOf(db, routerId)) {
    const project = (await getRow(db, ROUTERS, id)).project_id;
    members.push(...(await loadPlacements(db, id)).map((slot) => ({ ...slot, project })));
  }
  const owner = members.find(({ router_id }) => router_id === routerId)?.project;
  const requirements = await requirementsOf(change, routerId);
  const eligible = (await listAgents(context, db)).filter((agent) => !refusalOf(agent, requirements));
  const [best] = [...groupBy(members, (member) => member.host)]
    .filter(([host]) => eligible.some((agent) => agent.host === host))
    .map(([host, there]) => ({
      host,
      others: there.filter(({ project }) => project !== owner).length,
      // In a tie, the router that has changed is the one that moves.
      all: there.length - (host === ownHost ? 0.5 : 0),
    }))
    .sort((a, b) => b.others - a.others || b.all - a.all);
  const host = best?.host ?? (await chooseHost(change, routerId));
  if (!host) {
    // A tenant reads this, so it names no host, and no router of another project.
    const isOwn = (id: string): boolean => members.some((each) => each.router_id === id && each.project === owner);
    const needs = requirements.networks.map(
      ({ routerId: id, name }) => `${quote(name)} for ${isOwn(id) ? `router ${id}` : "another project's router"}`,
    );
    const requirement = needs.length > 0 ? ` with these physical networks: ${[...new Set(needs)].join(', ')}` : '';
    throw new ApiError(
      'BadRequest',
      `Router ${routerId} must be on one host with the routers that share its private networks, but no host is available${requirement}.`,
    );
  }
  for (const member of members) if (member.host !== host) await assign(change, member, host);
}

/** The router, and all that a chain of private networks joins to it. */
async function groupOf(db: Db, routerId: string): Promise<string[]> {
  const group = new Set([routerId]);
  for (let edge = [routerId]; edge.length > 0; ) {
    edge = [...new Set((await routersSharingNetworks(db, edge)).map((each) => each.router_id))].filter(
      (id) => !group.has(id),
    );
    for (const id of edge) group.add(id);
  }
  return [...group].sort();
}

function routersSharingNetworks(
  db: Db,
  routerIds: readonly string[],
): Promise<{ router_id: string; host: string | null; ha: Bit }[]> {
  const networks = db
    .selectFrom('ports as own')
    .innerJoin('networks as n', 'n.id', 'own.network_id')
    .select('n.id')
    .where('own.device_id', 'in', routerIds)
    .where('own.device_owner', 'in', ROUTER_OWNERS)
    .where('n.provider_physical_network', 'is', null);
  return db
    .selectFrom('ports as other')
    .innerJoin('placements as p', 'p.router_id', 'other.device_id')
    .innerJoin('routers as r', 'r.id', 'p.router_id')
    .select(['p.router_id', 'p.host', 'r.ha'])
    .where('other.network_id', 'in', networks)
    .where('other.device_owner', 'in', ROUTER_OWNERS)
    .where('other.device_id', 'not in', routerIds)
    .execute();
}
