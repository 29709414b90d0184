/** How mysql2 reaches the database that a URL names. */
import { readFileSync } from 'node:fs';
import { connect, isIP, type Socket } from 'node:net';
import type { ConnectionOptions, SslOptions } from 'mysql2/promise';
import type { DatabaseTls, DatabaseUrl } from '../../model/database-url.js';
import { certificateFault, defaultAuthorities } from '../../runtime/authorities.js';
import { codeOf, messageOf, SetupError } from '../../runtime/failure.js';

export function mysqlOptions({ tls, ...place }: DatabaseUrl): ConnectionOptions {
  const byAddress = tls && !place.socketPath && isIP(place.host) !== 0;
  return {
    ...place,
    ssl: tls && sslOptions(tls),
    stream: byAddress ? () => dialAddress(place.host, place.port) : undefined,
    charset: 'utf8mb4',
    flags: ['-LOCAL_FILES'],
  };
}

function sslOptions({ unverified, ...paths }: DatabaseTls): SslOptions {
  try {
    const [ca, cert, key] = [paths.ca, paths.cert, paths.key].map((path) => path && readFileSync(path, 'utf8'));
    const checks = { rejectUnauthorized: unverified !== 'certificate', verifyIdentity: unverified === undefined };
    return { ca: ca ?? defaultAuthorities(), cert, key, ...checks };
  } catch (error) {
    throw new SetupError(`Cannot read a TLS file of the database's URL: ${messageOf(error)}`);
  }
}

/**
 * mysql2 tells TLS a server's name but never its address. Node.js then compares the certificate with the socket's
 * `_host`, which it sets only for names, and failing that with `localhost`.
 */
function dialAddress(host: string, port: number): Socket {
  return Object.assign(connect({ host, port, noDelay: true, keepAlive: true }), { _host: host });
}

const REMEDIES = {
  authority: "No trusted authority has signed its certificate; give the authority's file as ssl_ca in the URL",
  name: 'Use a name or address that its certificate has, or add ssl_check_hostname=false to the URL',
} as const;

/** The message of an error of mysql2, with the remedy if it is about the server's certificate. */
export function explainMysqlError(error: unknown): string {
  const message = messageOf(error) || (codeOf(error) ?? 'the connection failed');
  const fault = certificateFault(message);
  return fault ? `${message}. ${REMEDIES[fault]}` : message;
}
