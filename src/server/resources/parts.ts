/**
 * Cuts a list of large rows into parts that each take the event loop for a few milliseconds.
 *
 * A page's worth of ordinary rows is read at once, and so is one snapshot. But one row can be a hundred times as large
 * as another. If the large ones would fill more than a part, the ids are read first, each with an estimate of its row's
 * size, and the rows are then read part by part.
 */

import { type Expression, sql } from 'kysely';
import { splitByWeight } from '../../runtime/split-by-weight.js';
import { type Selection, selectColumns, selectSum } from '../store/rows.js';
import type { Db, ResourceTable, Row } from '../store/tables.js';

/** A size is about that of the JSON. An item that has a row of its own counts for more, as it is slower to read. */
const SIZE = { row: 1000, item: 150 };
export const ROWS_IN_PART = 250;

const LONG_COLUMNS: { readonly [T in ResourceTable]?: readonly (keyof Row<T> & string)[] } = {
  ipsec_site_connections: ['peer_cidrs', 'peer_ca', 'peer_crl', 'extra_local_cidrs', 'local_nat', 'peer_nat'],
  certificates: ['subject_alt_names', 'csr', 'chain'],
  subnets: ['allocation_pools', 'dns_nameservers', 'host_routes'],
  routers: ['routes', 'vpn_routes', 'unrouted'],
};

const ITEMS: { readonly [T in ResourceTable]?: Expression<unknown> } = {
  // The last position is found in the index, where a count would read every endpoint.
  endpoint_groups: sql`select position from endpoints where endpoint_group_id = endpoint_groups.id order by position desc limit 1`,
  networks: sql`select count(*) from subnets where subnets.network_id = networks.id`,
};

/** A row's id and `size`, and the columns that the list is sorted by. */
export type Listed = Record<string, unknown> & { readonly id: string };

export function hasLongColumn(table: ResourceTable, columns: readonly string[]): boolean {
  return LONG_COLUMNS[table]?.some((column) => columns.includes(column)) ?? false;
}

export async function needsParts(db: Db, table: ResourceTable, selection: Selection): Promise<boolean> {
  if (!LONG_COLUMNS[table] && !ITEMS[table]) return false;
  return (await selectSum(db, table, selection, sizeOf(table), SIZE.row)) > ROWS_IN_PART * SIZE.row;
}

export function selectSizes(db: Db, table: ResourceTable, selection: Selection): Promise<Listed[]> {
  const columns = (selection.order ?? []).map(({ column }) => column);
  return selectColumns(db, table, columns, selection, [sql`${sizeOf(table)} as size`]);
}

function sizeOf(table: ResourceTable): Expression<unknown> {
  const terms = [
    sql`coalesce((${ITEMS[table] ?? sql`0`}), 0) * ${sql.lit(SIZE.item)}`,
    ...(LONG_COLUMNS[table] ?? []).map((column) => sql`coalesce(octet_length(${sql.ref(column)}), 0)`),
  ];
  return sql.join(terms, sql` + `);
}

/** The ids of each part, in order. A row that is larger than a part is one by itself. */
export function partsOf(rows: readonly Listed[]): string[][] {
  // Rounded down, so that the few bytes of empty lists do not count.
  const weightOf = ({ size }: Listed): number => 1 + Math.floor(Number(size) / SIZE.row);
  return splitByWeight(rows, weightOf, ROWS_IN_PART).map((part) => part.map(({ id }) => id));
}
