/**
 * Issues a token for a password, another token or an application credential.
 *
 * Checking a secret is slow, so it happens outside the transaction. The account may be disabled or its password changed
 * meanwhile. So the transaction that stores the token locks the user and checks again what the secret was checked against.
 */
import { z } from 'zod';
import { text } from '../../model/fields.js';
import type { Credential, Login, User } from '../store/identity-tables.js';
import type { Db } from '../store/tables.js';
import { effectiveRoles, findProject, findUser, lockProject, lockUser } from './accounts.js';
import { IdentityError } from './errors.js';
import { parseAttributes, secret } from './fields.js';
import type { AnonymousCall, IdentityContext } from './route.js';
import { DOMAIN } from './settings.js';
import type { Attempt } from './throttle.js';
import { addLogin, countLogins, findToken, type Token } from './tokens.js';

/** Exchanging a token needs no password hash, so only this limit keeps a user from filling the database with tokens. */
const MAX_TOKENS_TO_EXCHANGE = 10_000;

const idOrName = { id: text.nullish(), name: text.nullish() };
const reference = z
  .object({ ...idOrName, domain: z.object(idOrName).nullish() })
  .refine(({ id, name }) => id || name, 'it needs an id or a name');
type Reference = z.output<typeof reference>;

const request = z.object({
  identity: z.object({
    methods: z.array(z.enum(['password', 'token', 'application_credential'])).length(1, 'it must name one method'),
    password: z.object({ user: reference.and(z.object({ password: secret })) }).optional(),
    token: z.object({ id: secret }).optional(),
    application_credential: reference.and(z.object({ secret, user: reference.nullish() })).optional(),
  }),
  scope: z.union([z.literal('unscoped'), z.looseObject({ project: reference.optional() })]).nullish(),
});
type Request = z.output<typeof request>;

/** The same whatever was wrong, so that it does not tell which accounts exist. */
const invalidCredentials = (): IdentityError => new IdentityError(401, 'The credentials are not valid.');
const noRoleInProject = (): IdentityError =>
  new IdentityError(401, 'The user has no role in such a project, or it is disabled.');

export async function logIn(identityContext: IdentityContext, call: AnonymousCall): Promise<Token> {
  const { identity, scope } = parseAttributes(call, 'auth', request);
  const [method] = identity.methods;
  if (method === 'password' && identity.password)
    return byPassword(identityContext, call, identity.password.user, scope);
  if (method === 'token' && identity.token) return byToken(identityContext, identity.token.id, scope);
  if (method === 'application_credential' && identity.application_credential) {
    if (scope) throw new IdentityError(401, 'An application credential has its own project, and takes no scope.');
    return byCredential(identityContext, call, identity.application_credential);
  }
  throw new IdentityError(400, `The attribute "identity.${method}" is required.`);
}

/** Refuses unless `given` matches `hash`. A failure is counted against the account and the address. */
export async function verifySecret(
  { passwords, throttle, log }: IdentityContext,
  attempt: Attempt,
  given: string,
  hash: string | null | undefined,
): Promise<void> {
  throttle.check(attempt);
  await passwords.enqueue(async () => {
    // Guesses that were sent together have all passed the first check.
    throttle.check(attempt);
    if (await passwords.matches(given, hash)) return throttle.succeeded(attempt);
    throttle.failed(attempt);
    // The user name is not logged, as people type their passwords there by mistake.
    log.warn({ address: attempt.address }, 'A login failed');
    throw invalidCredentials();
  }, attempt.address);
}

async function byPassword(
  identityContext: IdentityContext,
  { address }: AnonymousCall,
  presented: Reference & { readonly password: string },
  scope: Request['scope'],
): Promise<Token> {
  const stored = await identityContext.store.read((db) => resolve(db, findUser, presented));
  const hash = stored?.enabled ? stored.password_hash : undefined;
  await verifySecret(identityContext, { account: labelOf(presented), address }, presented.password, hash);
  return identityContext.store.write(async (db) => {
    const user = stored && (await lockUser(db, stored.id));
    if (!user?.enabled || user.password_hash !== hash) throw invalidCredentials();
    return addLogin(db, { ...loginFields(identityContext, user), ...(await scopeOf(db, user, scope)) });
  });
}

