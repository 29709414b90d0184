export interface DatabaseUrl {
  readonly host: string;
  readonly port: number;
  readonly user: string;
  readonly password: string;
  readonly database: string;
  readonly socketPath: string | undefined;
  /** Paths of PEM files. Any of them turns TLS on. */
  readonly tls: { readonly ca?: string; readonly cert?: string; readonly key?: string } | undefined;
}

const FORM = 'expected mysql://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded';
const PARAMETERS = ['charset', 'unix_socket', 'ssl_ca', 'ssl_cert', 'ssl_key'];

/** Reads SQLAlchemy's form, as OpenStack services have it. No message holds any part of `text` that may be secret. */
export function parseDatabaseUrl(text: string): DatabaseUrl {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^(mysql|mariadb)(\+\w+)?:$/.test(url.protocol) || !/^\/[\w%$-]+$/.test(url.pathname) || url.hash) {
    throw new Error(FORM);
  }
  if ([...url.searchParams.keys()].some((name) => !PARAMETERS.includes(name))) {
    throw new Error(`expected no parameters but ${PARAMETERS.join(', ')}`);
  }
  const parameter = (name: string): string | undefined => url.searchParams.get(name) ?? undefined;
  const tls = { ca: parameter('ssl_ca'), cert: parameter('ssl_cert'), key: parameter('ssl_key') };
  return {
    host: url.hostname.replace(/^\[(.*)\]$/, '$1') || 'localhost',
    port: Number(url.port || 3306),
    user: decode(url.username),
    password: decode(url.password),
    database: decode(url.pathname.slice(1)),
    socketPath: parameter('unix_socket'),
    tls: Object.values(tls).some(Boolean) ? tls : undefined,
  };
}

function decode(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    throw new Error(FORM);
  }
}
