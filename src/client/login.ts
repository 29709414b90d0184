/** Logs in to Keystone, or to the built-in identity, and stays logged in. */
import { z } from 'zod';
import { jsonOf } from '../runtime/json.js';
import { exchange, type HttpAnswer, type HttpRequest, Refused, type Transport } from './http.js';

/** The values of an `auth` section of clouds.yaml. OS_* variables and service accounts have the same names. */
export const AUTH_KEYS = [
  'auth_url',
  'username',
  'user_id',
  'password',
  'user_domain_id',
  'user_domain_name',
  'project_id',
  'project_name',
  'project_domain_id',
  'project_domain_name',
  'application_credential_id',
  'application_credential_name',
  'application_credential_secret',
  'token',
  'endpoint',
] as const;
export type Auth = { readonly [Key in (typeof AUTH_KEYS)[number]]?: string | undefined };

const endpoint = z.object({ interface: z.string(), region: z.string().nullish(), url: z.string() });
const issued = z.object({
  token: z.object({
    issued_at: z.string().transform(Date.parse).pipe(z.number()),
    expires_at: z.string().transform(Date.parse).pipe(z.number()),
    catalog: z.array(z.object({ type: z.string(), endpoints: z.array(endpoint) })).default([]),
  }),
});

interface Login {
  readonly token: string;
  /** On the monotonic clock, as ours and the issuer's may differ. */
  readonly renewAt: number;
  readonly catalog: z.output<typeof issued>['token']['catalog'];
}

/** Something that sends requests with a token. */
export interface Sender {
  token(): Promise<string>;
  send(request: HttpRequest): Promise<HttpAnswer>;
}

export function withToken(token: string, transport?: Transport): Sender {
  return {
    token: async () => token,
    send: (request) => exchange({ ...request, headers: { ...request.headers, 'x-auth-token': token } }, transport),
  };
}

/** An `auth_url` is given with or without its version. */
export function identityV3Of(authUrl: string): string {
  return `${authUrl.replace(/(\/v3)?\/*$/, '')}/v3`;
}

export class Session implements Sender {
  /** Where tokens are issued and validated. */
  readonly tokensUrl: string;
  readonly #auth: Auth;
  readonly #transport: Transport | undefined;
  #login: Login | undefined;
  #pending: Promise<Login> | undefined;

  constructor(authUrl: string, auth: Auth, transport?: Transport) {
    this.tokensUrl = `${identityV3Of(authUrl)}/auth/tokens`;
    this.#auth = auth;
    this.#transport = transport;
  }

  async token(): Promise<string> {
    return (await this.#current()).token;
  }

  /** The catalog's URL for a type of service. */
  async endpoint(type: string, wanted = 'public', region?: string): Promise<string | undefined> {
    return (await this.#current()).catalog
      .flatMap((service) => (service.type === type ? service.endpoints : []))
      .find((each) => each.interface === wanted && (!region || each.region === region))?.url;
  }

  /** Logs in again, once, if the token has been revoked. */
  async send(request: HttpRequest): Promise<HttpAnswer> {
    const token = await this.token();
    const answer = await withToken(token, this.#transport).send(request);
    if (answer.status !== 401) return answer;
    if (this.#login?.token === token) this.#login = undefined;
    return withToken(await this.token(), this.#transport).send(request);
  }

  async #current(): Promise<Login> {
    if (this.#login && performance.now() < this.#login.renewAt) return this.#login;
    this.#pending ??= this.#logIn().finally(() => (this.#pending = undefined));
    return this.#pending;
  }

  async #logIn(): Promise<Login> {
    const { token: given, password, application_credential_secret, project_id, project_name } = this.#auth;
    // A token without other credentials or a project is only validated. Exchanging it would give an unscoped token.
    const alone = !(password || application_credential_secret || project_id || project_name) && given;
    const request = alone
      ? { method: 'GET', url: this.tokensUrl, headers: { 'x-auth-token': alone, 'x-subject-token': alone } }
      : { method: 'POST', url: this.tokensUrl, body: { auth: requestOf(this.#auth) } };
    const { ok, status, headers, text } = await exchange(request, this.#transport);
    const refused = (why: string): Refused => new Refused(`The login at ${this.tokensUrl}`, status, why);
    if (!ok) throw refused(text.slice(0, 300));
    const token = headers['x-subject-token'];
    const document = issued.safeParse(jsonOf(text)).data?.token;
    if (typeof token !== 'string' || !document) throw refused('that is not a token of Keystone v3.');
    const renewAt = performance.now() + 0.9 * (document.expires_at - document.issued_at);
    this.#login = { token, renewAt, catalog: document.catalog };
    return this.#login;
  }
}

function requestOf(auth: Auth): object {
  const named = (id?: string, name?: string, domainId?: string, domainName?: string): object =>
    id ? { id } : { name, domain: domainName && !domainId ? { name: domainName } : { id: domainId ?? 'default' } };
  const user = named(auth.user_id, auth.username, auth.user_domain_id, auth.user_domain_name);
  const by = (method: string, proof: object): object => ({ identity: { methods: [method], [method]: proof } });
  const { application_credential_id: id, application_credential_secret: secret, password } = auth;
  if (secret) {
    return by('application_credential', id ? { id, secret } : { name: auth.application_credential_name, user, secret });
  }
  const project = named(auth.project_id, auth.project_name, auth.project_domain_id, auth.project_domain_name);
  return {
    ...(password ? by('password', { user: { ...user, password } }) : by('token', { id: auth.token })),
    ...((auth.project_id || auth.project_name) && { scope: { project } }),
  };
}
