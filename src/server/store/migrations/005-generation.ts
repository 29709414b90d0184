import { type Kysely, sql } from 'kysely';

/** Before `awaits_route`, this status detail was the only mark of a connection that waits for its route. */
const AWAITS_ROUTE_DETAIL =
  'The tunnel is up, but the router does not send it the traffic for the peer yet; tell the operator if this lasts.';

export async function up(db: Kysely<unknown>): Promise<void> {
  const name = 'ipsec_site_connections';
  // MariaDB commits each statement at once, so an earlier run may have got part of the way.
  const columns = (await db.introspection.getTables()).find((table) => table.name === name)?.columns ?? [];
  const lacks = (column: string): boolean => !columns.some((each) => each.name === column);
  const table = db.schema.alterTable(name);
  if (lacks('generation'))
    await table.addColumn('generation', 'bigint', (column) => column.notNull().defaultTo(1)).execute();
  if (lacks('observed_generation')) await table.addColumn('observed_generation', 'bigint').execute();
  if (lacks('awaits_route'))
    await table.addColumn('awaits_route', 'integer', (column) => column.notNull().defaultTo(0)).execute();
  await sql`update ${sql.table(name)} set awaits_route = 1 where status_detail = ${AWAITS_ROUTE_DETAIL}`.execute(db);
}
