import { type ColumnDefinitionBuilder, type CreateTableBuilder, type Kysely, sql } from 'kysely';

type Column = (column: ColumnDefinitionBuilder) => ColumnDefinitionBuilder;

const ID = 'varchar(36)';
const TEXT = 'varchar(255)';
const WORD = 'varchar(64)';
const LONG = sql`mediumtext`;
const required: Column = (column) => column.notNull();

/** MariaDB cannot roll a schema change back, so every step can be repeated. */
export async function up(db: Kysely<unknown>, tableOptions: string): Promise<void> {
  const table = (name: string): CreateTableBuilder<string, string> =>
    db.schema.createTable(name).ifNotExists().modifyEnd(sql.raw(tableOptions));

  const resource = (name: string): CreateTableBuilder<string, string> =>
    table(name)
      .addColumn('id', ID, (column) => column.primaryKey().notNull())
      .addColumn('project_id', TEXT, required)
      .addColumn('name', TEXT, required)
      .addColumn('description', TEXT, required)
      .addColumn('revision', 'bigint', required)
      .addColumn('created_at', 'bigint', required);

  const policy = (name: string): CreateTableBuilder<string, string> =>
    resource(name)
      .addColumn('auth_algorithm', WORD, required)
      .addColumn('encryption_algorithm', WORD, required)
      .addColumn('pfs', WORD, required)
      .addColumn('lifetime_value', 'integer', required);

  /** Each is a table, and what its columns refer to. A row that is referred to cannot go, unless it cascades. */
  const tables: [CreateTableBuilder<string, string>, Record<string, string>, cascade?: string][] = [
    [
      resource('networks')
        .addColumn('admin_state_up', 'boolean', required)
        .addColumn('shared', 'boolean', required)
        .addColumn('router_external', 'boolean', required)
        .addColumn('mtu', 'integer', required)
        .addColumn('provider_network_type', WORD, required)
        .addColumn('provider_physical_network', TEXT, (column) => column.unique())
        .addColumn('status', WORD, required),
      {},
    ],
    [
      resource('subnets')
        .addColumn('network_id', ID, required)
        .addColumn('cidr', WORD, required)
        .addColumn('ip_version', 'integer', required)
        .addColumn('gateway_ip', WORD)
        .addColumn('allocation_pools', LONG, required)
        .addColumn('enable_dhcp', 'boolean', required)
        .addColumn('dns_nameservers', LONG, required)
        .addColumn('host_routes', LONG, required),
      { network_id: 'networks' },
    ],
    [
      resource('ports')
        .addColumn('network_id', ID, required)
        .addColumn('mac_address', WORD, required)
        .addColumn('admin_state_up', 'boolean', required)
        .addColumn('device_id', TEXT, required)
        .addColumn('device_owner', TEXT, required)
        .addColumn('binding_host_id', TEXT, required)
        .addColumn('status', WORD, required)
        .addUniqueConstraint('ports_mac', ['network_id', 'mac_address']),
      { network_id: 'networks' },
    ],
    [
      table('ip_allocations')
        .addColumn('subnet_id', ID, required)
        .addColumn('ip_address', WORD, required)
        .addColumn('port_id', ID, required)
        .addColumn('position', 'integer', required)
        .addPrimaryKeyConstraint('ip_allocations_key', ['subnet_id', 'ip_address']),
      { subnet_id: 'subnets', port_id: 'ports' },
      'port_id',
    ],
    [
      resource('routers')
        .addColumn('admin_state_up', 'boolean', required)
        .addColumn('enable_snat', 'boolean', required)
        .addColumn('ha', 'boolean', required)
        .addColumn('ha_index', 'integer', (column) => column.unique())
        .addColumn('distributed', 'boolean', required)
        .addColumn('routes', LONG, required)
        .addColumn('vpn_routes', LONG, required)
        .addColumn('unrouted', LONG, required)
        .addColumn('transit_network_id', ID)
        .addColumn('status', WORD, required),
      {},
    ],
    [
      policy('ikepolicies')
        .addColumn('ike_version', WORD, required)
        .addColumn('phase1_negotiation_mode', WORD, required),
      {},
    ],
    [
      policy('ipsecpolicies')
        .addColumn('transform_protocol', WORD, required)
        .addColumn('encapsulation_mode', WORD, required),
      {},
    ],
    [resource('endpoint_groups').addColumn('type', WORD, required), {}],
    [
      table('endpoints')
        .addColumn('endpoint_group_id', ID, required)
        .addColumn('position', 'integer', required)
        .addColumn('endpoint', TEXT, required)
        .addPrimaryKeyConstraint('endpoints_key', ['endpoint_group_id', 'position']),
      { endpoint_group_id: 'endpoint_groups' },
      'endpoint_group_id',
    ],
    [
      resource('vpnservices')
        .addColumn('router_id', ID, required)
        .addColumn('subnet_id', ID)
        .addColumn('flavor_id', ID)
        .addColumn('admin_state_up', 'boolean', required)
        .addColumn('external_v4_ip', WORD)
        .addColumn('external_v6_ip', WORD)
        .addColumn('status', WORD, required),
      { router_id: 'routers', subnet_id: 'subnets' },
    ],
    [
      resource('ipsec_site_connections')
        .addColumn('vpnservice_id', ID, required)
        .addColumn('ikepolicy_id', ID, required)
        .addColumn('ipsecpolicy_id', ID, required)
        .addColumn('local_ep_group_id', ID)
        .addColumn('peer_ep_group_id', ID)
        .addColumn('peer_cidrs', LONG, required)
        .addColumn('peer_address', TEXT, required)
        .addColumn('peer_id', TEXT, required)
        .addColumn('local_id', TEXT, required)
        .addColumn('sealed_psk', LONG, required)
        .addColumn('mtu', 'integer', required)
        .addColumn('initiator', WORD, required)
        .addColumn('route_mode', WORD, required)
        .addColumn('auth_mode', WORD, required)
        .addColumn('dpd_action', WORD, required)
        .addColumn('dpd_interval', 'integer', required)
        .addColumn('dpd_timeout', 'integer', required)
        .addColumn('admin_state_up', 'boolean', required)
        .addColumn('status', WORD, required)
        .addColumn('status_reason', WORD)
        .addColumn('status_detail', LONG)
        .addColumn('status_changed_at', WORD, required),
      {
        vpnservice_id: 'vpnservices',
        ikepolicy_id: 'ikepolicies',
        ipsecpolicy_id: 'ipsecpolicies',
        local_ep_group_id: 'endpoint_groups',
        peer_ep_group_id: 'endpoint_groups',
      },
    ],
    [
      table('agents')
        .addColumn('id', ID, (column) => column.primaryKey().notNull())
        .addColumn('host', TEXT, (column) => column.notNull().unique())
        .addColumn('admin_state_up', 'boolean', required)
        .addColumn('description', TEXT, required)
        .addColumn('configurations', LONG, required)
        .addColumn('created_at', 'bigint', required)
        .addColumn('heartbeat_at', 'bigint', required)
        .addColumn('lost', 'boolean', required),
      {},
    ],
    [
      table('placements')
        .addColumn('router_id', ID, required)
        .addColumn('slot', 'integer', required)
        .addColumn('host', TEXT)
        .addColumn('epoch', 'bigint', required)
        .addColumn('report_sequence', 'bigint', required)
        .addColumn('standby', 'boolean', required)
        .addColumn('moved_at', 'bigint', required)
        .addPrimaryKeyConstraint('placements_key', ['router_id', 'slot']),
      { router_id: 'routers' },
      'router_id',
    ],
    [
      table('status_history')
        .addColumn('connection_id', ID, required)
        .addColumn('position', 'bigint', required)
        .addColumn('changed_at', WORD, required)
        .addColumn('status', WORD, required)
        .addColumn('status_reason', WORD)
        .addColumn('status_detail', LONG)
        .addPrimaryKeyConstraint('status_history_key', ['connection_id', 'position']),
      { connection_id: 'ipsec_site_connections' },
      'connection_id',
    ],
    [
      table('outbox')
        .addColumn('id', ID, (column) => column.primaryKey().notNull())
        .addColumn('queue', WORD, required)
        .addColumn('item', TEXT, required)
        .addColumn('created_at', 'bigint', required),
      {},
    ],
    [
      table('facts')
        .addColumn('name', WORD, (column) => column.primaryKey().notNull())
        .addColumn('value', TEXT, required),
      {},
    ],
    [
      table('tokens')
        .addColumn('digest', WORD, (column) => column.primaryKey().notNull())
        .addColumn('project_id', TEXT, required)
        .addColumn('role', WORD, required)
        .addColumn('expires_at', 'bigint'),
      {},
    ],
  ];

  for (let [builder, references, cascade] of tables) {
    const { name } = builder.toOperationNode().table.table.identifier;
    for (const [column, parent] of Object.entries(references)) {
      builder = builder.addForeignKeyConstraint(`${name}_${column}_fk`, [column], parent, ['id'], (key) =>
        column === cascade ? key.onDelete('cascade') : key,
      );
    }
    await builder.execute();
  }

  const ofProject = ['project_id', 'id'];
  const indexes: Record<string, string[][]> = {
    networks: [ofProject],
    subnets: [ofProject, ['network_id']],
    ports: [ofProject, ['device_id']],
    ip_allocations: [['port_id']],
    routers: [ofProject],
    ikepolicies: [ofProject],
    ipsecpolicies: [ofProject],
    endpoint_groups: [ofProject],
    endpoints: [['endpoint']],
    vpnservices: [ofProject, ['router_id'], ['subnet_id']],
    ipsec_site_connections: [
      ofProject,
      ['vpnservice_id'],
      ['ikepolicy_id'],
      ['ipsecpolicy_id'],
      ['local_ep_group_id'],
      ['peer_ep_group_id'],
      ['status', 'created_at'],
    ],
    placements: [['host']],
    outbox: [['queue', 'created_at']],
    tokens: [['expires_at']],
  };
  for (const [name, list] of Object.entries(indexes)) {
    for (const columns of list) {
      await db.schema.createIndex(`${name}_by_${columns[0]}`).ifNotExists().on(name).columns(columns).execute();
    }
  }
}
