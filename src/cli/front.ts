/** From the configuration to what stands between clients and the API: TLS, and who validates tokens. */
import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type { Config } from '../config/options.js';
import { Session } from '../contract/login.js';
import { isAddress } from '../model/addresses.js';
import { SetupError } from '../runtime/failure.js';
import type { Front } from '../server/api/app.js';
import { Keystone } from '../server/identity/keystone.js';
import { readPems } from './pems.js';

/** Contacts nothing: a server starts while Keystone is away, and answers 503 until it is back. */
export function frontOf(config: Config): Front {
  const { authStrategy, keystone } = config;
  if (authStrategy !== 'builtin' && authStrategy !== 'keystone') {
    throw new SetupError(`auth_strategy = ${authStrategy} is not offered. Use builtin or keystone.`);
  }
  const tls = tlsOf(config);
  if (authStrategy === 'builtin') return { tls };
  const loginUrl = keystone.loginUrl ?? keystone.auth.auth_url ?? '';
  return { tls, keystone: new Keystone(serviceSession(config), { ...keystone, loginUrl }, Date.now) };
}

/** The account of `[keystone_authtoken]`, with which to call any service of the cloud. */
export function serviceSession({ keystone }: Config): Session {
  const { auth, authType = 'password', tls, insecure, timeoutMs } = keystone;
  const needs = (what: string): SetupError => new SetupError(`[keystone_authtoken] needs ${what}.`);
  if (!auth.auth_url) throw needs('auth_url');
  const user = auth.username ?? auth.user_id;
  const transport = { ...readPems(tls, '[keystone_authtoken]'), insecure, timeoutMs };
  if (authType === 'v3applicationcredential') {
    if (!auth.application_credential_secret) throw needs('application_credential_secret');
    if (!auth.application_credential_id && !(auth.application_credential_name && user)) {
      throw needs('application_credential_id');
    }
    return new Session(auth.auth_url, auth, transport);
  }
  if (authType !== 'password' && authType !== 'v3password')
    throw needs('auth_type = password or v3applicationcredential');
  if (!user || !auth.password) throw needs('username and password');
  if (!auth.project_name && !auth.project_id) throw needs('project_name');
  return new Session(auth.auth_url, { ...auth, application_credential_secret: undefined }, transport);
}

function tlsOf({ apiTls: { on, cert, key = cert, ca } }: Config): Front['tls'] {
  if (!on) return undefined;
  if (!cert) throw new SetupError('use_ssl needs [ssl] cert_file and key_file.');
  return readPems({ cert, key, ca }, '[ssl]');
}

/** The file that a client of `url` must be told to trust: the API's certificate, if that is its own CA. */
export function ownCaFile({ apiTls, publicUrl }: Config, url: string): string | undefined {
  if (!apiTls.on || !apiTls.cert) return undefined;
  const certificate = new X509Certificate(readFileSync(apiTls.cert));
  const host = new URL(url).hostname.replace(/^\[|\]$/g, '');
  const namesHost = (): unknown => (isAddress(host) ? certificate.checkIP(host) : certificate.checkHost(host));
  // Otherwise the public URL is a proxy's, which has a certificate of its own.
  return certificate.verify(certificate.publicKey) && (!publicUrl || namesHost()) ? apiTls.cert : undefined;
}
