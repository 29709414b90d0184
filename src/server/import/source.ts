/** Reads one snapshot of Neutron's database, in a read-only transaction. It needs only SELECT. */
import { type Connection, createConnection, type RowDataPacket } from 'mysql2/promise';
import type { DatabaseUrl } from '../../model/database-url.js';
import { codeOf, SetupError } from '../../runtime/failure.js';
import { within } from '../../runtime/wait.js';
import { explainMysqlError, mysqlOptions } from '../store/mysql-options.js';

const CONNECT_TIMEOUT_MS = 10_000;
const STATEMENT_TIMEOUT_MS = 120_000;

const VPN_ROUTERS = '(select router_id from vpnservices)';

/** Every column of a VPN object is read, so that one that a release adds or drops is noticed rather than fatal. */
const QUERIES = {
  ikepolicies: 'select * from ikepolicies order by id',
  ipsecpolicies: 'select * from ipsecpolicies order by id',
  endpoint_groups: 'select * from vpn_endpoint_groups order by id',
  endpoints: 'select * from vpn_endpoints order by endpoint',
  vpnservices: 'select * from vpnservices order by id',
  ipsec_site_connections: 'select * from ipsec_site_connections order by id',
  peer_cidrs: 'select * from ipsecpeercidrs order by cidr',
  routers: `select r.id, r.project_id, g.id as gateway_id, g.gw_port_id, g.transit_port_id, g.transit_network_id,
      a.vpn_agent_id, b.host
    from routers as r left join vpn_ext_gws as g on g.router_id = r.id
    left join routervpnagentbindings as a on a.router_id = r.id
    left join ml2_port_bindings as b on b.port_id = g.gw_port_id and b.status = 'ACTIVE'
    where r.id in ${VPN_ROUTERS} order by r.id`,
  gateway_addresses: `select g.router_id, a.ip_address from vpn_ext_gws as g
    join ipallocations as a on a.port_id = g.gw_port_id order by a.ip_address`,
  attached_subnets: `select p.router_id, s.id, s.cidr from routerports as p
    join ipallocations as a on a.port_id = p.port_id join subnets as s on s.id = a.subnet_id
    where p.port_type <> 'network:router_gateway' and p.router_id in ${VPN_ROUTERS}`,
  quotas: `select * from quotas
    where resource in ('ikepolicy', 'ipsecpolicy', 'endpoint_group', 'vpnservice', 'ipsec_site_connection')`,
} as const;

export type SourceRow = Readonly<Record<string, unknown>>;
export type Snapshot = (part: keyof typeof QUERIES) => readonly SourceRow[];

export function describeDatabase({ database, socketPath, host, port }: DatabaseUrl): string {
  return `${database} at ${socketPath ?? `${host}:${port}`}`;
}

export async function readSnapshot(url: DatabaseUrl): Promise<Snapshot> {
  let connection: Connection | undefined;
  try {
    const opened = await connect(url);
    connection = opened;
    const ask = async (text: string): Promise<SourceRow[]> =>
      (await within('an answer', STATEMENT_TIMEOUT_MS, opened.query<RowDataPacket[]>(text)))[0];
    await ask('set session transaction isolation level repeatable read');
    await ask('start transaction with consistent snapshot, read only');
    const parts = new Map<string, SourceRow[]>();
    for (const [part, text] of Object.entries(QUERIES)) parts.set(part, await ask(text));
    await opened.end();
    return (part) => parts.get(part) ?? [];
  } catch (error) {
    connection?.destroy();
    const advice =
      codeOf(error) === 'ER_NO_SUCH_TABLE' ? " It must be Neutron's, with the tables of VPNaaS 2025.1 or later." : '';
    throw new SetupError(`Cannot read the database ${describeDatabase(url)}: ${explainMysqlError(error)}.${advice}`);
  }
}

/** Not the store's driver, whose session settings only MariaDB has: Neutron may be on MySQL. */
async function connect(url: DatabaseUrl): Promise<Connection> {
  const connection = await createConnection({ ...mysqlOptions(url), connectTimeout: CONNECT_TIMEOUT_MS });
  // The next statement fails too, and says why.
  connection.on('error', () => undefined);
  return connection;
}
