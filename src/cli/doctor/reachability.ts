/** Whether the services that the configuration names can be reached. */
import { z } from 'zod';
import type { Bus } from '../../bus/bus.js';
import type { Config } from '../../config/options.js';
import type { DatabaseUrl } from '../../model/database-url.js';
import { messageOf } from '../../runtime/failure.js';
import { createRecorder } from '../../runtime/log.js';
import { waitFor } from '../../runtime/wait.js';
import { Neutron } from '../../server/providers/neutron/client.js';
import type { OvsdbEndpoint } from '../../wire/ovsdb/client.js';
import { neutronAccess } from '../wiring/api-security.js';
import { openBus, ovnEndpoint, switchEndpoint } from '../wiring/connections.js';
import type { Finding, Profile } from '../wiring/host-checks.js';
import { openNotifier } from '../wiring/notifications.js';
import { checkChassis } from './chassis-checks.js';
import { withClient } from './ovsdb.js';
import { checkBrokerCluster, checkGalera, checkOvsdbCluster, warn } from './replication.js';

const TIMEOUT_MS = 3000;

export async function checkServices(config: Config, profile: Profile): Promise<Finding[]> {
  const { databaseUrl, transportUrl } = config;
  const ovn = config.provider === 'ovn';
  const neutron = profile === 'agent' ? undefined : neutronAccess(config);
  const ovnDatabase = (which: 'northbound' | 'southbound', name: string): Promise<Finding[]> =>
    attempt(`OVN's ${which} database`, config[which].option, async () => {
      const endpoint = ovnEndpoint(config, which);
      await probeOvsdb(endpoint, name);
      const registers = which === 'southbound' && profile !== 'server';
      return [
        ...(await checkOvsdbCluster(endpoint, name, config[which].option)),
        ...(registers ? await checkChassis(config) : []),
      ];
    });
  const checks = [
    profile === 'server' &&
      databaseUrl &&
      attempt('MariaDB', '[database] connection', () => probeDatabase(databaseUrl)),
    profile !== 'up' && transportUrl && attempt('RabbitMQ', 'transport_url', () => probeBroker(config)),
    profile !== 'agent' && checkNotifier(config),
    ovn && profile !== 'agent' && !neutron && ovnDatabase('northbound', 'OVN_Northbound'),
    neutron && attempt('Neutron', '[culvert] neutron_url', () => probeNeutron(new Neutron(neutron))),
    ovn && ovnDatabase('southbound', 'OVN_Southbound'),
    ovn &&
      profile !== 'server' &&
      attempt('Open vSwitch', '[ovs] ovsdb_connection', () => probeOvsdb(switchEndpoint(config), 'Open_vSwitch')),
  ];
  return (await Promise.all(checks.flatMap((check) => check || []))).flat();
}

/** `probe` gives what else it has found out about a service that answers. */
async function attempt(service: string, option: string, probe: () => Promise<Finding[]>): Promise<Finding[]> {
  try {
    const more = await probe();
    return [{ level: 'ok', text: `${service} answers.` }, ...more];
  } catch (error) {
    const text = `${service}: ${messageOf(error).replace(/\.$/, '')}. Start it, or correct ${option}.`;
    return [{ level: 'fail', text }];
  }
}

const UNVERIFIED = {
  name: "The name in MariaDB's certificate is not checked. Add ssl_verify_identity=true to [database] connection.",
  certificate: "MariaDB's certificate is not checked. Remove ssl_verify_cert=false from [database] connection.",
} as const;

async function probeDatabase(url: DatabaseUrl): Promise<Finding[]> {
  const { version, lostSettings } = await (await import('../../server/store/mariadb.js')).inspectSession(url);
  const findings: Finding[] = [{ level: 'ok', text: `The database is ${version}.` }];
  if (url.tls?.unverified) findings.push({ level: 'warn', text: UNVERIFIED[url.tls.unverified] });
  if (lostSettings.length > 0) {
    const text = `A proxy in front of MariaDB drops the session's ${lostSettings.join(', ')}. In ProxySQL, set mysql-set_query_lock_on_hostgroup to 1, and let no query rule set multiplex for Culvert's user.`;
    findings.push({ level: 'fail', text });
  }
  return [...findings, ...(await checkGalera(url))];
}

async function probeNeutron(neutron: Neutron): Promise<Finding[]> {
  const { extensions } = await neutron.request('GET', 'extensions');
  const aliases = z
    .array(z.object({ alias: z.string() }))
    .parse(extensions)
    .map(({ alias }) => alias);
  if (aliases.includes('vpnaas')) throw new Error('it serves VPNaaS, so it still has its VPN plugin or is the proxy');
  if (!aliases.includes('extraroute-atomic')) throw new Error('it lacks the extension extraroute-atomic');
  return [];
}

function probeOvsdb(endpoint: OvsdbEndpoint, database: string): Promise<Finding[]> {
  return withClient({ ...endpoint, database }, async () => []);
}

async function probeBroker(config: Config): Promise<Finding[]> {
  const warnings: string[] = [];
  await waitUntilConnected(openBus(config, 'agent', createRecorder(warnings)), warnings);
  return [...warnings.map(warn), ...checkBrokerCluster(config)];
}

async function checkNotifier(config: Config): Promise<Finding[]> {
  const warnings: string[] = [];
  const notifier = openNotifier(config, createRecorder(warnings));
  if (!notifier) return warnings.map(warn);
  return attempt('The receiver of notifications', '[oslo_messaging_notifications]', async () => {
    await waitUntilConnected(notifier, warnings);
    return warnings.map(warn);
  });
}

/** A client only logs why it cannot connect, and what it has had to work around. `warnings` is its log. */
async function waitUntilConnected(
  client: Pick<Bus, 'connected' | 'close'>,
  warnings: readonly string[],
): Promise<void> {
  try {
    await waitFor('the broker', () => client.connected, { timeoutMs: TIMEOUT_MS });
  } catch (error) {
    throw new Error(warnings.at(-1) ?? messageOf(error));
  } finally {
    await client.close();
  }
}
