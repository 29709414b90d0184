/** Reads the API's TLS and token validation from the configuration, and the server's own login to other services. */

import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { rootOf } from '../../client/api-client.js';
import type { Transport } from '../../client/http.js';
import { Session } from '../../client/login.js';
import type { Config } from '../../config/options.js';
import { isAddress } from '../../model/addresses.js';
import { SetupError } from '../../runtime/failure.js';
import type { ApiSecurity } from '../../server/api/app.js';
import { Keystone } from '../../server/identity/keystone.js';
import type { NeutronAccess } from '../../server/providers/neutron/client.js';
import { readPems } from './pems.js';

/** Contacts nothing: a server starts while Keystone is unavailable, and answers 503 until it is back. */
export function apiSecurityOf(config: Config): ApiSecurity {
  const { authStrategy, keystone } = config;
  if (authStrategy !== 'builtin' && authStrategy !== 'keystone') {
    throw new SetupError(`auth_strategy = ${authStrategy} is not offered. Use builtin or keystone.`);
  }
  const tls = tlsOf(config);
  // Called for its checks, so that a wrong configuration is refused before the database is opened.
  neutronAccess(config);
  if (authStrategy === 'builtin') return { tls };
  const loginUrl = keystone.loginUrl ?? keystone.auth.auth_url ?? '';
  return { tls, keystone: new Keystone(serviceSession(config), { ...keystone, loginUrl }, Date.now) };
}

/** The account of `[keystone_authtoken]`, with which to call any service of the cloud. */
export function serviceSession(config: Config, timeoutMs = config.keystone.timeoutMs): Session {
  const { auth, authType = 'password' } = config.keystone;
  const needs = (what: string): SetupError => new SetupError(`[keystone_authtoken] needs ${what}.`);
  if (!auth.auth_url) throw needs('auth_url');
  const user = auth.username ?? auth.user_id;
  const transport = serviceTransport(config, timeoutMs);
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

function serviceTransport({ keystone: { tls, insecure } }: Config, timeoutMs: number): Transport {
  return { ...readPems(tls, '[keystone_authtoken]'), insecure, timeoutMs };
}

/** Undefined with the built-in network core. Refuses every profile but the one that works beside Neutron. */
export function neutronAccess(config: Config): NeutronAccess | undefined {
  if (config.networkCore !== 'neutron') return undefined;
  const needs = (what: string, why: string): SetupError =>
    new SetupError(`network_core = neutron needs ${what}: ${why}.`);
  const { url, timeoutMs } = config.neutron;
  if (!config.databaseUrl || !config.transportUrl) {
    throw needs('`culvert server`, with [database] connection and transport_url', "its agents run on Neutron's hosts");
  }
  if (config.authStrategy !== 'keystone') throw needs('auth_strategy = keystone', 'both must take the same tokens');
  if (config.provider !== 'ovn') {
    throw needs(
      'provider = ovn',
      "Neutron's API does not tell when its L3 agents move a router. For those, run `culvert agent --stock-server`",
    );
  }
  if (!url) throw needs('[culvert] neutron_url', "the catalog's URL leads to the proxy, and so back here");
  return {
    url: rootOf(url),
    transport: serviceTransport(config, timeoutMs),
    sender: serviceSession(config, timeoutMs),
  };
}

function tlsOf({ apiTls: { on, cert, key = cert, ca } }: Config): ApiSecurity['tls'] {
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
  // A public URL that the certificate does not name is a proxy's, which has a certificate of its own.
  return certificate.verify(certificate.publicKey) && (!publicUrl || namesHost()) ? apiTls.cert : undefined;
}
