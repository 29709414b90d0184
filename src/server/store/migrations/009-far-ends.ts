import { type Kysely, sql } from 'kysely';

/** A server that lacks the feature of one of these columns does not start while any row has it set. */
export const compatibleFrom = '006-servers';

const OF_POLICIES = {
  extra_encryption_algorithms: 'varchar(255)',
  extra_auth_algorithms: 'varchar(255)',
  extra_pfs: 'varchar(255)',
};

const COLUMNS = {
  ikepolicies: OF_POLICIES,
  ipsecpolicies: OF_POLICIES,
  ipsec_site_connections: {
    sealed_next_psk: 'mediumtext',
    extra_local_cidrs: 'mediumtext',
    local_nat: 'mediumtext',
    peer_nat: 'mediumtext',
    priority: 'integer',
    device_number: 'integer',
  },
};

/** MariaDB commits each statement at once, so an earlier run may have added some of them. */
export async function up(db: Kysely<unknown>): Promise<void> {
  const tables = await db.introspection.getTables();
  for (const [table, columns] of Object.entries(COLUMNS)) {
    const present = tables.find(({ name }) => name === table)?.columns.map(({ name }) => name) ?? [];
    for (const [column, type] of Object.entries(columns).filter(([name]) => !present.includes(name)))
      await sql`alter table ${sql.table(table)} add column ${sql.ref(column)} ${sql.raw(type)}`.execute(db);
  }
}
