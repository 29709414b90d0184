import { z } from 'zod';
import { text } from '../../model/fields.js';
import type { Attributes } from '../../model/input.js';
import type { User } from '../store/identity-tables.js';
import type { Db } from '../store/tables.js';
import { findUser, lockUser, newId, requireFreeName } from './accounts.js';
import { IdentityError, orNotFound } from './errors.js';
import {
  accountName,
  accountView,
  description,
  enabled,
  noOptions,
  ourDomain,
  parseAttributes,
  secret,
} from './fields.js';
import { labelOf, verifySecret } from './login.js';
import {
  type Call,
  created,
  type IdentityContext,
  listing,
  NO_CONTENT,
  ok,
  type Route,
  readRoute,
  writeRoute,
} from './route.js';

const changes = z
  .strictObject({
    name: accountName,
    description,
    enabled,
    email: text.nullable(),
    password: secret.nullable(),
    default_project_id: text.nullable(),
    /** What Tempest calls the default project. */
    project_id: text.nullable(),
    domain_id: ourDomain,
    options: noOptions,
  })
  .partial();
const creation = changes.extend({ name: accountName });
const passwordChange = z.strictObject({ original_password: secret, password: secret });

const USER_DEFAULTS = { description: '', enabled: 1, revision: 0, email: null, default_project_id: null } as const;

export function userRoutes(identityContext: IdentityContext): Route[] {
  const { store, passwords } = identityContext;

  /** Hashing is slow, so it comes before the transaction. */
  const columnsOf = async ({ address }: Call, input: z.output<typeof changes>): Promise<Partial<User>> => {
    const { password, project_id, domain_id: _domain, options: _options, ...columns } = input;
    return {
      ...(project_id && { default_project_id: project_id }),
      ...columns,
      ...(password !== undefined && {
        password_hash: password === null ? null : await passwords.hash(password, address),
      }),
    };
  };
  const lockedUser = async (db: Db, { params }: Call): Promise<User> =>
    orNotFound(await lockUser(db, params.user), 'user', params.user);
  const getUser = ({ params }: Call): Promise<User> =>
    store.read(async (db) => orNotFound(await findUser(db, 'id', params.user), 'user', params.user));

  return [
    readRoute('/v3/users', 'admin', async (call) => {
      const users = await store.read((db) => db.selectFrom('users').selectAll().orderBy('name').execute());
      return listing(
        call,
        'users',
        users.map((user) => viewOf(call, user)),
      );
    }),
    writeRoute('create_user', 'POST', '/v3/users', 'admin', async (call) => {
      const input = parseAttributes(call, 'user', creation);
      const user: User = {
        ...USER_DEFAULTS,
        id: newId(),
        name: input.name,
        password_hash: null,
        ...(await columnsOf(call, input)),
      };
      return store.write(async (db) => {
        await requireFreeName(db, 'users', user);
        await db.insertInto('users').values(user).execute();
        return created(call, 'user', viewOf(call, user));
      });
    }),
    readRoute('/v3/users/:user', 'self or admin', async (call) => ok({ user: viewOf(call, await getUser(call)) })),
    writeRoute('update_user', 'PATCH', '/v3/users/:user', 'admin', async (call) => {
      const columns = await columnsOf(call, parseAttributes(call, 'user', changes));
      return ok({
        user: viewOf(call, await store.write(async (db) => update(db, await lockedUser(db, call), columns))),
      });
    }),
    writeRoute('delete_user', 'DELETE', '/v3/users/:user', 'admin', (call) =>
      store.write(async (db) => {
        await db
          .deleteFrom('users')
          .where('id', '=', (await lockedUser(db, call)).id)
          .execute();
        return NO_CONTENT;
      }),
    ),
    writeRoute('update_password', 'POST', '/v3/users/:user/password', 'self', async (call) => {
      const { original_password, password } = parseAttributes(call, 'user', passwordChange);
      const { id, password_hash } = await getUser(call);
      await verifySecret(
        identityContext,
        { account: labelOf({ id }), address: call.address },
        original_password,
        password_hash,
      );
      const columns = await columnsOf(call, { password });
      return store.write(async (db) => {
        const user = await lockedUser(db, call);
        if (user.password_hash !== password_hash) throw new IdentityError(409, 'The password has just been changed.');
        await update(db, user, columns);
        return NO_CONTENT;
      });
    }),
  ];
}

async function update(db: Db, before: User, columns: Partial<User>): Promise<User> {
  const user = { ...before, ...columns };
  await requireFreeName(db, 'users', user);
  await db.updateTable('users').set(user).where('id', '=', user.id).execute();
  if (!user.enabled || user.password_hash !== before.password_hash) {
    await db.deleteFrom('logins').where('user_id', '=', user.id).execute();
  }
  return user;
}

function viewOf(call: Call, user: User): Attributes {
  const { email, default_project_id } = user;
  return {
    ...accountView(call, 'users', user),
    ...(email !== null && { email }),
    ...(default_project_id !== null && { default_project_id }),
    password_expires_at: null,
  };
}
