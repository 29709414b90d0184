/** Every option, once. Names and defaults are Neutron's wherever Neutron has the option. */
import { hostname } from 'node:os';
import { CIPHERS, GROUPS, HASHES, WEAK_ALGORITHMS } from '../model/algorithms.js';
import {
  anyText,
  bindHost,
  boolean,
  bridgeMappings,
  hostName,
  listOf,
  oneOf,
  path,
  type Read,
  seconds,
  whole,
} from './values.js';

export interface Option<T> {
  readonly section: string;
  readonly name: string;
  readonly read: Read<T>;
  readonly default: string;
}

function option<T>(section: string, name: string, read: Read<T>, byDefault = ''): Option<T> {
  return { section, name, read, default: byDefault };
}

/** `get` gives an option's value. A configuration is this function's result; so is the list of options. */
export function declareOptions(get: <T>(option: Option<T>) => T) {
  return {
    host: get(option('DEFAULT', 'host', hostName, hostname())),
    stateDir: get(option('DEFAULT', 'state_path', path, '/var/lib/culvert')),
    bindHost: get(option('DEFAULT', 'bind_host', bindHost, '127.0.0.1')),
    bindPort: get(option('DEFAULT', 'bind_port', whole(0, 65535), '9696')),
    debug: get(option('DEFAULT', 'debug', boolean, 'false')),
    agentDownTimeMs: get(option('DEFAULT', 'agent_down_time', seconds, '75')),
    transportUrl: get(option('DEFAULT', 'transport_url', anyText)),
    databaseUrl: get(option('database', 'connection', anyText)),
    reportIntervalMs: get(option('agent', 'report_interval', seconds, '30')),
    bridgeMappings: get(option('linux_bridge', 'bridge_mappings', bridgeMappings)),
    statusCheckIntervalMs: get(option('ipsec', 'ipsec_status_check_interval', seconds, '60')),
    tokenLifetimeMs: get(option('token', 'expiration', seconds, '3600')),
    esp: get(option('culvert', 'esp', oneOf(['auto', 'kernel', 'userspace']), 'auto')),
    pendingTimeoutMs: get(option('culvert', 'pending_timeout', seconds, '10')),
    forbiddenAlgorithms: get(
      option(
        'culvert',
        'forbidden_algorithms',
        listOf(oneOf([...CIPHERS, ...HASHES, ...GROUPS])),
        WEAK_ALGORITHMS.join(','),
      ),
    ),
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
