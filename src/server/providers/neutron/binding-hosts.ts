/**
 * The name to give Neutron in a port's `binding:host_id`.
 *
 * Neutron looks for the chassis that has this host name, and leaves the port unbound, with no error, if none has. An
 * agent calls itself by the short name, while Open vSwitch gives the chassis the fully qualified one.
 */
import { agentConfiguration } from '../../../contract/methods.js';
import type { Db } from '../../store/tables.js';

export type BindingHostOf = (agentHost: string) => string;

/** The result knows the agents on `hosts`, and leaves any other name as it is. */
export async function loadBindingHosts(db: Db, hosts: readonly string[]): Promise<BindingHostOf> {
  const agents = db.selectFrom('agents').select(['host', 'configurations']);
  const rows = hosts.length > 0 ? await agents.where('host', 'in', [...new Set(hosts)]).execute() : [];
  const hostnames = new Map(
    rows.map((row) => [row.host, agentConfiguration.parse(JSON.parse(row.configurations)).chassis_hostname]),
  );
  return (host) => hostnames.get(host) ?? host;
}
