/** Application credentials: secrets that stand for a user in one project, with some of the user's roles. */
import { z } from 'zod';
import { quote } from '../../model/errors.js';
import { list, text } from '../../model/fields.js';
import type { Attributes } from '../../model/input.js';
import type { Credential } from '../store/identity-tables.js';
import type { Db } from '../store/tables.js';
import { claim, newId } from './accounts.js';
import { accountName, description, emptyList, enabled, read, secret, timeOf } from './fields.js';
import { newSecret } from './passwords.js';
import { found, needsToken, Refusal } from './refusal.js';
import { withImplied } from './roles.js';
import { type Call, change, created, type Directory, DONE, linkTo, listing, ok, type Route, view } from './route.js';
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

export function credentialRoutes({ store, passwords, now }: Directory): Route[] {
  const allOf = (db: Db, { params }: Call): Promise<Credential[]> =>
    db.selectFrom('application_credentials').selectAll().where('user_id', '=', params.user).orderBy('name').execute();
  const oneOf = async (db: Db, call: Call): Promise<Credential> =>
    found(
      (await allOf(db, call)).find(({ id }) => id === call.params.id),
      'application credential',
      call.params.id,
    );

  return [
    view(PATH, 'self or admin', async (call) => {
      const credentials = await store.read((db) => allOf(db, call));
      return listing(
        call,
        'application_credentials',
        credentials.map((each) => viewOf(call, each)),
      );
    }),
    view(`${PATH}/:id`, 'self or admin', async (call) =>
      ok({ application_credential: viewOf(call, await store.read((db) => oneOf(db, call))) }),
    ),
    change('create_application_credential', 'POST', PATH, 'self', async (call) => {
      const wish = read(call, 'application_credential', creation);
      const chosen = wish.secret ?? newSecret();
      const credential = { ...termsOf(call, wish, now()), secret_hash: await passwords.hash(chosen, call.address) };
      return store.write(async (db) => {
        await claim(db, 'users', call.params.user);
        // The roles are the token's, which may have ended while the secret was hashed.
        if (!(await findToken(db, call.token.text, now()))) throw needsToken();
        await requireUnrestricted(db, call);
        const others = await allOf(db, call);
        if (others.some(({ name }) => name === wish.name))
          throw new Refusal(409, `The name ${quote(wish.name)} is taken.`);
        if (others.length >= MAX_PER_USER) throw new Refusal(403, `A user may have ${MAX_PER_USER} of these.`);
        await db.insertInto('application_credentials').values(credential).execute();
        return created(call, 'application_credential', { ...viewOf(call, credential), secret: chosen });
      });
    }),
    change('delete_application_credential', 'DELETE', `${PATH}/:id`, 'self or admin', (call) =>
      store.write(async (db) => {
        await requireUnrestricted(db, call);
        await claim(db, 'users', call.params.user);
        await db
          .deleteFrom('application_credentials')
          .where('id', '=', (await oneOf(db, call)).id)
          .execute();
        return DONE;
      }),
    ),
  ];
}

function termsOf(
  { token, params }: Call,
  wish: z.output<typeof creation>,
  now: number,
): Omit<Credential, 'secret_hash'> {
  const { name, description, expires_at = null } = wish;
  if (!token.projectId) throw new Refusal(403, 'The token is not scoped to a project. Log in to one.');
  if (expires_at !== null && expires_at <= now) throw new Refusal(400, 'Invalid expires_at: it has passed.');
  const wanted = wish.roles.map((role) => role.id ?? role.name ?? '');
  const lacking = wanted.find((role) => !token.roles.includes(role));
  if (lacking !== undefined) throw new Refusal(400, `Invalid roles: the token does not have ${quote(lacking)}.`);
  return {
    id: newId(),
    user_id: params.user,
    project_id: token.projectId,
    name,
    description,
    roles: withImplied(wanted.length > 0 ? wanted : token.roles).join(','),
    unrestricted: wish.unrestricted ?? 0,
    expires_at,
  };
}

/** Or a stolen credential could make another before it is deleted. */
async function requireUnrestricted(db: Db, { token }: Call): Promise<void> {
  const id = token.login?.credential_id;
  const query = db.selectFrom('application_credentials').select('unrestricted');
  if (!id || (await query.where('id', '=', id).executeTakeFirst())?.unrestricted) return;
  throw new Refusal(403, 'A restricted application credential may not make or delete others.');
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
    // Here alone Keystone leaves the zone out, and gophercloud cannot read one.
    expires_at: expires_at === null ? null : timeOf(expires_at).slice(0, -1),
    links: linkTo(call, 'users', user_id, 'application_credentials', id),
  };
}