function byToken(identityContext: IdentityContext, text: string, scope: Request['scope']): Promise<Token> {
  return identityContext.store.write(async (db) => {
    const token = await findToken(db, text, identityContext.now());
    if (!token) throw invalidCredentials();
    if (!token.login || token.login.credential_id) return requireSameScope(db, token, scope);
    const user = await lockUser(db, token.login.user_id);
    if (!user || !(await findToken(db, text, identityContext.now()))) throw invalidCredentials();
    if ((await countLogins(db, user.id, identityContext.now())) >= MAX_TOKENS_TO_EXCHANGE) {
      throw new IdentityError(
        429,
        `The user has ${MAX_TOKENS_TO_EXCHANGE} tokens. Use one of them, or log in by password.`,
      );
    }
    // The new token expires with the old one, or exchanges could extend it for ever.
    const fields = loginFields(identityContext, user, token.expiresAt);
    return addLogin(db, { ...fields, ...(await scopeOf(db, user, scope)) }, token.login);
  });
}

/** A token that does not come from a password is valid for its own project only. */
async function requireSameScope(db: Db, token: Token, scope: Request['scope']): Promise<Token> {
  if (!scope) return token;
  const wanted = scope === 'unscoped' ? undefined : scope.project;
  const id = wanted && ((await resolve(db, findProject, wanted))?.id ?? (wanted.id || wanted.name));
  if (id === token.projectId) return token;
  throw new IdentityError(403, 'This token cannot be exchanged for one of another scope.');
}

async function byCredential(
  identityContext: IdentityContext,
  { address }: AnonymousCall,
  presented: NonNullable<Request['identity']['application_credential']>,
): Promise<Token> {
  const find = async (db: Db): Promise<Credential | undefined> => {
    const all = db.selectFrom('application_credentials').selectAll();
    if (presented.id) return all.where('id', '=', presented.id).executeTakeFirst();
    const owner = presented.user && (await resolve(db, findUser, presented.user));
    return all
      .where('user_id', '=', owner?.id ?? '')
      .where('name', '=', presented.name ?? '')
      .executeTakeFirst();
  };
  const stored = await identityContext.store.read(find);
  const account = `credential ${labelOf(presented)} ${presented.id || !presented.user ? '' : labelOf(presented.user)}`;
  await verifySecret(identityContext, { account, address }, presented.secret, stored?.secret_hash);
  return identityContext.store.write(async (db) => {
    const user = stored && (await lockUser(db, stored.user_id));
    if (!stored || !user?.enabled || (await find(db))?.id !== stored.id) throw invalidCredentials();
    const fields = loginFields(identityContext, user, stored.expires_at);
    if (fields.expires_at <= fields.issued_at) throw invalidCredentials();
    if (!(await lockProject(db, stored.project_id))?.enabled) throw noRoleInProject();
    return addLogin(db, { ...fields, project_id: stored.project_id, roles: stored.roles, credential_id: stored.id });
  });
}

function loginFields({ now, settings }: IdentityContext, user: User, latest: number | null = null) {
  const issued_at = now();
  const expires_at = Math.min(Math.round(issued_at + settings.tokenLifetimeMs), latest ?? Number.POSITIVE_INFINITY);
  return { user_id: user.id, credential_id: null, issued_at, expires_at };
}

/** Without a scope, the token is for the user's default project, or is unscoped if that cannot be used. */
async function scopeOf(db: Db, user: User, scope: Request['scope']): Promise<Pick<Login, 'project_id' | 'roles'>> {
  const unscoped = { project_id: null, roles: '' };
  if (scope === 'unscoped') return unscoped;
  if (scope && !scope.project) throw new IdentityError(401, 'A token can be scoped to a project, and to nothing else.');
  const id = scope?.project ? (await resolve(db, findProject, scope.project))?.id : user.default_project_id;
  const project = id ? await lockProject(db, id) : undefined;
  const roles = project?.enabled ? await effectiveRoles(db, user.id, project.id) : [];
  if (project && roles.length > 0) return { project_id: project.id, roles: roles.join(',') };
  if (scope) throw noRoleInProject();
  return unscoped;
}

async function resolve<T>(
  db: Db,
  find: (db: Db, by: 'id' | 'name', value: string) => Promise<T | undefined>,
  { id, name, domain }: Reference,
): Promise<T | undefined> {
  if (id) return find(db, 'id', id);
  const ours = (domain?.id || domain?.name || DOMAIN.id).toLowerCase() === DOMAIN.id;
  return ours && name ? find(db, 'name', name) : undefined;
}

export function labelOf({ id, name }: Reference): string {
  return id ? `id ${id}` : `name ${name}`;
}
