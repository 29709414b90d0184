/** The roles, and who has which in what project. */
import { readBoolean } from '../../model/fields.js';
import type { Attributes } from '../../model/input.js';
import type { Db } from '../store/tables.js';
import { assignedRoles, lockProject, lockUser } from './accounts.js';
import { IdentityError, orNotFound } from './errors.js';
import { ROLE_NAMES, type RoleName, withImplied } from './roles.js';
import {
  type Call,
  type IdentityContext,
  linkTo,
  listing,
  NO_CONTENT,
  ok,
  type Route,
  readRoute,
  writeRoute,
} from './route.js';
import { DOMAIN } from './settings.js';

const ASSIGNED = '/v3/projects/:project/users/:user/roles';
/** Filters for kinds of assignment that do not exist here. */
const OTHER_KINDS = ['group.id', 'scope.domain.id', 'scope.system', 'scope.OS-INHERIT:inherited_to'];

export function roleRoutes({ store }: IdentityContext): Route[] {
  const roles = (call: Call, names: readonly RoleName[]) =>
    listing(
      call,
      'roles',
      names.map((name) => viewOf(call, name)),
    );

  return [
    readRoute('/v3/roles', 'token', async (call) => roles(call, ROLE_NAMES)),
    readRoute('/v3/roles/:role', 'token', async (call) => ok({ role: viewOf(call, roleOf(call)) })),
    readRoute(ASSIGNED, 'admin', async (call) =>
      roles(call, await store.read((db) => assignedRoles(db, call.params.user, call.params.project))),
    ),
    readRoute(`${ASSIGNED}/:role`, 'admin', async (call) => {
      await store.read((db) => requireAssigned(db, call));
      return NO_CONTENT;
    }),
    writeRoute('create_grant', 'PUT', `${ASSIGNED}/:role`, 'admin', (call) =>
      store.write(async (db) => {
        const { user, project } = call.params;
        const role = roleOf(call);
        orNotFound(await lockUser(db, user), 'user', user);
        orNotFound(await lockProject(db, project), 'project', project);
        if ((await assignedRoles(db, user, project)).includes(role)) return NO_CONTENT;
        await db.insertInto('assignments').values({ user_id: user, project_id: project, role }).execute();
        return NO_CONTENT;
      }),
    ),
    writeRoute('revoke_grant', 'DELETE', `${ASSIGNED}/:role`, 'admin', (call) =>
      store.write(async (db) => {
        const { user, project } = call.params;
        await lockUser(db, user);
        await requireAssigned(db, call);
        const rowsOf = (table: 'assignments' | 'logins' | 'application_credentials') =>
          db.deleteFrom(table).where('user_id', '=', user).where('project_id', '=', project);
        await rowsOf('assignments').where('role', '=', roleOf(call)).execute();
        // Tokens and application credentials carry the roles that the user had when they were made.
        await rowsOf('logins').execute();
        await rowsOf('application_credentials').execute();
        return NO_CONTENT;
      }),
    ),
    readRoute('/v3/role_assignments', 'admin', async (call) =>
      listing(call, 'role_assignments', await store.read((db) => assignments(db, call))),
    ),
  ];
}

function roleOf({ params }: Call): RoleName {
  return orNotFound(
    ROLE_NAMES.find((name) => name === params.role),
    'role',
    params.role,
  );
}

async function requireAssigned(db: Db, call: Call): Promise<void> {
  if ((await assignedRoles(db, call.params.user, call.params.project)).includes(roleOf(call))) return;
  throw new IdentityError(404, 'The user does not have that role in that project.');
}

async function assignments(db: Db, call: Call): Promise<Attributes[]> {
  const { query } = call;
  if (OTHER_KINDS.some((filter) => query.has(filter))) return [];
  const isSet = (name: string): boolean => query.has(name) && readBoolean(query.get(name)) !== false;
  const matches = (filter: string, value: string): boolean => (query.get(filter) ?? value) === value;
  const named = (id: string, name: string): object => (isSet('include_names') ? { id, name, domain: DOMAIN } : { id });
  const rows = await db
    .selectFrom('assignments')
    .innerJoin('users', 'users.id', 'user_id')
    .innerJoin('projects', 'projects.id', 'project_id')
    .select(['user_id', 'project_id', 'role', 'users.name as user', 'projects.name as project'])
    .orderBy('projects.name')
    .orderBy('users.name')
    .orderBy('role')
    .execute();
  const distinct = new Map<string, Attributes>();
  for (const { user_id, project_id, user, project, role: assigned } of rows) {
    for (const role of isSet('effective') ? withImplied([assigned]) : [assigned]) {
      if (!matches('user.id', user_id) || !matches('scope.project.id', project_id) || !matches('role.id', role))
        continue;
      distinct.set(`${user_id} ${project_id} ${role}`, {
        user: named(user_id, user),
        scope: { project: named(project_id, project) },
        role: { id: role, ...(isSet('include_names') && { name: role }) },
        links: { assignment: linkTo(call, 'projects', project_id, 'users', user_id, 'roles', assigned).self },
      });
    }
  }
  return [...distinct.values()];
}

function viewOf(call: Call, name: RoleName): Attributes {
  return { id: name, name, domain_id: null, description: null, options: {}, links: linkTo(call, 'roles', name) };
}
