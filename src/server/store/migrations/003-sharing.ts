import { type Kysely, sql } from 'kysely';

export async function up(db: Kysely<unknown>, tableOptions: string): Promise<void> {
  for (const [table, column] of [
    ['quotas', 'hard_limit'],
    ['quota_claims', 'revision'],
  ] as const) {
    await db.schema
      .createTable(table)
      .ifNotExists()
      .addColumn('project_id', 'varchar(255)', (each) => each.notNull())
      .addColumn('resource', 'varchar(64)', (each) => each.notNull())
      .addColumn(column, 'bigint', (each) => each.notNull())
      .addPrimaryKeyConstraint(`${table}_key`, ['project_id', 'resource'])
      .modifyEnd(sql.raw(tableOptions))
      .execute();
  }
}
