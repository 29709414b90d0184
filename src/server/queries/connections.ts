import { z } from 'zod';
import type { Db } from '../store/tables.js';
import type { Row } from '../store/tables.js';
import { canonicalCidr } from '../../model/addresses.js';
import { groupBy } from '../../runtime/group-by.js';
import { inBatches } from '../store/rows.js';
type Connection = Row<'ipsec_site_connections'>;

const ENDS = ['c.id', 'c.local_ep_group_id', 'c.peer_ep_group_id', 'c.peer_cidrs'] as const;
type Ends = Pick<Connection, 'id' | 'local_ep_group_id' | 'peer_ep_group_id' | 'peer_cidrs'>;

/** Gives the subnet ids of each connection's local group, and its peer CIDRs without host bits. */
export async function loadEnds(
  db: Db,
  connections: readonly Ends[],
): Promise<Record<'localSubnetsOf' | 'peersOf', (row: Ends) => string[]>> {
  const groupIds = connections.flatMap((row) => [row.local_ep_group_id ?? [], row.peer_ep_group_id ?? []].flat());
  const endpointsOf = await loadEndpoints(db, groupIds);
  return {
    localSubnetsOf: (row) => endpointsOf(row.local_ep_group_id ?? ''),
    peersOf: (row) => [
      ...new Set((row.peer_ep_group_id ? endpointsOf(row.peer_ep_group_id) : peerCidrsOf(row)).map(canonicalCidr)),
    ],
  };
}

/** Oldest first. */
export function connectionsOfRouter(db: Db, routerId: string): Promise<Connection[]> {
  return ofRouter(db, routerId).selectAll('c').execute();
}

/** The same, with only what `loadEnds` needs. */
export function endsOfRouter(db: Db, routerId: string): Promise<Ends[]> {
  return ofRouter(db, routerId).select(ENDS).execute();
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

/** As they were sent. Empty for a connection that has endpoint groups. */
export function peerCidrsOf(row: Pick<Connection, 'peer_cidrs'>): string[] {
  return strings.parse(JSON.parse(row.peer_cidrs));
}

/** Gives each group's endpoints, in the order that they were sent. */
export async function loadEndpoints(db: Db, groupIds: readonly string[]): Promise<(groupId: string) => string[]> {
  const rows = await inBatches(groupIds, (ids) =>
    db.selectFrom('endpoints').selectAll().where('endpoint_group_id', 'in', ids).orderBy('position').execute(),
  );
  const byGroup = groupBy(rows, (row) => row.endpoint_group_id);
  return (groupId) => (byGroup.get(groupId) ?? []).map((row) => row.endpoint);
}

