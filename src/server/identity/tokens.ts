/** The built-in identity's tokens: random text, of which the database keeps only a digest. */
import { createHash, randomBytes } from 'node:crypto';
import type { Caller } from '../../model/caller.js';
import type { Login } from '../store/identity-tables.js';
import { rowsByKey } from '../store/rows.js';
import type { Store } from '../store/store.js';
import type { Db, Tables } from '../store/tables.js';
import { newSecret } from './passwords.js';
import { type TokenClaims, withImplied } from './roles.js';

/** A user's token starts with this, and one of `culvert token` is all hex. So the text says which table to look in. */
const LOGIN_PREFIX = 'u';

export interface Token extends TokenClaims {
  readonly text: string;
  readonly expiresAt: number | null;
  /** Absent for a token of `culvert token`. */
  readonly login?: Login;
}

/** A token that belongs to no user. `expiresAt` is null for one that lasts as long as the database. */
export async function issueToken(store: Store, caller: Caller, expiresAt: number | null): Promise<string> {
  const token = newSecret();
  await store.write((db) =>
    db
      .insertInto('tokens')
      .values({ digest: digestOf(token), project_id: caller.projectId, role: caller.role, expires_at: expiresAt })
      .execute(),
  );
  return token;
}

/** The caller has locked the user and the project. */
export async function addLogin(
  db: Db,
  fields: Omit<Login, 'digest' | 'audit_id' | 'chain_id'>,
  parent?: Login,
): Promise<Token> {
  const text = `${LOGIN_PREFIX}${newSecret()}`;
  const audit_id = randomBytes(16).toString('base64url');
  const login = { ...fields, digest: digestOf(text), audit_id, chain_id: parent?.chain_id ?? audit_id };
  await db.insertInto('logins').values(login).execute();
  return tokenOf(text, login);
}

/** Counts the user's valid tokens. */
export async function countLogins(db: Db, userId: string, now: number): Promise<number> {
  const query = db.selectFrom('logins').select(db.fn.countAll().as('count')).where('user_id', '=', userId);
  return Number((await query.where('expires_at', '>', now).executeTakeFirstOrThrow()).count);
}

/** Undefined unless the token is valid. */
export async function findToken(db: Db, text: string, now: number): Promise<Token | undefined> {
  return (await findTokens(db, [text], now)).get(text);
}

/** The tokens that are valid, by their text. */
export async function findTokens(db: Db, texts: readonly string[], now: number): Promise<Map<string, Token>> {
  const byDigest = new Map([...new Set(texts)].map((text) => [digestOf(text), text]));
  const textOf = (digest: string): string => byDigest.get(digest) ?? '';
  const digests = (ofLogins: boolean): string[] =>
    [...byDigest.keys()].filter((digest) => textOf(digest).startsWith(LOGIN_PREFIX) === ofLogins);
  const logins = await rowsByKey<Login>(db, 'logins', 'digest', digests(true));
  const plain = await rowsByKey<Tables['tokens']>(db, 'tokens', 'digest', digests(false));
  const tokens = [
    ...logins.map((login) => tokenOf(textOf(login.digest), login)),
    ...plain.map(
      ({ digest, project_id: projectId, role, expires_at: expiresAt }): Token => ({
        text: textOf(digest),
        userId: undefined,
        projectId,
        roles: withImplied([role]),
        expiresAt,
      }),
    ),
  ];
  return new Map(
    tokens.filter(({ expiresAt }) => expiresAt === null || expiresAt > now).map((each) => [each.text, each]),
  );
}

/**
 * Revoking the first token of a chain also revokes all that were obtained from it by exchange. Revoking a later one
 * revokes only that. The caller has locked the user.
 */
export async function revokeToken(db: Db, { text, login }: Token): Promise<void> {
  const table = login ? 'logins' : 'tokens';
  await db.deleteFrom(table).where('digest', '=', digestOf(text)).execute();
  if (!login) return;
  await db.deleteFrom('logins').where('user_id', '=', login.user_id).where('chain_id', '=', login.audit_id).execute();
}

export async function purgeExpiredTokens(store: Store, now: number): Promise<void> {
  for (const table of ['tokens', 'logins'] as const) {
    await store.write((db) => db.deleteFrom(table).where('expires_at', '<=', now).execute());
  }
}

export function digestOf(token: string): string {
  return createHash('sha256').update(token).digest('hex');
}

function tokenOf(text: string, login: Login): Token {
  const { user_id: userId, project_id, roles, expires_at: expiresAt } = login;
  return { text, userId, projectId: project_id ?? undefined, roles: withImplied(roles.split(',')), expiresAt, login };
}
