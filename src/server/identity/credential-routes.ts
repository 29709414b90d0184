/** Application credentials: secrets that stand for a user in one project, with some of the user's roles. */
import { z } from 'zod';
import { quote } from '../../model/errors.js';
import { list, text } from '../../model/fields.js';
import type { Attributes } from '../../model/input.js';
import type { Credential } from '../store/identity-tables.js';
import type { Db } from '../store/tables.js';
import { lockAccount, newId } from './accounts.js';
import { IdentityError, orNotFound, tokenRequired } from './errors.js';
import { accountName, description, emptyList, enabled, parseAttributes, secret, timeOf } from './fields.js';
import { newSecret } from './passwords.js';
import { withImplied } from './roles.js';
import {
  type Call,
  created,
  type IdentityContext,
  linkTo,
  listing,
  NO_CONTENT,
  ok,
  type Route,
  readRoute,
  writeRoute,
} from './route.js';
import { findToken } from './tokens.js';

const PATH = '/v3/users/:user/application_credentials';
const MAX_PER_USER = 100;

/** Without a zone it is UTC. */
const time = z.iso
  .datetime({ local: true, offset: true, error: 'it is not a time, such as 2030-01-31T12:00:00' })
  .transform((value) => Date.parse(/(Z|[+-]\d\d:\d\d)$/.test(value) ? value : `${value}Z`));

const creation = z.strictObject({
  name: accountName,
  description: description.default(''),
  secret: secret.nullish(),
  expires_at: time.nullish(),
  roles: list(z.object({ id: text.optional(), name: text.optional() })).default([]),
  unrestricted: enabled.nullish(),
  access_rules: emptyList.optional(),
});

export function credentialRoutes({ store, passwords, now }: IdentityContext): Route[] {
  const listCredentials = (db: Db, { params }: Call): Promise<Credential[]> =>
    db.selectFrom('application_credentials').selectAll().where('user_id', '=', params.user).orderBy('name').execute();
  const getCredential = async (db: Db, call: Call): Promise<Credential> =>
    orNotFound(
      (await listCredentials(db, call)).find(({ id }) => id === call.params.id),
      'application credential',
      call.params.id,
    );

  return [
    readRoute(PATH, 'self or admin', async (call) => {
      const credentials = await store.read((db) => listCredentials(db, call));
      return listing(
        call,
        'application_credentials',
        credentials.map((each) => viewOf(call, each)),
      );
    }),
    readRoute(`${PATH}/:id`, 'self or admin', async (call) =>
      ok({ application_credential: viewOf(call, await store.read((db) => getCredential(db, call))) }),
    ),
    writeRoute('create_application_credential', 'POST', PATH, 'self', async (call) => {
      const input = parseAttributes(call, 'application_credential', creation);
      const plainSecret = input.secret ?? newSecret();
      const credential = {
        ...newCredential(call, input, now()),
        secret_hash: await passwords.hash(plainSecret, call.address),
      };
      return store.write(async (db) => {
        await lockAccount(db, 'users', call.params.user);
        // The roles are the token's, which may have been revoked while the secret was hashed.
        if (!(await findToken(db, call.token.text, now()))) throw tokenRequired();
        await requireUnrestricted(db, call);
        const others = await listCredentials(db, call);
        if (others.some(({ name }) => name === input.name))
          throw new IdentityError(409, `The name ${quote(input.name)} is taken.`);
        if (others.length >= MAX_PER_USER) throw new IdentityError(403, `A user may have ${MAX_PER_USER} of these.`);
        await db.insertInto('application_credentials').values(credential).execute();
        return created(call, 'application_credential', { ...viewOf(call, credential), secret: plainSecret });
      });
    }),
    writeRoute('delete_application_credential', 'DELETE', `${PATH}/:id`, 'self or admin', (call) =>
      store.write(async (db) => {
        await requireUnrestricted(db, call);
        await lockAccount(db, 'users', call.params.user);
        await db
          .deleteFrom('application_credentials')
          .where('id', '=', (await getCredential(db, call)).id)
          .execute();
        return NO_CONTENT;
      }),
    ),
  ];
}

function newCredential(
  { token, params }: Call,
  input: z.output<typeof creation>,
  now: number,
): Omit<Credential, 'secret_hash'> {
  const { name, description, expires_at = null } = input;
  if (!token.projectId) throw new IdentityError(403, 'The token is not scoped to a project. Log in to one.');
  if (expires_at !== null && expires_at <= now) throw new IdentityError(400, 'Invalid expires_at: it has passed.');
  const wanted = input.roles.map((role) => role.id ?? role.name ?? '');
  const missing = wanted.find((role) => !token.roles.includes(role));
  if (missing !== undefined) throw new IdentityError(400, `Invalid roles: the token does not have ${quote(missing)}.`);
  return {
    id: newId(),
    user_id: params.user,
    project_id: token.projectId,
    name,
    description,
    roles: withImplied(wanted.length > 0 ? wanted : token.roles).join(','),
    unrestricted: input.unrestricted ?? 0,
    expires_at,
  };
}

/** Otherwise a stolen credential could create another before it is deleted. */
async function requireUnrestricted(db: Db, { token }: Call): Promise<void> {
  const id = token.login?.credential_id;
  const query = db.selectFrom('application_credentials').select('unrestricted');
  if (!id || (await query.where('id', '=', id).executeTakeFirst())?.unrestricted) return;
  throw new IdentityError(403, 'A restricted application credential may not make or delete others.');
}

function viewOf(call: Call, credential: Credential): Attributes {
  const { id, name, description, user_id, project_id, roles, unrestricted, expires_at } = credential;
  return {
    id,
    name,
    description,
    user_id,
    project_id,
    roles: roles.split(',').map((role) => ({ id: role, name: role, domain_id: null })),
    unrestricted: Boolean(unrestricted),
    // Keystone gives this one time without a zone, and gophercloud cannot parse it with one.
    expires_at: expires_at === null ? null : timeOf(expires_at).slice(0, -1),
    links: linkTo(call, 'users', user_id, 'application_credentials', id),
  };
}
