import { readBoolean } from './fields.js';

export interface DatabaseTls {
  /** Paths of PEM files. Without `ca`, the system's authorities are trusted. */
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
  /** What is not checked: the name in the server's certificate, or the whole certificate. */
  readonly unverified?: 'name' | 'certificate';
}

export interface DatabaseUrl {
  readonly host: string;
  readonly port: number;
  readonly user: string;
  readonly password: string;
  readonly database: string;
  readonly socketPath: string | undefined;
  readonly tls: DatabaseTls | undefined;
}

const FORM = 'expected mysql://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded';
const TLS_FILES = ['ssl_ca', 'ssl_cert', 'ssl_key'];
const TLS_SWITCHES = ['ssl_verify_cert', 'ssl_verify_identity', 'ssl_check_hostname', 'ssl_disabled'];
/** These tune Python's client, and do not change where it connects or how safely. */
const IGNORED = [
  ...['charset', 'use_unicode', 'binary_prefix', 'local_infile', 'plugin', 'program_name'],
  ...['connect_timeout', 'read_timeout', 'write_timeout'],
];
/** Their files may ask for TLS, so passing over them could send the password's hash and the rows in clear. */
const OPTION_FILES = ['read_default_file', 'read_default_group'];
const PARAMETERS = ['unix_socket', ...TLS_FILES, ...TLS_SWITCHES];

/** Reads SQLAlchemy's form, as OpenStack services have it. No message holds any part of `text` that may be secret. */
export function parseDatabaseUrl(text: string): DatabaseUrl {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^(mysql|mariadb)(\+\w+)?:$/.test(url.protocol) || !/^\/[\w%$-]+$/.test(url.pathname) || url.hash) {
    throw new Error(FORM);
  }
  const names = [...url.searchParams.keys()];
  if (names.some((name) => OPTION_FILES.includes(name))) {
    throw new Error(
      `expected no ${OPTION_FILES.join(' or ')}; put that file's TLS settings in the URL, such as ssl_ca`,
    );
  }
  if (names.some((name) => !PARAMETERS.includes(name) && !IGNORED.includes(name))) {
    throw new Error(`expected no parameters but ${PARAMETERS.join(', ')}`);
  }
  return {
    host: url.hostname.replace(/^\[(.*)\]$/, '$1') || 'localhost',
    port: Number(url.port || 3306),
    user: decode(url.username),
    password: decode(url.password),
    database: decode(url.pathname.slice(1)),
    socketPath: url.searchParams.get('unix_socket') || undefined,
    tls: tlsOf(url.searchParams),
  };
}

/** As in PyMySQL, `ssl_verify_cert` leaves the name unchecked unless another parameter asks for that check. */
function tlsOf(query: URLSearchParams): DatabaseTls | undefined {
  const [ca, cert, key] = TLS_FILES.map((name) => query.get(name) || undefined);
  const [verifyCert, verifyIdentity, checkHostname, disabled] = TLS_SWITCHES.map((name) => switchOf(query, name));
  const checkName = verifyIdentity ?? checkHostname;
  if (disabled || [ca, cert, key, verifyCert, checkName].every((value) => value === undefined)) return undefined;
  if (checkName ?? verifyCert === undefined) return { ca, cert, key };
  return { ca, cert, key, unverified: verifyCert === false ? 'certificate' : 'name' };
}

function switchOf(query: URLSearchParams, name: string): boolean | undefined {
  const text = query.get(name);
  if (!text) return undefined;
  const value = readBoolean(text);
  if (typeof value !== 'boolean') throw new Error(`expected true or false for ${name}`);
  return value;
}

function decode(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    throw new Error(FORM);
  }
}
