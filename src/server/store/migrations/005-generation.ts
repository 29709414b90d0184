import type { Kysely } from 'kysely';

export async function up(db: Kysely<unknown>): Promise<void> {
  const name = 'ipsec_site_connections';
  // MariaDB commits each statement at once, so an earlier run may have got part of the way.
  const columns = (await db.introspection.getTables()).find((table) => table.name === name)?.columns ?? [];
  const lacks = (column: string): boolean => !columns.some((each) => each.name === column);
  const table = db.schema.alterTable(name);
  if (lacks('generation'))
    await table.addColumn('generation', 'bigint', (column) => column.notNull().defaultTo(1)).execute();
  if (lacks('observed_generation')) await table.addColumn('observed_generation', 'bigint').execute();
}
