/**
 * Copies of the routers, ports, subnets and networks in Neutron that a VPN refers to.
 *
 * They are kept in the same tables as the built-in core's. So validation, scheduling and the agents' specs need no call
 * to Neutron, and keep working while it is down. In these rows `created_at` is when Neutron last showed the resource,
 * and it decides when an unused copy is dropped.
 */
import { NO_PROJECT, ROUTER_GATEWAY, ROUTER_INTERFACE } from '../../../model/network.js';
import type { Change } from '../../core/context.js';
import { loadAddresses, loadRouterPorts, ROUTER_OWNERS } from '../../queries/router-ports.js';
import { findRow } from '../../resources/collection.js';
import { NETWORKS, PORTS, ROUTERS, SUBNETS } from '../../resources/sources.js';
import { deleteRow, raiseRevision, updateRow } from '../../store/rows.js';
import { bit, type Db } from '../../store/tables.js';
import { TRANSIT_NETWORK_PREFIX } from '../topology.js';
import type { Neutron, NeutronResource } from './client.js';
import { isServiceOwned, type Owner } from './ownership.js';
import { ensureRouter, placeholder, placeholderNetwork, placeholderSubnet } from './placeholders.js';

export interface NetworksAndSubnets {
  readonly networks: readonly NeutronResource<'network'>[];
  readonly subnets: readonly NeutronResource<'subnet'>[];
}

export interface RouterSnapshot extends NetworksAndSubnets {
  readonly router: NeutronResource<'router'>;
  readonly ports: readonly NeutronResource<'port'>[];
  /** When the reading began. What was copied after that is newer, and stays. */
  readonly readAt: number;
}

const INTERFACE_OWNERS = [
  ROUTER_INTERFACE,
  'network:router_interface_distributed',
  'network:ha_router_replicated_interface',
];

export function isInterface(port: NeutronResource<'port'>): boolean {
  return INTERFACE_OWNERS.includes(port.device_owner);
}

/** Of the ports that have a router's id, its interfaces and the gateway that it routes by. */
export function ownPorts(
  router: NeutronResource<'router'>,
  ports: readonly NeutronResource<'port'>[],
): NeutronResource<'port'>[] {
  const external = router.external_gateway_info?.network_id;
  const gateway = ports.find((port) => port.device_owner === ROUTER_GATEWAY && port.network_id === external);
  const interfaces = ports.filter(isInterface).map((port) => ({ ...port, device_owner: ROUTER_INTERFACE }));
  return gateway ? [gateway, ...interfaces] : interfaces;
}

/** The CIDRs of the subnets on the interfaces of a router's copy, in order. */
export async function attachedSubnets(db: Db, routerId: string): Promise<string[]> {
  const { interfaces } = await loadRouterPorts(db, routerId);
  return interfaces.flatMap(({ addresses }) => addresses.map(({ cidr }) => cidr)).sort();
}

/** Reads the subnets and networks of the ports, and those of `alsoSubnets`. */
export async function readNetworksAndSubnets(
  neutron: Neutron,
  ports: readonly NeutronResource<'port'>[],
  alsoSubnets: readonly string[] = [],
): Promise<NetworksAndSubnets> {
  const subnetIds = ports.flatMap((port) => port.fixed_ips.map((each) => each.subnet_id));
  const subnets = await neutron.listByIds('subnet', [...subnetIds, ...alsoSubnets]);
  const networkIds = [...ports, ...subnets].map((each) => each.network_id);
  return { subnets, networks: await neutron.listByIds('network', networkIds) };
}

/** Returns the ids of what was copied. A subnet whose network was deleted between the two reads is left out. */
export async function copyNetworksAndSubnets(
  { context, db }: Change,
  owner: Owner,
  networking: NetworksAndSubnets,
): Promise<Set<string>> {
  const now = context.now();
  const copied = new Set<string>();
  const byId = (a: { id: string }, b: { id: string }): number => a.id.localeCompare(b.id);
  for (const network of [...networking.networks].sort(byId)) {
    const transit = isServiceOwned(owner, network) && network.name?.startsWith(TRANSIT_NETWORK_PREFIX);
    const values = {
      // This is how the use cases know a transit network.
      project_id: transit ? NO_PROJECT : network.project_id,
      admin_state_up: bit(network.admin_state_up),
      mtu: network.mtu,
    };
    const row = await findRow(db, NETWORKS, network.id);
    if (!row)
      await db
        .insertInto('networks')
        .values({ ...placeholderNetwork(network.id, now), ...values })
        .execute();
    else if (differs(row, values, now)) await updateRow(db, 'networks', row.id, { ...values, created_at: now });
    copied.add(network.id);
  }
  for (const { id, project_id, network_id, cidr, ip_version, gateway_ip } of [...networking.subnets].sort(byId)) {
    if (!copied.has(network_id)) continue;
    const values = { project_id, network_id, cidr, ip_version, gateway_ip };
    const row = await findRow(db, SUBNETS, id);
    if (!row)
      await db
        .insertInto('subnets')
        .values({ ...placeholderSubnet(id, network_id, now), ...values })
        .execute();
    else if (differs(row, values, now)) await updateRow(db, 'subnets', id, { ...values, created_at: now });
    copied.add(id);
  }
  return copied;
}

