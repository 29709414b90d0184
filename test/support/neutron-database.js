// A real MariaDB with accounts, and in it what an import reads of Neutron's tables.
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { createConnection } from 'mysql2/promise';
import { LabMariadb } from '../../dist/lab/mariadb.js';

const OWNED = 'id project_id name description';
const POLICY = `${OWNED} auth_algorithm encryption_algorithm pfs lifetime_units lifetime_value:int`;
const TABLES = {
  ikepolicies: `${POLICY} ike_version phase1_negotiation_mode`,
  ipsecpolicies: `${POLICY} transform_protocol encapsulation_mode`,
  vpn_endpoint_groups: `${OWNED} endpoint_type`,
  vpn_endpoints: 'endpoint endpoint_group_id',
  vpnservices: `${OWNED} status admin_state_up:bool subnet_id router_id external_v4_ip external_v6_ip flavor_id`,
  ipsec_site_connections: `${OWNED} peer_address peer_id local_id route_mode auth_mode mtu:int initiator psk dpd_action
    dpd_interval:int dpd_timeout:int status admin_state_up:bool vpnservice_id ikepolicy_id ipsecpolicy_id
    local_ep_group_id peer_ep_group_id`,
  ipsecpeercidrs: 'cidr ipsec_site_connection_id',
  vpn_ext_gws: 'id router_id status gw_port_id transit_port_id transit_network_id transit_subnet_id',
  routervpnagentbindings: 'router_id vpn_agent_id',
  routers: 'id project_id',
  routerports: 'router_id port_id port_type',
  ml2_port_bindings: 'port_id host status',
  ipallocations: 'port_id subnet_id ip_address',
  subnets: 'id cidr',
  quotas: 'id project_id resource limit:int',
};

export const PORT = 3411;

/** `reader` may only select, and only from Neutron's database. */
export async function startMariadb(dir) {
  const server = new LabMariadb({
    dir,
    port: PORT,
    flags: ['--skip-grant-tables=0', '--innodb-flush-log-at-trx-commit=0'],
  });
  const options = ['--user=root', `--datadir=${dir}/data`, '--auth-root-authentication-method=normal'];
  execFileSync('mariadb-install-db', ['--no-defaults', ...options, '--skip-test-db', '--innodb-log-file-size=16M'], {
    stdio: 'pipe',
  });
  await server.launch();
  await server.says(/ready for connections/);
  const root = await connectAsRoot();
  await root.query("create user reader identified by 'pa$s@word'; grant select on neutron.* to reader");
  await root.query('create database neutron character set utf8mb3');
  for (const [table, columns] of Object.entries(TABLES)) {
    const typed = columns.split(/\s+/).map((each) => each.split(':'));
    const list = typed.map(([name, type = 'varchar(255)']) => `\`${name}\` ${type}`);
    await root.query(`create table neutron.${table} (${list})`);
  }
  await root.end();
  return server;
}

export function connectAsRoot() {
  return createConnection({ host: '127.0.0.1', port: PORT, user: 'root', multipleStatements: true });
}

/** Writes rows as the stock server would. */
export class NeutronDatabase {
  #sites = 0;

  constructor(root) {
    this.root = root;
  }

  async empty() {
    this.#sites = 0;
    for (const table of Object.keys(TABLES)) await this.root.query(`delete from neutron.${table}`);
  }

  async insert(table, row) {
    await this.root.query('insert into neutron.?? set ?', [table, row]);
    return row;
  }

  set(table, { id }, values) {
    return this.root.query('update neutron.?? set ? where id = ?', [table, values, id]);
  }

  delete(table, { id }) {
    return this.root.query('delete from neutron.?? where id = ?', [table, id]);
  }

  own(table, row) {
    return this.insert(table, { id: randomUUID(), project_id: 'acme', name: 'a name', description: '', ...row });
  }

  policy(table, changes) {
    const suite = { auth_algorithm: 'sha256', encryption_algorithm: 'aes-256', pfs: 'group14' };
    const own =
      table === 'ikepolicies'
        ? { ike_version: 'v2', phase1_negotiation_mode: 'main' }
        : { transform_protocol: 'esp', encapsulation_mode: 'tunnel' };
    return this.own(table, { ...suite, lifetime_units: 'seconds', lifetime_value: 7200, ...own, ...changes });
  }

  async group(endpoint_type, endpoints) {
    const group = await this.own('vpn_endpoint_groups', { endpoint_type });
    for (const endpoint of endpoints) await this.insert('vpn_endpoints', { endpoint, endpoint_group_id: group.id });
    return group;
  }

  /** A router with one subnet, what OVN's VPN driver makes for it, and a service. */
  async site({ legacy = false, ...changes } = {}) {
    const n = ++this.#sites;
    const [router_id, subnet_id, port_id, gw_port_id] = Array.from({ length: 4 }, () => randomUUID());
    const external_v4_ip = `203.0.113.${n}`;
    await this.insert('routers', { id: router_id, project_id: 'acme' });
    await this.insert('subnets', { id: subnet_id, cidr: `10.${n}.0.0/24` });
    await this.insert('routerports', { router_id, port_id, port_type: 'network:router_interface' });
    await this.insert('ipallocations', { port_id, subnet_id, ip_address: `10.${n}.0.1` });
    await this.insert('ipallocations', { port_id: gw_port_id, subnet_id: randomUUID(), ip_address: external_v4_ip });
    await this.insert('ml2_port_bindings', { port_id: gw_port_id, host: `host-${n}`, status: 'ACTIVE' });
    await this.insert('routervpnagentbindings', { router_id, vpn_agent_id: randomUUID() });
    const transit = { transit_port_id: randomUUID(), transit_network_id: randomUUID() };
    const gateway = await this.insert('vpn_ext_gws', { id: randomUUID(), router_id, gw_port_id, ...transit });
    const usual = { status: 'ACTIVE', admin_state_up: 1, subnet_id: legacy ? subnet_id : null };
    const service = await this.own('vpnservices', { ...usual, router_id, external_v4_ip, ...changes });
    return { service, gateway, subnet_id };
  }

  async connect({ service, subnet_id }, { ike, ipsec, cidrs = ['10.200.0.0/24'], ...changes } = {}) {
    const ends = service.subnet_id
      ? {}
      : {
          local_ep_group_id: (await this.group('subnet', [subnet_id])).id,
          peer_ep_group_id: (await this.group('cidr', cidrs)).id,
        };
    const connection = await this.own('ipsec_site_connections', {
      ...{ peer_address: '198.51.100.7', peer_id: '198.51.100.7', local_id: '', psk: 'MARKER-key' },
      ...{ route_mode: 'static', auth_mode: 'psk', mtu: 1400, initiator: 'bi-directional' },
      ...{ dpd_action: 'restart', dpd_interval: 10, dpd_timeout: 40, status: 'ACTIVE', admin_state_up: 1 },
      vpnservice_id: service.id,
      ikepolicy_id: (await this.policy('ikepolicies', ike)).id,
      ipsecpolicy_id: (await this.policy('ipsecpolicies', ipsec)).id,
      ...ends,
      ...changes,
    });
    for (const cidr of service.subnet_id ? cidrs : []) {
      await this.insert('ipsecpeercidrs', { cidr, ipsec_site_connection_id: connection.id });
    }
    return connection;
  }
}
