import type { Caller } from '../../model/caller.js';
import { Batcher } from '../../runtime/batcher.js';
import type { ServerContext } from '../core/context.js';
import { callerOf, DEFAULT_ROLE_MAPPING, type RoleMapping } from './roles.js';
import { IDENTITY_PATH } from './settings.js';
import { findTokens } from './tokens.js';

/** Validates tokens, with the built-in identity service or with Keystone. */
export interface Authenticator {
  /** Undefined for a token that is not valid. Rejects if it cannot tell, or if the token gives no access. */
  identify(token: string): Promise<Caller | undefined>;
  /** Where a client gets a token, given the server's root. */
  loginUrl(baseUrl: string): string;
  readonly roles: RoleMapping;
}

export function builtInAuthenticator({ store, now }: ServerContext): Authenticator {
  // Requests that arrive together share a statement. Nothing is cached, so a revocation holds at once on every server.
  const lookUps = new Batcher(
    (texts: string[]) => store.readWithoutTransaction((db) => findTokens(db, texts, now())),
    () => false,
  );
  return {
    async identify(text) {
      const token = (await lookUps.run([text]))?.get(text);
      return token && callerOf(token);
    },
    loginUrl: (baseUrl) => `${baseUrl}${IDENTITY_PATH}`,
    roles: DEFAULT_ROLE_MAPPING,
  };
}
