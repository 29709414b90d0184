/**
 * oslo.messaging's `transport_url`. It is no ordinary URL: it lists several hosts, each with its own login.
 * A stray character can shift a password into any other part, so an error quotes no part at all.
 */
import { isIPv6 } from 'node:net';
import { SetupError } from '../../runtime/failure.js';

export interface Broker {
  readonly hostname: string;
  readonly port: number;
  readonly username: string;
  readonly password: string;
}

export interface TransportUrl {
  readonly hosts: readonly [Broker, ...Broker[]];
  readonly virtualHost: string;
  /** In oslo these override the options of the same names in `[oslo_messaging_rabbit]`. */
  readonly query: Readonly<Record<string, string>>;
}

/** oslo keeps this port even with TLS. */
const DEFAULT_PORT = 5672;
const DEFAULT_LOGIN = 'guest';
const ENCODE = 'Percent-encode any of / ? # , in a user name or password.';

export function parseTransportUrl(text: string): TransportUrl {
  const [, scheme, authority = '', rest = ''] = /^([a-z][a-z\d+.-]*):\/\/([^/?#]*)(.*)$/is.exec(text.trim()) ?? [];
  if (!scheme || !/^(rabbit|kombu)$/i.test(scheme)) throw fault('does not start with rabbit://.');
  if (/[@#]/.test(rest)) throw fault(`has an @ or # after its hosts. ${ENCODE}`);
  if (/\s;|\n/.test(rest)) throw fault('has something more after its end.');
  const entries = authority.split(',').filter(Boolean);
  if (entries.findLastIndex((entry) => entry.includes('@')) >= entries.filter((entry) => entry.includes('@')).length) {
    throw fault(`has a host without a login before one with a login. ${ENCODE}`);
  }
  const [first = parseBroker('localhost', 0), ...others] = entries.map(parseBroker);
  const [, path = '', query = ''] = /^\/?([^?]*)\??(.*)$/s.exec(rest) ?? [];
  return {
    hosts: [first, ...others],
    virtualHost: decode(path) || '/',
    // As in oslo, an empty value sets nothing. OpenStack-Ansible writes `ssl_ca_file=`.
    query: Object.fromEntries([...new URLSearchParams(query)].filter(([, value]) => value !== '')),
  };
}

/** Whether the URL itself asks for TLS, with `?ssl=1`. */
export function asksForTls(url: TransportUrl): boolean {
  return /^(1|true|yes|on)$/i.test(url.query.ssl ?? '');
}

/** Fit for a log. */
export function addressOf({ hostname, port }: Broker): string {
  return `${isIPv6(hostname) ? `[${hostname}]` : hostname}:${port}`;
}

function parseBroker(entry: string, index: number): Broker {
  const at = entry.lastIndexOf('@');
  const [username = '', ...password] = entry.slice(0, Math.max(at, 0)).split(':');
  const [, ipv6, name, portText] = /^(?:\[([^\]]*)\]|([\w.-]+))(?::([^:]*))?$/.exec(entry.slice(at + 1)) ?? [];
  const hostname = ipv6 !== undefined && isIPv6(ipv6) ? ipv6 : name;
  if (!hostname) throw fault(`has no valid name or address for host ${index + 1}. An IPv6 address goes in brackets.`);
  const port = portText === undefined ? DEFAULT_PORT : Number(portText);
  if (!/^\d+$/.test(portText ?? '0') || port < 1 || port > 65535) {
    throw fault(`has a port for host ${index + 1} that is not a number from 1 to 65535.`);
  }
  return {
    hostname,
    port,
    username: decode(username) || DEFAULT_LOGIN,
    password: decode(password.join(':')) || DEFAULT_LOGIN,
  };
}

/** As in Python, a % that starts no escape stands for itself. */
function decode(text: string): string {
  return text.replace(/(%[\da-f]{2})+/gi, (escapes) => Buffer.from(escapes.replaceAll('%', ''), 'hex').toString());
}

function fault(what: string): SetupError {
  return new SetupError(`The transport URL ${what}`);
}
