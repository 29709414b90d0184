/** How a route of the built-in identity API is declared, and its common answers. */

import { readBoolean } from '../../model/fields.js';
import type { Attributes } from '../../model/input.js';
import type { Subject } from '../audit/audit.js';
import type { ServerContext } from '../core/context.js';
import { IdentityError } from './errors.js';
import type { Passwords } from './passwords.js';
import { IDENTITY_PATH } from './settings.js';
import type { Throttle } from './throttle.js';
import type { Token } from './tokens.js';

/** The dependencies of the identity API's routes. */
export interface IdentityContext extends Pick<ServerContext, 'store' | 'settings' | 'now' | 'log'> {
  readonly passwords: Passwords;
  readonly throttle: Throttle;
}

export interface AnonymousCall {
  readonly params: Readonly<Record<'user' | 'project' | 'role' | 'id', string>>;
  readonly query: URLSearchParams;
  /** The server's root. */
  readonly baseUrl: string;
  readonly address: string;
  /** `X-Subject-Token`. */
  readonly subjectToken: string;
  /** What the audit log will say of the request. */
  readonly audit: Subject;
  body(): Attributes;
}

export interface Call extends AnonymousCall {
  readonly token: Token;
}

export interface Answer {
  readonly status: number;
  readonly body?: object;
  readonly subjectToken?: string;
}

/** `path` is below `IDENTITY_PATH`. HEAD is answered as GET. `access` is checked before the body is read. */
export type Route = { readonly method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE'; readonly path: string } & (
  | { readonly access: 'anyone'; answer(call: AnonymousCall): Promise<Answer> }
  | { readonly access: Access; readonly action?: string; readonly answer: Handler }
);

/** Whose token a route takes. `self` is the path's `:user`. For a GET, the role `support` counts as `admin`. */
export type Access = 'token' | 'admin' | 'self' | 'self or admin';

type Handler = (call: Call) => Promise<Answer>;

export function readRoute(path: string, access: Access, answer: Handler): Route {
  return { method: 'GET', path, access, answer };
}

/** `action` is a verb and a resource, for the audit log. */
export function writeRoute(
  action: `${string}_${string}`,
  method: Route['method'],
  path: string,
  access: Access,
  answer: Handler,
): Route {
  return { action, method, path, access, answer };
}

export const isAdmin = (token: Token): boolean => token.roles.includes('admin');
export const isAdminOrSupport = (token: Token): boolean => isAdmin(token) || token.roles.includes('support');

export function accessDenial(
  { method, access }: { readonly method: Route['method']; readonly access: Access },
  token: Token,
  userId: string | undefined,
): IdentityError | undefined {
  const admin = method === 'GET' ? isAdminOrSupport(token) : isAdmin(token);
  const self = userId !== undefined && token.userId === userId;
  const allowed = { token: true, admin, self, 'self or admin': self || admin }[access];
  const who = { token: '', admin: 'an admin', self: 'that user', 'self or admin': 'that user or an admin' }[access];
  return allowed ? undefined : new IdentityError(403, `Only ${who} may do this.`);
}

export const NO_CONTENT: Answer = { status: 204 };
export const ok = (body: object): Answer => ({ status: 200, body });

export function created({ audit }: Call, key: string, made: Attributes): Answer {
  audit.id = String(made.id);
  return { status: 201, body: { [key]: made } };
}

export function linkTo({ baseUrl }: AnonymousCall, ...path: string[]): { readonly self: string } {
  return { self: `${baseUrl}${IDENTITY_PATH}/v3/${path.map(encodeURIComponent).join('/')}` };
}

/** The items whose fields have the values of the query. As in Keystone, other parameters are ignored. */
export function listing(call: AnonymousCall, plural: string, items: readonly Attributes[]): Answer {
  const matches = (item: Attributes): boolean =>
    [...call.query].every(([field, wanted]) => {
      const value = Object.hasOwn(item, field) ? item[field] : undefined;
      if (typeof value === 'boolean') return value === readBoolean(wanted || 'true');
      return typeof value !== 'string' || value === wanted;
    });
  return ok({ [plural]: items.filter(matches), links: { ...linkTo(call, plural), next: null, previous: null } });
}
