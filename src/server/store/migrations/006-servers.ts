import { type ColumnDefinitionBuilder, type CreateTableBuilder, type Kysely, sql } from 'kysely';

const required = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();
const key = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.primaryKey().notNull();

export async function up(db: Kysely<unknown>, tableOptions: string): Promise<void> {
  const table = (name: string): CreateTableBuilder<string, string> =>
    db.schema.createTable(name).ifNotExists().modifyEnd(sql.raw(tableOptions));

  await table('servers')
    .addColumn('id', 'varchar(36)', key)
    .addColumn('host', 'varchar(255)', required)
    .addColumn('address', 'varchar(300)', required)
    .addColumn('version', 'varchar(255)', required)
    .addColumn('features', sql`mediumtext`, required)
    .addColumn('migration', 'varchar(255)', required)
    .addColumn('started_at', 'bigint', required)
    .addColumn('heartbeat_at', 'bigint', required)
    .execute();
  await table('feature_uses')
    .addColumn('resource_id', 'varchar(36)', required)
    .addColumn('resource_table', 'varchar(64)', required)
    .addColumn('feature', 'varchar(200)', required)
    .addPrimaryKeyConstraint('feature_uses_key', ['resource_id', 'resource_table', 'feature'])
    .execute();
  await db.schema.createIndex('feature_uses_by_feature').ifNotExists().on('feature_uses').column('feature').execute();
  await table('migration_compatibility')
    .addColumn('name', 'varchar(255)', key)
    .addColumn('compatible_from', 'varchar(255)', required)
    .execute();
  await table('servers_lock').addColumn('id', 'integer', key).addColumn('revision', 'bigint', required).execute();
  // MariaDB commits each statement at once, so an earlier run may have got this far.
  await sql`replace into servers_lock (id, revision) values (1, 0)`.execute(db);
}