/** A copy that nothing refers to is dropped at this age. */
const MAX_UNUSED_AGE_MS = 600_000;

/**
 * Whether a copy must be written. Many routers share an external network, so its age is renewed only when half of it
 * has passed.
 */
function differs(row: { created_at: number }, values: object, now: number): boolean {
  const stored = new Map<string, unknown>(Object.entries(row));
  return (
    row.created_at < now - MAX_UNUSED_AGE_MS / 2 ||
    Object.entries(values).some(([key, value]) => stored.get(key) !== value)
  );
}

export async function copyRouter(change: Change, owner: Owner, snapshot: RouterSnapshot): Promise<void> {
  const { context, db } = change;
  const { router, readAt } = snapshot;
  const now = context.now();
  if (!(await raiseRevision(db, 'routers', router.id))) await ensureRouter(db, router.id, router.project_id, now);
  const { project_id, admin_state_up } = router;
  await updateRow(db, 'routers', router.id, {
    name: router.name ?? '',
    project_id,
    admin_state_up: bit(admin_state_up),
    created_at: now,
  });

  const copied = await copyNetworksAndSubnets(change, owner, snapshot);
  const ports = snapshot.ports.filter((port) => copied.has(port.network_id));
  const outdated = await db
    .selectFrom('ports')
    .select('id')
    .where('device_id', '=', router.id)
    .where('device_owner', 'in', ROUTER_OWNERS)
    .where('created_at', '<=', readAt)
    .execute();
  for (const { id } of outdated) if (!ports.some((port) => port.id === id)) await deleteRow(db, 'ports', id);
  for (const port of ports) {
    await copyPort(db, { ...port, fixed_ips: port.fixed_ips.filter((each) => copied.has(each.subnet_id)) }, now);
  }
}

async function copyPort(db: Db, port: NeutronResource<'port'>, now: number): Promise<void> {
  const { id, network_id, mac_address, device_id, device_owner, fixed_ips } = port;
  const row = {
    ...placeholder(id, port.project_id, now),
    ...{ network_id, mac_address, device_id, device_owner },
    admin_state_up: bit(port.admin_state_up),
    binding_host_id: port['binding:host_id'] ?? '',
    status: 'ACTIVE',
  } as const;
  const [known, before] = [await findRow(db, PORTS, id), (await loadAddresses(db, [id]))(id)];
  // Neutron may have given this port the MAC or an address of a deleted port whose copy is still here.
  if (known?.mac_address !== mac_address) {
    await db
      .deleteFrom('ports')
      .where((where) => where.and({ network_id, mac_address }))
      .execute();
  }
  if (known) await updateRow(db, 'ports', id, row);
  else await db.insertInto('ports').values(row).execute();
  const held = (each: (typeof fixed_ips)[number]): boolean =>
    before.some(({ subnet_id, ip_address }) => subnet_id === each.subnet_id && ip_address === each.ip_address);
  if (before.length === fixed_ips.length && fixed_ips.every(held)) return;
  await db.deleteFrom('ip_allocations').where('port_id', '=', id).execute();
  for (const [position, each] of fixed_ips.entries()) {
    await db
      .deleteFrom('ip_allocations')
      .where((where) => where.and(each))
      .execute();
    await db
      .insertInto('ip_allocations')
      .values({ ...each, port_id: id, position })
      .execute();
  }
}

/** Drops the copies that no VPN refers to, and that no request has asked for lately. */
export async function dropUnused({ context, db }: Change): Promise<void> {
  const old = context.now() - MAX_UNUSED_AGE_MS;
  const idle = await db
    .selectFrom('routers')
    .select('id')
    .where('created_at', '<', old)
    .where('id', 'not in', db.selectFrom('vpnservices').select('router_id'))
    .where('id', 'not in', db.selectFrom('neutron_routers').select('router_id').where('claimed', '=', 1))
    .limit(100)
    .execute();
  for (const { id } of idle) {
    await raiseRevision(db, 'routers', id);
    if (((await findRow(db, ROUTERS, id))?.created_at ?? old) >= old) continue;
    await db.deleteFrom('ports').where('device_id', '=', id).execute();
    await db.deleteFrom('neutron_routers').where('router_id', '=', id).execute();
    await deleteRow(db, 'routers', id);
  }
  const subnets = await db
    .selectFrom('subnets')
    .select('id')
    .where('created_at', '<', old)
    .where('id', 'not in', db.selectFrom('ip_allocations').select('subnet_id'))
    .where('id', 'not in', db.selectFrom('endpoints').select('endpoint'))
    .where('id', 'not in', db.selectFrom('vpnservices').select('subnet_id').where('subnet_id', 'is not', null))
    .limit(100)
    .execute();
  for (const { id } of subnets)
    await db.deleteFrom('subnets').where('id', '=', id).where('created_at', '<', old).execute();
  const networks = await db
    .selectFrom('networks')
    .select('id')
    .where('created_at', '<', old)
    .where('id', 'not in', db.selectFrom('subnets').select('network_id'))
    .where('id', 'not in', db.selectFrom('ports').select('network_id'))
    .limit(100)
    .execute();
  for (const { id } of networks)
    await db.deleteFrom('networks').where('id', '=', id).where('created_at', '<', old).execute();
}
