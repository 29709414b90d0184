/** Queries for users, projects and role assignments. */
import { randomUUID } from 'node:crypto';
import { sql } from 'kysely';
import { quote } from '../../model/errors.js';
import type { Project, User } from '../store/identity-tables.js';
import type { Db } from '../store/tables.js';
import { IdentityError } from './errors.js';
import { type RoleName, withImplied } from './roles.js';

export type AccountTable = 'users' | 'projects';

export function newId(): string {
  return randomUUID().replaceAll('-', '');
}

export function findUser(db: Db, by: 'id' | 'name', value: string): Promise<User | undefined> {
  return db.selectFrom('users').selectAll().where(by, '=', value).executeTakeFirst();
}

export function findProject(db: Db, by: 'id' | 'name', value: string): Promise<Project | undefined> {
  return db.selectFrom('projects').selectAll().where(by, '=', value).executeTakeFirst();
}

/**
 * Locks the row until the commit. Issuing a token and revoking tokens both lock first, the user before the project, so
 * that no token survives a concurrent change that should have revoked it.
 */
export async function lockAccount(db: Db, table: AccountTable, id: string): Promise<void> {
  await db.updateTable(table).set({ revision: sql`revision + 1` }).where('id', '=', id).execute();
}

export async function lockUser(db: Db, id: string): Promise<User | undefined> {
  await lockAccount(db, 'users', id);
  return findUser(db, 'id', id);
}

export async function lockProject(db: Db, id: string): Promise<Project | undefined> {
  await lockAccount(db, 'projects', id);
  return findProject(db, 'id', id);
}

export async function requireFreeName(db: Db, table: AccountTable, { id, name }: Project): Promise<void> {
  const holder = await db.selectFrom(table).select('id').where('name', '=', name).executeTakeFirst();
  if (holder && holder.id !== id) throw new IdentityError(409, `The name ${quote(name)} is taken.`);
}

/** The roles that were assigned, without the implied ones. */
export async function assignedRoles(db: Db, userId: string, projectId: string): Promise<RoleName[]> {
  const query = db.selectFrom('assignments').select('role').where('user_id', '=', userId);
  return (await query.where('project_id', '=', projectId).orderBy('role').execute()).map(({ role }) => role);
}

export async function effectiveRoles(db: Db, userId: string, projectId: string): Promise<RoleName[]> {
  return withImplied(await assignedRoles(db, userId, projectId));
}

export function projectsOf(db: Db, userId: string): Promise<Project[]> {
  const ids = db.selectFrom('assignments').select('project_id').where('user_id', '=', userId);
  return db.selectFrom('projects').selectAll().where('id', 'in', ids).orderBy('name').execute();
}

export interface NewUser {
  readonly name: string;
  readonly passwordHash: string;
  /** The project is created if it does not exist, with this as its name too. */
  readonly projectId: string;
  readonly role: RoleName;
}

/** Makes a user with one role, as a first start and the lab do. Undefined if the name is taken. */
export async function createUserWithRole(
  db: Db,
  { name, passwordHash, projectId, role }: NewUser,
): Promise<{ readonly id: string; readonly projectName: string } | undefined> {
  if (await findUser(db, 'name', name)) return undefined;
  const blank = { description: '', enabled: 1, revision: 0 } as const;
  const project = (await findProject(db, 'id', projectId)) ?? (await findProject(db, 'name', projectId));
  if (!project)
    await db
      .insertInto('projects')
      .values({ ...blank, id: projectId, name: projectId })
      .execute();
  const [id, project_id] = [newId(), project?.id ?? projectId];
  const user = { ...blank, id, name, email: null, default_project_id: project_id, password_hash: passwordHash };
  await db.insertInto('users').values(user).execute();
  await db.insertInto('assignments').values({ user_id: id, project_id, role }).execute();
  return { id, projectName: project?.name ?? projectId };
}
