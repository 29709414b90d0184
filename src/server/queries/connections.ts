/** Reads connections, their endpoint groups and their traffic selectors. */
import { z } from 'zod';
import { canonicalCidr } from '../../model/addresses.js';
import { groupBy } from '../../runtime/group-by.js';
import { inBatches } from '../store/rows.js';
import type { Db, Row } from '../store/tables.js';

type Connection = Row<'ipsec_site_connections'>;

const SELECTOR_COLUMNS = ['c.id', 'c.local_ep_group_id', 'c.peer_ep_group_id', 'c.peer_cidrs'] as const;
type SelectorColumns = Pick<Connection, 'id' | 'local_ep_group_id' | 'peer_ep_group_id' | 'peer_cidrs'>;

/** The traffic selectors of some connections: what IKE negotiates for each. */
export interface Selectors {
  readonly connections: readonly SelectorColumns[];
  /** The subnet ids of the connection's local endpoint group. */
  localSubnetsOf(row: SelectorColumns): string[];
  /** Its peer CIDRs, without host bits. */
  peersOf(row: SelectorColumns): string[];
}

export async function loadSelectors(db: Db, connections: readonly SelectorColumns[]): Promise<Selectors> {
  const groupIds = connections.flatMap((row) => [row.local_ep_group_id ?? [], row.peer_ep_group_id ?? []].flat());
  const endpointsOf = await loadEndpoints(db, groupIds);
  return {
    connections,
    localSubnetsOf: (row) => endpointsOf(row.local_ep_group_id ?? ''),
    peersOf: (row) => [
      ...new Set((row.peer_ep_group_id ? endpointsOf(row.peer_ep_group_id) : peerCidrsOf(row)).map(canonicalCidr)),
    ],
  };
}

/** The selectors of all the router's connections, oldest first. It reads only the columns that it needs. */
export async function loadSelectorsOfRouter(db: Db, routerId: string): Promise<Selectors> {
  return loadSelectors(db, await ofRouter(db, routerId).select(SELECTOR_COLUMNS).execute());
}

/** Oldest first. */
export function connectionsOfRouter(db: Db, routerId: string): Promise<Connection[]> {
  return ofRouter(db, routerId).selectAll('c').execute();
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
  return strings.parse(JSON.parse(row.peer_cidrs));
}

/** Returns a look-up of each group's endpoints, in the order that they were sent. */
export async function loadEndpoints(db: Db, groupIds: readonly string[]): Promise<(groupId: string) => string[]> {
  const rows = await inBatches(groupIds, (ids) =>
    db.selectFrom('endpoints').selectAll().where('endpoint_group_id', 'in', ids).orderBy('position').execute(),
  );
  const byGroup = groupBy(rows, (row) => row.endpoint_group_id);
  return (groupId) => (byGroup.get(groupId) ?? []).map((row) => row.endpoint);
}
