import { ApiError } from './errors.js';

export const ROLES = ['admin', 'member', 'reader'] as const;
export type Role = (typeof ROLES)[number];

/** Who makes a request. An admin reads and writes every project; a member its own; a reader only reads its own. */
export interface Caller {
  readonly projectId: string;
  readonly role: Role;
  /** Absent for a token that was issued to no user. */
  readonly userId?: string | undefined;
  /** For asking another service as this caller. It is a function so that no log or dump can hold it. */
  readonly token?: () => string;
}

export function owns(caller: Caller, owned: { readonly project_id: string }): boolean {
  return caller.role === 'admin' || caller.projectId === owned.project_id;
}

/** `action` completes "Only an admin may ...". */
export function requireAdmin(caller: Caller, action: string): void {
  if (caller.role !== 'admin') throw new ApiError('PolicyNotAuthorized', `Only an admin may ${action}.`);
}

export function requireOwner(caller: Caller, owned: { readonly project_id: string }, action: string): void {
  if (!owns(caller, owned)) throw new ApiError('PolicyNotAuthorized', `Only its own project may ${action}.`);
}

export function requireWriter(caller: Caller): void {
  if (caller.role === 'reader') throw new ApiError('PolicyNotAuthorized', 'The reader role may not change anything.');
}
