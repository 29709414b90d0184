import type { Caller } from '../../model/caller.js';
import { Batcher } from '../../runtime/batcher.js';
import type { ServerContext } from '../core/context.js';
import { callerOf, type RoleMapping, SAME_NAMES } from './roles.js';
import { IDENTITY_PATH } from './settings.js';
import { findTokens } from './tokens.js';

/** Who says what a token is worth: the built-in identity, or Keystone. */
export interface Authority {
  /** Undefined for a token that is not valid. Rejects if it cannot tell, or if the token gives no access. */
  identify(token: string): Promise<Caller | undefined>;
  /** Where a client gets a token, given the server's root. */
  loginUrl(baseUrl: string): string;
  readonly roles: RoleMapping;
}

export function builtInAuthority({ store, now }: ServerContext): Authority {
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
    roles: SAME_NAMES,
  };
}
