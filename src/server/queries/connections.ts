/** Reads connections, their endpoint groups and their traffic selectors. */
import { sql } from 'kysely';
import { z } from 'zod';
import { canonicalCidr } from '../../model/addresses.js';
import { shownCidrs, type Translation, translationOf } from '../../model/nat.js';
import type { RouteSettings } from '../../model/route-based.js';
import { inSlices } from '../../runtime/slices.js';
import { type ListColumn, splitList } from '../store/lists.js';
import { inBatches } from '../store/rows.js';
import type { Db, Row } from '../store/tables.js';
import { rowsOfRouterServices } from './services.js';
import { rowsOfEach, sharesStatements } from './shared-statements.js';

type Connection = Row<'ipsec_site_connections'>;

const SELECTOR_COLUMNS = ['c.id', 'c.local_ep_group_id', 'c.peer_ep_group_id', 'c.peer_cidrs', 'c.peer_nat'] as const;
type SelectorColumns = Pick<Connection, 'id' | 'local_ep_group_id' | 'peer_ep_group_id' | 'peer_cidrs' | 'peer_nat'>;

/** The CIDRs of some connections. */
export interface Selectors {
  readonly connections: readonly SelectorColumns[];
  /** The subnet ids of the connection's local endpoint group. */
  localSubnetsOf(row: SelectorColumns): string[];
  /** Its peer CIDRs as the peer has them, without host bits. */
  realPeersOf(row: SelectorColumns): string[];
  /** The same as the local side sees them, after `peer_nat`. */
  peersOf(row: SelectorColumns): string[];
}

export async function loadSelectors(db: Db, connections: readonly SelectorColumns[]): Promise<Selectors> {
  const groupIds = connections.flatMap((row) => [row.local_ep_group_id ?? [], row.peer_ep_group_id ?? []].flat());
  const endpointsOf = await loadEndpoints(db, groupIds);
  return { connections, localSubnetsOf: (row) => endpointsOf(row.local_ep_group_id ?? ''), ...peersFrom(endpointsOf) };
}

type PeerCidrColumns = Pick<Connection, 'peer_ep_group_id' | 'peer_cidrs' | 'peer_nat'>;
type PeerLookUp = (row: PeerCidrColumns) => string[];

/** `peersOf` alone. Connections with the same peer CIDRs and no NAT get the same array, which must not be changed. */
export async function loadPeers(db: Db, connections: readonly PeerCidrColumns[]): Promise<PeerLookUp> {
  const groupIds = new Set(connections.flatMap((row) => row.peer_ep_group_id ?? []));
  const { peersOf } = peersFrom(await loadEndpoints(db, [...groupIds]));
  await inSlices(connections, peersOf);
  return peersOf;
}

function peersFrom(endpointsOf: (groupId: string) => string[]): Record<'realPeersOf' | 'peersOf', PeerLookUp> {
  const known = new Map<string, string[]>();
  const realPeersOf: PeerLookUp = (row) => {
    const { peer_ep_group_id: groupId, peer_cidrs } = row;
    const cidrs = known.get(groupId ?? peer_cidrs) ?? [
      ...new Set((groupId ? endpointsOf(groupId) : peerCidrsOf(row)).map(canonicalCidr)),
    ];
    known.set(groupId ?? peer_cidrs, cidrs);
    return cidrs;
  };
  return {
    realPeersOf,
    peersOf: (row) => (row.peer_nat ? shownCidrs(realPeersOf(row), natOf(row.peer_nat)) : realPeersOf(row)),
  };
}

export function natOf(column: ListColumn): Translation[] {
  return splitList(column).map(translationOf);
}

/** The password is the sealed one. */
export function routeSettingsOf(row: Connection): RouteSettings {
  return {
    tunnel_type: row.tunnel_type,
    local_inside_address: row.local_inside_address,
    peer_inside_address: row.peer_inside_address,
    peer_asn: row.peer_asn,
    local_asn: row.local_asn,
    bgp_password: row.sealed_bgp_password,
    bfd: row.bfd === 1,
    bgp_max_prefixes: row.bgp_max_prefixes,
    bgp_hold_time: row.bgp_hold_time,
  };
}

/** The selectors of all the router's connections, oldest first. It reads only the columns that it needs. */
export async function loadSelectorsOfRouter(db: Db, routerId: string): Promise<Selectors> {
  return loadSelectors(db, await ofRouter(db, routerId).select(SELECTOR_COLUMNS).execute());
}

