/** From a password, a token or an application credential to a new token. */
import { z } from 'zod';
import { text } from '../../model/fields.js';
import type { Credential, Login, User } from '../store/identity-tables.js';
import type { Db } from '../store/tables.js';
import { claimProject, claimUser, effectiveRoles, findProject, findUser } from './accounts.js';
import { read, secret } from './fields.js';
import { Refusal } from './refusal.js';
import type { Directory, OpenCall } from './route.js';
import { DOMAIN } from './settings.js';
import type { Attempt } from './throttle.js';
import { addLogin, countLogins, findToken, type Token } from './tokens.js';

/** An exchange costs no hash, so nothing else keeps a user from filling the database with them. */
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
const denied = (): Refusal => new Refusal(401, 'The credentials are not valid.');
const outOfScope = (): Refusal => new Refusal(401, 'The user has no role in such a project, or it is disabled.');

export async function logIn(directory: Directory, call: OpenCall): Promise<Token> {
  const { identity, scope } = read(call, 'auth', request);
  const [method] = identity.methods;
  if (method === 'password' && identity.password) return byPassword(directory, call, identity.password.user, scope);
  if (method === 'token' && identity.token) return byToken(directory, identity.token.id, scope);
  if (method === 'application_credential' && identity.application_credential) {
    if (scope) throw new Refusal(401, 'An application credential has its own project, and takes no scope.');
    return byCredential(directory, call, identity.application_credential);
  }
  throw new Refusal(400, `The attribute "identity.${method}" is required.`);
}

/** Refuses unless `given` is the secret of `hash`, and counts that against the account and the address. */
export async function prove(
  { passwords, throttle, log }: Directory,
  attempt: Attempt,
  given: string,
  hash: string | null | undefined,
): Promise<void> {
  throttle.admit(attempt);
  await passwords.inTurn(async () => {
    // Guesses that were sent together have all passed the first check.
    throttle.admit(attempt);
    if (await passwords.matches(given, hash)) return throttle.succeeded(attempt);
    throttle.failed(attempt);
    // Not the name: people type their passwords there.
    log.warn({ address: attempt.address }, 'A login failed');
    throw denied();
  }, attempt.address);
}

async function byPassword(
  directory: Directory,
  { address }: OpenCall,
  claimed: Reference & { readonly password: string },
  scope: Request['scope'],
): Promise<Token> {
  const known = await directory.store.read((db) => resolve(db, findUser, claimed));
  const hash = known?.enabled ? known.password_hash : undefined;
  await prove(directory, { account: labelOf(claimed), address }, claimed.password, hash);
  return directory.store.write(async (db) => {
    const user = known && (await claimUser(db, known.id));
    if (!user?.enabled || user.password_hash !== hash) throw denied();
    return addLogin(db, { ...termsOf(directory, user), ...(await scopeOf(db, user, scope)) });
  });
}

function byToken(directory: Directory, text: string, scope: Request['scope']): Promise<Token> {
  return directory.store.write(async (db) => {
    const token = await findToken(db, text, directory.now());
    if (!token) throw denied();
    if (!token.login || token.login.credential_id) return unchanged(db, token, scope);
    const user = await claimUser(db, token.login.user_id);
    if (!user || !(await findToken(db, text, directory.now()))) throw denied();
    if ((await countLogins(db, user.id, directory.now())) >= MAX_TOKENS_TO_EXCHANGE) {
      throw new Refusal(429, `The user has ${MAX_TOKENS_TO_EXCHANGE} tokens. Use one of them, or log in by password.`);
    }
    // Or a token could be kept alive for ever.
    const terms = termsOf(directory, user, token.expiresAt);
    return addLogin(db, { ...terms, ...(await scopeOf(db, user, scope)) }, token.login);
  });
}

/** A token that does not come from a password is good for its own project only. */
async function unchanged(db: Db, token: Token, scope: Request['scope']): Promise<Token> {
  if (!scope) return token;
  const wanted = scope === 'unscoped' ? undefined : scope.project;
  const id = wanted && ((await resolve(db, findProject, wanted))?.id ?? (wanted.id || wanted.name));
  if (id === token.projectId) return token;
  throw new Refusal(403, 'This token cannot be exchanged for one of another scope.');
}

async function byCredential(
  directory: Directory,
  { address }: OpenCall,
  claimed: NonNullable<Request['identity']['application_credential']>,
): Promise<Token> {
  const find = async (db: Db): Promise<Credential | undefined> => {
    const all = db.selectFrom('application_credentials').selectAll();
    if (claimed.id) return all.where('id', '=', claimed.id).executeTakeFirst();
    const owner = claimed.user && (await resolve(db, findUser, claimed.user));
    return all
      .where('user_id', '=', owner?.id ?? '')
      .where('name', '=', claimed.name ?? '')
      .executeTakeFirst();
  };
  const known = await directory.store.read(find);
  const account = `credential ${labelOf(claimed)} ${claimed.id || !claimed.user ? '' : labelOf(claimed.user)}`;
  await prove(directory, { account, address }, claimed.secret, known?.secret_hash);
  return directory.store.write(async (db) => {
    const user = known && (await claimUser(db, known.user_id));
    if (!known || !user?.enabled || (await find(db))?.id !== known.id) throw denied();
    const terms = termsOf(directory, user, known.expires_at);
    if (terms.expires_at <= terms.issued_at) throw denied();
    if (!(await claimProject(db, known.project_id))?.enabled) throw outOfScope();
    return addLogin(db, { ...terms, project_id: known.project_id, roles: known.roles, credential_id: known.id });
  });
}

function termsOf({ now, settings }: Directory, user: User, latest: number | null = null) {
  const issued_at = now();
  const expires_at = Math.min(Math.round(issued_at + settings.tokenLifetimeMs), latest ?? Number.POSITIVE_INFINITY);
  return { user_id: user.id, credential_id: null, issued_at, expires_at };
}

/** With no scope it is the user's default project or, failing that, none. */
async function scopeOf(db: Db, user: User, scope: Request['scope']): Promise<Pick<Login, 'project_id' | 'roles'>> {
  const unscoped = { project_id: null, roles: '' };
  if (scope === 'unscoped') return unscoped;
  if (scope && !scope.project) throw new Refusal(401, 'A token can be scoped to a project, and to nothing else.');
  const id = scope?.project ? (await resolve(db, findProject, scope.project))?.id : user.default_project_id;
  const project = id ? await claimProject(db, id) : undefined;
  const roles = project?.enabled ? await effectiveRoles(db, user.id, project.id) : [];
  if (project && roles.length > 0) return { project_id: project.id, roles: roles.join(',') };
  if (scope) throw outOfScope();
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
