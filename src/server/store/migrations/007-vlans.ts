import { type ColumnDefinitionBuilder, type Kysely, SqliteAdapter, sql } from 'kysely';

const required = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();

/** A server without the feature `vlan_networks` does not start while a VLAN network exists. */
export const compatibleFrom = '006-servers';

/** MariaDB commits each statement at once, so every step can be repeated. */
export async function up(db: Kysely<unknown>): Promise<void> {
  const tables = await db.introspection.getTables();
  const addColumn = async (table: string, column: string, definition: string): Promise<void> => {
    if (tables.find(({ name }) => name === table)?.columns.some(({ name }) => name === column)) return;
    await sql`alter table ${sql.table(table)} add column ${sql.ref(column)} ${sql.raw(definition)}`.execute(db);
  };
  await addColumn('vpnservices', 'requested_v4_ip', 'varchar(64)');
  await addColumn('vpnservices', 'requested_v6_ip', 'varchar(64)');

  // A physical network was unique by itself, and is now unique together with its VLAN. A flat network has 0 rather than
  // null there, since a unique index takes any number of nulls.
  const sqlite = db.getExecutor().adapter instanceof SqliteAdapter;
  if (sqlite) await rebuildNetworks(db);
  await addColumn('networks', 'provider_segmentation_id', 'integer not null default 0');
  await db.schema
    .createIndex('networks_segment')
    .ifNotExists()
    .unique()
    .on('networks')
    .columns(['provider_physical_network', 'provider_segmentation_id'])
    .execute();
  if (!sqlite) await sql`drop index if exists provider_physical_network on networks`.execute(db);
}

/**
 * SQLite cannot drop a column's constraint, so the table is made again without it. That is one transaction, at whose
 * end the subnets and ports have their networks back.
 */
async function rebuildNetworks(db: Kysely<unknown>): Promise<void> {
  await sql`pragma defer_foreign_keys = on`.execute(db);
  await sql`create table networks_before as select * from networks`.execute(db);
  await db.schema.dropTable('networks').execute();
  await db.schema
    .createTable('networks')
    .addColumn('id', 'varchar(36)', (column) => column.primaryKey().notNull())
    .addColumn('project_id', 'varchar(255)', required)
    .addColumn('name', 'varchar(255)', required)
    .addColumn('description', 'varchar(255)', required)
    .addColumn('revision', 'bigint', required)
    .addColumn('created_at', 'bigint', required)
    .addColumn('admin_state_up', 'boolean', required)
    .addColumn('shared', 'boolean', required)
    .addColumn('router_external', 'boolean', required)
    .addColumn('mtu', 'integer', required)
    .addColumn('provider_network_type', 'varchar(64)', required)
    .addColumn('provider_physical_network', 'varchar(255)')
    .addColumn('status', 'varchar(64)', required)
    .execute();
  await sql`insert into networks select * from networks_before`.execute(db);
  await db.schema.dropTable('networks_before').execute();
  await db.schema.createIndex('networks_by_project_id').on('networks').columns(['project_id', 'id']).execute();
}
