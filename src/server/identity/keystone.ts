/**
 * Validates tokens with a real Keystone, as keystonemiddleware does for OpenStack's own services.
 *
 * Asking Keystone for every request would be slow, so valid tokens are cached, and concurrent requests with one token
 * share a validation. A cached token is never accepted past its expiry. If Keystone gives no answer, the request fails
 * as unavailable and never as unauthenticated.
 */
import { z } from 'zod';
import { Refused, Unreachable } from '../../client/http.js';
import type { Session } from '../../client/login.js';
import type { Caller } from '../../model/caller.js';
import { projectId, text } from '../../model/fields.js';
import { jsonOf } from '../../runtime/json.js';
import { RecentMap } from '../../runtime/recent-map.js';
import type { Authenticator } from './authenticator.js';
import { callerOf, type RoleMapping, type TokenClaims } from './roles.js';
import { digestOf } from './tokens.js';

/** Limits the validations that unauthenticated clients can queue up behind a slow Keystone. */
const MAX_PENDING = 500;

const validated = z.object({
  token: z.object({
    expires_at: z.string().transform(Date.parse).pipe(z.number()),
    user: z.object({ id: text }),
    project: z.object({ id: projectId }).optional(),
    roles: z.array(z.object({ name: z.string() })).default([]),
    application_credential: z.object({ access_rules: z.array(z.unknown()).nullish() }).optional(),
  }),
});

export interface KeystoneSettings {
  /** Where clients log in. */
  readonly loginUrl: string;
  readonly cacheMs: number;
  readonly cacheSize: number;
  readonly roles: RoleMapping;
}

/** Keystone did not say whether a token is valid. A 401 for that would make clients throw good tokens away. */
export class KeystoneUnavailable extends Error {
  override readonly name = 'KeystoneUnavailable';
}

export class Keystone implements Authenticator {
  readonly #session: Session;
  readonly #settings: KeystoneSettings;
  readonly #now: () => number;
  /** Valid tokens only, so that bad ones cannot push them out. */
  readonly #cache: RecentMap<{ readonly claims: TokenClaims; readonly until: number }>;
  readonly #pending = new Map<string, Promise<TokenClaims | undefined>>();

  /** `session` is the service account's. */
  constructor(session: Session, settings: KeystoneSettings, now: () => number) {
    this.#session = session;
    this.#settings = settings;
    this.#now = now;
    this.#cache = new RecentMap(settings.cacheSize);
  }

  get roles(): RoleMapping {
    return this.#settings.roles;
  }

  loginUrl(): string {
    return this.#settings.loginUrl;
  }

  async identify(token: string): Promise<Caller | undefined> {
    // Keystone's web server would refuse anything else with an error of its own.
    if (!/^[!-~]{1,4096}$/.test(token)) return undefined;
    const key = digestOf(token);
    const cached = this.#cache.get(key);
    const claims = cached && this.#now() < cached.until ? cached.claims : await this.#validateOnce(key, token);
    return claims && callerOf(claims, this.#settings.roles);
  }

  #validateOnce(key: string, token: string): Promise<TokenClaims | undefined> {
    let answer = this.#pending.get(key);
    if (answer) return answer;
    if (this.#pending.size >= MAX_PENDING) throw new KeystoneUnavailable('Too many tokens are waiting for Keystone.');
    answer = this.#validate(key, token).finally(() => this.#pending.delete(key));
    this.#pending.set(key, answer);
    return answer;
  }

  async #validate(key: string, token: string): Promise<TokenClaims | undefined> {
    const askedAt = this.#now();
    const url = `${this.#session.tokensUrl}?nocatalog`;
    const { status, text } = await this.#session
      .send({ method: 'GET', url, headers: { 'x-subject-token': token } })
      .catch((error) => {
        throw error instanceof Unreachable || error instanceof Refused ? new KeystoneUnavailable(error.message) : error;
      });
    if (status === 404) return undefined;
    const validation = status === 200 ? validated.safeParse(jsonOf(text)).data?.token : undefined;
    if (!validation) {
      const advice = status === 403 ? ' Give the account of [keystone_authtoken] the role "service".' : '';
      throw new KeystoneUnavailable(`${url} answered ${status}, and did not validate the token.${advice}`);
    }
    // Access rules narrow a token to some paths. They are not enforced here, so such a token is refused.
    if (validation.expires_at <= this.#now() || validation.application_credential?.access_rules) return undefined;
    const claims = {
      userId: validation.user.id,
      projectId: validation.project?.id,
      roles: validation.roles.map(({ name }) => name),
    };
    this.#cache.set(key, { claims, until: Math.min(validation.expires_at, askedAt + this.#settings.cacheMs) });
    return claims;
  }
}
