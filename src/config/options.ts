/** Every option, once. Names and defaults are Neutron's wherever Neutron has the option. */
import { hostname } from 'node:os';
import { CIPHERS, GROUPS, HASHES, WEAK_ALGORITHMS } from '../model/algorithms.js';
import { parseDatabaseUrl } from '../model/database-url.js';
import { PROVIDERS } from '../model/network.js';
import { parseTransportUrl } from '../wire/oslo/transport-url.js';
import { parseRemotes } from '../wire/ovsdb/remote.js';
import { engineOptions } from './engine-options.js';
import { identityOptions } from './identity-options.js';
import { type Get, type Option, option } from './option.js';
import { sharingOptions } from './sharing-options.js';
import {
  bindHost,
  boolean,
  bridgeMappings,
  hostName,
  listOf,
  oneOf,
  optional,
  path,
  seconds,
  whole,
  word,
} from './values.js';

/** `get` gives an option's value. A configuration is this function's result; so is the list of options. */
export function declareOptions(get: Get) {
  const file = (section: string, name: string): string | undefined => get(option(section, name, optional(path)));
  const ovnDatabase = (which: 'nb' | 'sb', port: number) => ({
    option: `[ovn] ovn_${which}_connection`,
    remotes: get(option('ovn', `ovn_${which}_connection`, parseRemotes, `tcp:127.0.0.1:${port}`)),
    key: file('ovn', `ovn_${which}_private_key`),
    cert: file('ovn', `ovn_${which}_certificate`),
    ca: file('ovn', `ovn_${which}_ca_cert`),
  });
  const rabbit = 'oslo_messaging_rabbit';
  return {
    host: get(option('DEFAULT', 'host', hostName, hostname())),
    stateDir: get(option('DEFAULT', 'state_path', path, '/var/lib/culvert')),
    bindHost: get(option('DEFAULT', 'bind_host', bindHost, '127.0.0.1')),
    bindPort: get(option('DEFAULT', 'bind_port', whole(0, 65535), '9696')),
    debug: get(option('DEFAULT', 'debug', boolean, 'false')),
    agentDownTimeMs: get(option('DEFAULT', 'agent_down_time', seconds, '75')),
    automaticFailover: get(option('DEFAULT', 'allow_automatic_vpnagent_failover', boolean, 'false')),
    haPhysicalNetwork: get(option('DEFAULT', 'l3_ha_network_physical_name', optional(word))) ?? '',
    advertMs: get(option('DEFAULT', 'ha_vrrp_advert_int', seconds, '2')),
    transportUrl: get(option('DEFAULT', 'transport_url', optional(parseTransportUrl))),
    rabbit: {
      exchange: get(option('DEFAULT', 'control_exchange', word, 'neutron')),
      heartbeatSeconds: get(option(rabbit, 'heartbeat_timeout_threshold', whole(0, 65535), '60')),
      quorumQueues: get(option(rabbit, 'rabbit_quorum_queue', boolean, 'false')),
      transientQuorumQueues: get(option(rabbit, 'rabbit_transient_quorum_queue', boolean, 'false')),
      durableQueues: get(option(rabbit, 'amqp_durable_queues', boolean, 'false')),
    },
    rabbitTls: {
      on: get(option(rabbit, 'ssl', boolean, 'false')),
      ca: file(rabbit, 'ssl_ca_file'),
      cert: file(rabbit, 'ssl_cert_file'),
      key: file(rabbit, 'ssl_key_file'),
    },
    databaseUrl: get(option('database', 'connection', optional(parseDatabaseUrl))),
    northbound: ovnDatabase('nb', 6641),
    southbound: ovnDatabase('sb', 6642),
    ovsdbProbeMs: get(option('ovn', 'ovsdb_probe_interval', whole(0, 3_600_000), '60000')),
    ovsdbBackoffMs: get(option('ovn', 'ovsdb_retry_max_interval', seconds, '180')),
    localSwitch: get(option('ovs', 'ovsdb_connection', parseRemotes, 'unix:/var/run/openvswitch/db.sock')),
    reportIntervalMs: get(option('agent', 'report_interval', seconds, '30')),
    bridgeMappings: get(option('linux_bridge', 'bridge_mappings', bridgeMappings)),
    statusCheckIntervalMs: get(option('ipsec', 'ipsec_status_check_interval', seconds, '60')),
    provider: get(option('culvert', 'provider', oneOf(PROVIDERS), 'l3')),
    startupTimeoutMs: get(option('culvert', 'startup_timeout', seconds, '60')),
    failoverRate: get(option('culvert', 'failover_rate', whole(1, 10_000), '50')),
    pendingTimeoutMs: get(option('culvert', 'pending_timeout', seconds, '10')),
    forbiddenAlgorithms: get(
      option(
        'culvert',
        'forbidden_algorithms',
        listOf(oneOf([...CIPHERS, ...HASHES, ...GROUPS])),
        WEAK_ALGORITHMS.join(','),
      ),
    ),
    ...engineOptions(get),
    ...identityOptions(get),
    ...sharingOptions(get),
  } as const;
}

export type Config = ReturnType<typeof declareOptions>;

export function listOptions(): Option<unknown>[] {
  const options: Option<unknown>[] = [];
  declareOptions((each) => {
    options.push(each);
    return each.read(each.default);
  });
  return options;
}
