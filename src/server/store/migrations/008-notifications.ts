import { type ColumnDefinitionBuilder, type Kysely, sql } from 'kysely';

const required = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();

export const compatibleFrom = '006-servers';

export async function up(db: Kysely<unknown>, tableOptions: string): Promise<void> {
  await db.schema
    .createTable('notifications')
    .ifNotExists()
    .modifyEnd(sql.raw(tableOptions))
    .addColumn('id', 'varchar(36)', (column) => column.primaryKey().notNull())
    .addColumn('resource_id', 'varchar(36)', required)
    .addColumn('position', 'bigint', required)
    .addColumn('notification', sql`mediumtext`, required)
    .execute();
  for (const column of ['resource_id', 'position']) {
    await db.schema
      .createIndex(`notifications_by_${column}`)
      .ifNotExists()
      .on('notifications')
      .column(column)
      .execute();
  }
}
