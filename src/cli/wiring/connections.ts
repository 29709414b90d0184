/** How a process reaches the broker and the OVSDB servers, from the configuration. */
import type { BrokerOptions } from '../../bus/broker-options.js';
import type { Bus } from '../../bus/bus.js';
import { RabbitBus } from '../../bus/rabbit-bus.js';
import type { Config } from '../../config/options.js';
import { LAB_BUS, SocketBus } from '../../lab/socket-bus.js';
import { SetupError } from '../../runtime/failure.js';
import type { Log } from '../../runtime/log.js';
import type { TransportUrl } from '../../wire/oslo/transport-url.js';
import type { OvsdbEndpoint } from '../../wire/ovsdb/client.js';

import { readPems } from './pems.js';

/** The first contents of a large database take a while. */
const OVSDB_TIMEOUT_MS = 30_000;

export function openBus(config: Config, role: 'server' | 'agent', log: Log): Bus {
  const { transportUrl: url, responseTimeoutMs } = config;
  const labSocket = process.env[LAB_BUS];
  if (labSocket) return new SocketBus(labSocket, role, log);
  if (!url)
    throw new SetupError(
      `"culvert ${role}" needs transport_url. To run on one machine without a broker, use "culvert up".`,
    );
  return new RabbitBus({ ...brokerOptions(config, url, log), responseTimeoutMs });
}

export function brokerOptions(
  { rabbit, rabbitTls }: Pick<Config, 'rabbit' | 'rabbitTls'>,
  url: TransportUrl,
  log: Log,
): BrokerOptions {
  const { on, checkName } = rabbitTls;
  return {
    ...rabbit,
    url,
    log,
    tls: on ? { ...readPems(rabbitTls, '[oslo_messaging_rabbit]'), checkName } : undefined,
  };
}

export function ovnEndpoint(config: Config, which: 'northbound' | 'southbound'): OvsdbEndpoint {
  const { remotes, option } = config[which];
  const endpoint = {
    remotes,
    // A member that falls silent must be left for another before agents count as dead.
    probeMs: remotes.length > 1 ? Math.min(config.ovsdbProbeMs, config.agentDownTimeMs / 5) : config.ovsdbProbeMs,
    // After an outage, an agent that is still waiting for its next attempt would be taken for dead.
    maxBackoffMs: Math.min(config.ovsdbBackoffMs, config.agentDownTimeMs / 4),
    timeoutMs: OVSDB_TIMEOUT_MS,
  };
  if (!remotes.some((remote) => remote.kind === 'ssl')) return endpoint;
  const { ca, cert, key } = readPems(config[which], option);
  if (ca && cert && key) return { ...endpoint, tls: { ca, cert, key } };
  const prefix = option.replace(/connection$/, '');
  throw new SetupError(`${option} has an ssl: remote, so set ${prefix}private_key, _certificate and _ca_cert.`);
}

export function switchEndpoint({ localSwitch: remotes }: Config): OvsdbEndpoint {
  if (remotes.some((remote) => remote.kind === 'ssl'))
    throw new SetupError('[ovs] ovsdb_connection must be unix: or tcp:.');
  return { remotes };
}
