import { type ColumnDefinitionBuilder, type CreateTableBuilder, type Kysely, sql } from 'kysely';

type Table = CreateTableBuilder<string, string>;

const ID = 'varchar(64)';
const TEXT = 'varchar(255)';
const required = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();

/** Every step can be repeated. */
export async function up(db: Kysely<unknown>, tableOptions: string): Promise<void> {
  const table = (name: string): Table => db.schema.createTable(name).ifNotExists().modifyEnd(sql.raw(tableOptions));

  const account = (name: string, id: typeof ID | typeof TEXT): Table =>
    table(name)
      .addColumn('id', id, (column) => column.primaryKey().notNull())
      .addColumn('name', TEXT, (column) => column.unique().notNull())
      .addColumn('description', TEXT, required)
      .addColumn('enabled', 'boolean', required)
      .addColumn('revision', 'bigint', required);

  /** Its rows go with their user, and with their project. */
  const membership = (name: string): Table =>
    table(name)
      .addColumn('user_id', ID, required)
      .addForeignKeyConstraint(`${name}_user_fk`, ['user_id'], 'users', ['id'], (key) => key.onDelete('cascade'))
      .addForeignKeyConstraint(`${name}_project_fk`, ['project_id'], 'projects', ['id'], (key) =>
        key.onDelete('cascade'),
      );

  const tables = [
    account('projects', TEXT),
    account('users', ID)
      .addColumn('email', TEXT)
      .addColumn('default_project_id', TEXT)
      .addColumn('password_hash', TEXT),
    membership('assignments')
      .addColumn('project_id', TEXT, required)
      .addColumn('role', ID, required)
      .addPrimaryKeyConstraint('assignments_key', ['user_id', 'project_id', 'role']),
    membership('application_credentials')
      .addColumn('id', ID, (column) => column.primaryKey().notNull())
      .addColumn('project_id', TEXT, required)
      .addColumn('name', TEXT, required)
      .addColumn('description', TEXT, required)
      .addColumn('secret_hash', TEXT, required)
      .addColumn('roles', TEXT, required)
      .addColumn('unrestricted', 'boolean', required)
      .addColumn('expires_at', 'bigint')
      .addUniqueConstraint('application_credentials_name', ['user_id', 'name']),
    membership('logins')
      .addColumn('digest', ID, (column) => column.primaryKey().notNull())
      .addColumn('project_id', TEXT)
      .addColumn('credential_id', ID)
      .addColumn('roles', TEXT, required)
      .addColumn('audit_id', ID, required)
      .addColumn('chain_id', ID, required)
      .addColumn('issued_at', 'bigint', required)
      .addColumn('expires_at', 'bigint', required)
      .addForeignKeyConstraint('logins_credential_fk', ['credential_id'], 'application_credentials', ['id'], (key) =>
        key.onDelete('cascade'),
      ),
  ];
  for (const each of tables) await each.execute();

  const indexes = {
    assignments: ['project_id'],
    application_credentials: ['project_id'],
    logins: ['user_id', 'project_id', 'credential_id', 'expires_at'],
  };
  for (const [name, columns] of Object.entries(indexes)) {
    for (const column of columns) {
      await db.schema.createIndex(`${name}_by_${column}`).ifNotExists().on(name).column(column).execute();
    }
  }
}
