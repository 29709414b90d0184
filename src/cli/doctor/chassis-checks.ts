/** Whether the southbound database has this host's chassis in the form that the agent needs. Nothing is changed. */
import type { Config } from '../../config/options.js';
import type { OvsdbClient } from '../../wire/ovsdb/client.js';
import { OvsdbRefusal } from '../../wire/ovsdb/errors.js';
import { set } from '../../wire/ovsdb/values.js';
import { ovnEndpoint, switchEndpoint } from '../wiring/connections.js';
import type { Finding } from '../wiring/host-checks.js';
import { withClient } from './ovsdb.js';

export async function checkChassis(config: Config): Promise<Finding[]> {
  const root = { Open_vSwitch: { columns: ['external_ids'] } };
  const settings = await withClient(
    { ...switchEndpoint(config), database: 'Open_vSwitch', monitor: root },
    async (client) => [...client.rows('Open_vSwitch').values()][0]?.map('external_ids') ?? {},
    // Another check reports a switch that does not answer.
  ).catch(() => undefined);
  if (!settings) return [];
  const name = settings['system-id'];
  if (!name)
    return [{ level: 'fail', text: 'Open vSwitch has no external_ids:system-id, so this host is no chassis.' }];
  const monitor = { Chassis: { columns: ['name', 'hostname'] } };
  return withClient({ ...ovnEndpoint(config, 'southbound'), database: 'OVN_Southbound', monitor }, async (client) => {
    const row = [...client.rows('Chassis').values()].find((each) => each.text('name') === name);
    if (row) return [...checkHostname(config, row.text('hostname')), ...(await checkRole(client, name))];
    const text = `The southbound database has no chassis ${name}. Start ovn-controller, with the same database in external_ids:ovn-remote.`;
    return [{ level: 'fail', text }];
  });
}

/** A stock server knows an agent only by the host name of its chassis. */
function checkHostname({ host, stockFolder }: Config, hostname = host): Finding[] {
  if (!stockFolder || hostname === host) return [];
  const text = `The agent's name is ${host}, and its chassis's is ${hostname}. A stock server gives such an agent no routers. Set [DEFAULT] host = ${hostname}.`;
  return [{ level: 'warn', text }];
}

/** With role-based access control, only the chassis's own certificate may write the row in which the agent registers. */
async function checkRole(southbound: OvsdbClient, name: string): Promise<Finding[]> {
  try {
    await southbound.transact([
      {
        op: 'mutate',
        table: 'Chassis_Private',
        where: [['name', '==', name]],
        mutations: [['external_ids', 'delete', set([])]],
      },
    ]);
    return [];
  } catch (error) {
    if (!(error instanceof OvsdbRefusal)) throw error;
    const text = `The southbound database does not let the agent register (${error.message}). Set [ovn] ovn_sb_certificate and ovn_sb_private_key to ovn-controller's, whose common name is ${name}.`;
    return [{ level: 'fail', text }];
  }
}
