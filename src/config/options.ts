/** Every option, once. Names and defaults are Neutron's wherever Neutron has the option. */
import { hostname } from 'node:os';
import { CIPHERS, GROUPS, HASHES, NO_PFS, WEAK_ALGORITHMS } from '../model/algorithms.js';
import { parseDatabaseUrl } from '../model/database-url.js';
import { PROVIDERS } from '../model/network.js';
import { parseRemotes } from '../wire/ovsdb/remote.js';
import { brokerOptions } from './broker-options.js';
import { engineOptions } from './engine-options.js';
import { identityOptions } from './identity-options.js';
import { metricsOptions } from './metrics-options.js';
import { neutronOptions } from './neutron-options.js';
import { type Get, type Option, option } from './option.js';
import { stockOptions } from './stock-options.js';
import { tenantOptions } from './tenant-options.js';
import {
  bindHost,
  boolean,
  bridgeMappings,
  delay,
  hostName,
  listOf,
  oneOf,
  optional,
  path,
  seconds,
  whole,
  word,
} from './values.js';
import { vlanOptions } from './vlan-options.js';

/** `get` gives an option's value. A configuration is this function's result; so is the list of options. */
export function declareOptions(get: Get) {
  const set = <T>(...declaration: Parameters<typeof option<T>>): T => get(option(...declaration));
  const file = (section: string, name: string, about: string) => set(section, name, optional(path), '', about);
  const ovnDatabase = (which: 'nb' | 'sb', title: string, port: number) => ({
    option: `[ovn] ovn_${which}_connection`,
    remotes: set(
      'ovn',
      `ovn_${which}_connection`,
      parseRemotes,
      `tcp:127.0.0.1:${port}`,
      `The ${title} database: \`unix:\`, \`tcp:\` or \`ssl:\`. List all members of a cluster, with commas.`,
    ),
    key: file('ovn', `ovn_${which}_private_key`, "For `ssl:`, the client's key."),
    cert: file('ovn', `ovn_${which}_certificate`, "For `ssl:`, the client's certificate."),
    ca: file(
      'ovn',
      `ovn_${which}_ca_cert`,
      "For `ssl:`, the database's authority. As in OVN itself, the host name is not checked.",
    ),
  });
  return {
    host: get({
      ...option('DEFAULT', 'host', hostName, hostname(), "The agent's name. On one box it can be changed freely."),
      varies: { as: 'the host name', example: 'vpn-1' },
    }),
    stateDir: set('DEFAULT', 'state_path', path, '/var/lib/culvert', 'The state directory.'),
    bindHost: set('DEFAULT', 'bind_host', bindHost, '127.0.0.1', 'The address on which the API listens.'),
    bindPort: set(
      'DEFAULT',
      'bind_port',
      whole(0, 65535),
      '9696',
      "The API's port. 0 takes a free one, which the log gives.",
    ),
    debug: set('DEFAULT', 'debug', boolean, 'false', 'More in the log, which is JSON lines on stderr.'),
    agentDownTimeMs: set(
      'DEFAULT',
      'agent_down_time',
      delay,
      '75',
      'Seconds of silence until an agent counts as dead. The same on servers and agents.',
    ),
    automaticFailover: set(
      'DEFAULT',
      'allow_automatic_vpnagent_failover',
      boolean,
      'false',
      "Whether a dead agent's routers are [moved](hosts.md#failover).",
    ),
    availabilityZone: set(
      'agent',
      'availability_zone',
      optional(word),
      '',
      "The host's zone. A router's [two gateways](twin-gateways.md#placement) go to different ones where that is possible.",
    ),
    haPhysicalNetwork:
      set(
        'DEFAULT',
        'l3_ha_network_physical_name',
        optional(word),
        '',
        'The physical network on which [HA routers](hosts.md#ha-routers) hold their elections.',
      ) ?? '',
    advertMs: set(
      'DEFAULT',
      'ha_vrrp_advert_int',
      delay,
      '2',
      "Seconds between an HA primary's advertisements, from 0.1 to 40. The same on every agent.",
    ),
    ...brokerOptions(get),
    databaseUrl: set(
      'database',
      'connection',
      optional(parseDatabaseUrl),
      '',
      'MariaDB, as `mysql://USER:PASSWORD@HOST:PORT/DATABASE`; `mysql+pymysql:` works too. Its query may give `unix_socket`, or [the parameters of TLS](cluster.md#tls).',
    ),
    northbound: ovnDatabase('nb', 'northbound', 6641),
    southbound: ovnDatabase('sb', 'southbound', 6642),
    ovsdbProbeMs: set(
      'ovn',
      'ovsdb_probe_interval',
      whole(0, 3_600_000),
      '60000',
      'Milliseconds of silence before a database is probed; after twice as many it is given up. With several remotes, a fifth of `agent_down_time` applies if that is less.',
    ),
    ovsdbBackoffMs: set(
      'ovn',
      'ovsdb_retry_max_interval',
      delay,
      '180',
      'The most seconds between two attempts to reach a database. A quarter of `agent_down_time` applies if that is less.',
    ),
    localSwitch: set(
      'ovs',
      'ovsdb_connection',
      parseRemotes,
      'unix:/var/run/openvswitch/db.sock',
      "The agent's own Open vSwitch.",
    ),
    reportIntervalMs: set(
      'agent',
      'report_interval',
      delay,
      '30',
      'Under `l3`, seconds between heartbeats; at most 0.4 of `agent_down_time`.',
    ),
    bridgeMappings: set(
      'linux_bridge',
      'bridge_mappings',
      bridgeMappings,
      '',
      "Under `l3`, `PHYSNET:BRIDGE,...`: the host's bridge for each physical network.",
    ),
    statusCheckIntervalMs: set(
      'ipsec',
      'ipsec_status_check_interval',
      delay,
      '60',
      "Seconds between an agent's checks of its routers, against the servers and on the host. Status does not wait for it.",
    ),
    provider: set(
      'culvert',
      'provider',
      oneOf(PROVIDERS),
      'l3',
      '`l3` or `ovn`. A database keeps the one that it was first used with.',
    ),
    startupTimeoutMs: set(
      'culvert',
      'startup_timeout',
      delay,
      '60',
      'Seconds that a starting server waits for MariaDB, and for the southbound database.',
    ),
    apiWorkers: set(
      'culvert',
      'api_workers',
      whole(1, 64),
      '1',
      "The [processes](cluster.md#api-workers) that answer a server's API. Neutron's option of this name, in `[DEFAULT]`, is ignored.",
    ),
    apiRateLimit: set(
      'culvert',
      'api_rate_limit',
      whole(0, 1_000_000),
      '20000',
      'The requests that a project may send to one server, or to each of its API workers, in a second, before it [gets 429](api.md#fair-shares). 0 is no limit.',
    ),
    apiSharePercent: set(
      'culvert',
      'api_project_share',
      whole(1, 100),
      '20',
      "The percentage of the API's processor time that a [busy project](api.md#fair-shares) gets while others are active. 100 is no limit.",
    ),
    failoverRate: set(
      'culvert',
      'failover_rate',
      whole(1, 10_000),
      '50',
      'The most routers that a failover moves in a second.',
    ),
    eventRetentionMs: set(
      'culvert',
      'event_retention',
      seconds,
      '86400',
      'Seconds that the events feed keeps an event.',
    ),
    pendingTimeoutMs: set(
      'culvert',
      'pending_timeout',
      delay,
      '10',
      'Seconds that a new connection may stay `PENDING_CREATE`.',
    ),
    forbiddenAlgorithms: set(
      'culvert',
      'forbidden_algorithms',
      listOf(oneOf([...CIPHERS, ...HASHES, ...GROUPS, NO_PFS])),
      WEAK_ALGORITHMS.join(','),
      'Ciphers, hashes and groups that new policies and connections may not use; `none` forbids child SAs without PFS. Empty allows all.',
    ),
    ...engineOptions(get),
    ...identityOptions(get),
    ...tenantOptions(get),
    ...vlanOptions(get),
    ...metricsOptions(get),
    ...neutronOptions(get),
    ...stockOptions(get),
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
