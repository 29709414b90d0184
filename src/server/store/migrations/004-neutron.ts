import { type ColumnDefinitionBuilder, type CreateTableBuilder, type Kysely, sql } from 'kysely';

const required = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();

export async function up(db: Kysely<unknown>, tableOptions: string): Promise<void> {
  const table = (name: string, key: string): CreateTableBuilder<string, string> =>
    db.schema
      .createTable(name)
      .ifNotExists()
      .modifyEnd(sql.raw(tableOptions))
      .addColumn(key, 'varchar(255)', (column) => column.primaryKey().notNull());

  await table('neutron_routers', 'router_id')
    .addColumn('gateway_port_id', 'varchar(36)')
    .addColumn('transit_port_id', 'varchar(36)')
    .addColumn('physical_network', 'varchar(255)')
    .addColumn('claimed', 'boolean', required)
    .addColumn('seen_revision', 'bigint')
    .addColumn('wish', 'varchar(64)', required)
    .addColumn('generation', 'bigint', required)
    .addColumn('tried', 'bigint', required)
    .addColumn('failure', 'varchar(255)')
    .addColumn('failures', 'integer', required)
    .addColumn('due_at', 'bigint', required)
    .addColumn('stock_report', sql`mediumtext`)
    .execute();
  await db.schema
    .createIndex('neutron_routers_by_due_at')
    .ifNotExists()
    .on('neutron_routers')
    .column('due_at')
    .execute();
  await table('leases', 'name')
    .addColumn('holder', 'varchar(36)', required)
    .addColumn('expires_at', 'bigint', required)
    .execute();
  await table('native_hosts', 'host').execute();
  await table('imported', 'item').addColumn('digest', 'varchar(64)', required).execute();
}