const connectionsOfServices = rowsOfEach(
  (db, ids) => db.selectFrom('ipsec_site_connections').selectAll().where('vpnservice_id', 'in', ids).execute(),
  (row) => row.vpnservice_id,
);

/** Oldest first. */
export async function connectionsOfRouter(db: Db, routerId: string): Promise<Connection[]> {
  if (!sharesStatements(db)) return ofRouter(db, routerId).selectAll('c').execute();
  // For a join on many routers, MariaDB may choose to read all connections.
  return rowsOfRouterServices(db, routerId, connectionsOfServices);
}

/**
 * Roughly what each router's spec costs to build, by router id. A connection counts as 1, and so do 10 endpoints of its
 * peer or 500 characters of its CIDRs and certificates. A router without a service is left out.
 */
export async function weighRouters(db: Db, routerIds: readonly string[]): Promise<Map<string, number>> {
  const weight = sql<string | number | null>`(
    select sum(1
      + (select count(*) from endpoints e where e.endpoint_group_id = c.peer_ep_group_id) / 10.0
      + (length(c.peer_cidrs) + coalesce(length(c.peer_ca), 0) + coalesce(length(c.peer_crl), 0)) / 500.0)
    from ipsec_site_connections c where c.vpnservice_id = s.id)`.as('weight');
  const services = await inBatches(routerIds, (ids) =>
    db.selectFrom('vpnservices as s').select(['s.router_id', weight]).where('s.router_id', 'in', ids).execute(),
  );
  const weights = new Map<string, number>();
  for (const each of services) weights.set(each.router_id, (weights.get(each.router_id) ?? 0) + Number(each.weight));
  return weights;
}

/** One of the connections that refer to `id` in this column, if there are any. */
export function anyConnection(
  db: Db,
  column: 'vpnservice_id' | 'ikepolicy_id' | 'ipsecpolicy_id',
  id: string,
): Promise<{ id: string } | undefined> {
  return db.selectFrom('ipsec_site_connections').select('id').where(column, '=', id).limit(1).executeTakeFirst();
}

export function connectionsToPeer(db: Db, routerId: string, peerAddress: string): Promise<Connection[]> {
  return ofRouter(db, routerId).where('c.peer_address', '=', peerAddress).selectAll('c').execute();
}

export async function deviceNumbersOfRouter(db: Db, routerId: string): Promise<number[]> {
  const rows = await ofRouter(db, routerId).select('c.device_number').execute();
  return rows.flatMap((row) => row.device_number ?? []);
}

/** The characters in `peer_ca` and `peer_crl` of all the router's connections but one. */
export async function trustSizeOfRouter(db: Db, routerId: string, exceptId: string): Promise<number> {
  const size = sql<number | null>`sum(length(c.peer_ca) + coalesce(length(c.peer_crl), 0))`.as('size');
  const others = ofRouter(db, routerId).clearOrderBy().where('c.id', '!=', exceptId);
  return Number((await others.select(size).executeTakeFirst())?.size ?? 0);
}

function ofRouter(db: Db, routerId: string) {
  return db
    .selectFrom('ipsec_site_connections as c')
    .innerJoin('vpnservices as s', 's.id', 'c.vpnservice_id')
    .where('s.router_id', '=', routerId)
    .orderBy('c.created_at')
    .orderBy('c.id');
}

const strings = z.array(z.string());

/** The `peer_cidrs` as the client sent them. It is empty for a connection that has endpoint groups. */
export function peerCidrsOf(row: Pick<Connection, 'peer_cidrs'>): string[] {
  return row.peer_cidrs === '[]' ? [] : strings.parse(JSON.parse(row.peer_cidrs));
}

const endpointsOfGroups = rowsOfEach(
  (db, ids) =>
    db.selectFrom('endpoints').selectAll().where('endpoint_group_id', 'in', ids).orderBy('position').execute(),
  (row) => row.endpoint_group_id,
);

/** Returns a look-up of each group's endpoints, in the order that they were sent. */
export async function loadEndpoints(db: Db, groupIds: readonly string[]): Promise<(groupId: string) => string[]> {
  const rowsOf = await endpointsOfGroups(db, groupIds);
  return (groupId) => rowsOf(groupId).map((row) => row.endpoint);
}
