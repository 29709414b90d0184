/** Whether the services that the configuration names can be reached. */
import { z } from 'zod';
import type { Config } from '../../config/options.js';
import { messageOf } from '../../runtime/failure.js';
import { createLog, createRecorder, type Log } from '../../runtime/log.js';
import { waitFor } from '../../runtime/wait.js';
import { Neutron } from '../../server/providers/neutron/client.js';
import { Store } from '../../server/store/store.js';
import { OvsdbClient, type OvsdbEndpoint } from '../../wire/ovsdb/client.js';
import { neutronAccess } from '../wiring/api-security.js';
import { openBus, ovnEndpoint, switchEndpoint } from '../wiring/connections.js';
import type { Finding, Profile } from '../wiring/host-checks.js';

const TIMEOUT_MS = 3000;

export function checkServices(config: Config, profile: Profile): Promise<Finding[]> {
  const { databaseUrl, transportUrl } = config;
  const ovn = config.provider === 'ovn';
  const neutron = profile === 'agent' ? undefined : neutronAccess(config);
  const ovnDatabase = (which: 'northbound' | 'southbound', name: string): Promise<Finding> =>
    attempt(`OVN's ${which} database`, config[which].option, () => probeOvsdb(ovnEndpoint(config, which), name));
  const checks = [
    profile === 'server' &&
      databaseUrl &&
      attempt('MariaDB', '[database] connection', () => Store.checkLogin(databaseUrl)),
    profile !== 'up' && transportUrl && attempt('RabbitMQ', 'transport_url', () => probeBroker(config)),
    ovn && profile !== 'agent' && !neutron && ovnDatabase('northbound', 'OVN_Northbound'),
    neutron && attempt('Neutron', '[culvert] neutron_url', () => probeNeutron(new Neutron(neutron))),
    ovn && ovnDatabase('southbound', 'OVN_Southbound'),
    ovn &&
      profile !== 'server' &&
      attempt('Open vSwitch', '[ovs] ovsdb_connection', () => probeOvsdb(switchEndpoint(config), 'Open_vSwitch')),
  ];
  return Promise.all(checks.flatMap((check) => check || []));
}

async function attempt(service: string, option: string, probe: () => Promise<void>): Promise<Finding> {
  try {
    await probe();
    return { level: 'ok', text: `${service} answers.` };
  } catch (error) {
    return {
      level: 'fail',
      text: `${service}: ${messageOf(error).replace(/\.$/, '')}. Start it, or correct ${option}.`,
    };
  }
}

async function probeNeutron(neutron: Neutron): Promise<void> {
  const { extensions } = await neutron.request('GET', 'extensions');
  const aliases = z
    .array(z.object({ alias: z.string() }))
    .parse(extensions)
    .map(({ alias }) => alias);
  if (aliases.includes('vpnaas')) throw new Error('it serves VPNaaS, so it still has its VPN plugin or is the proxy');
  if (!aliases.includes('extraroute-atomic')) throw new Error('it lacks the extension extraroute-atomic');
}

async function probeOvsdb(endpoint: OvsdbEndpoint, database: string): Promise<void> {
  const client = new OvsdbClient({ ...endpoint, database, log: createLog('silent') });
  await client.ready(TIMEOUT_MS).finally(() => client.close());
}

/** The bus only logs why it cannot connect, so the reason is taken from its log. */
async function probeBroker(config: Config): Promise<void> {
  const warnings: string[] = [];
  const log: Log = createRecorder(warnings);
  const bus = openBus(config, 'agent', log);
  try {
    await waitFor('the broker', () => bus.connected, { timeoutMs: TIMEOUT_MS });
  } catch (error) {
    throw new Error(warnings.at(-1) ?? messageOf(error));
  } finally {
    await bus.close();
  }
}
