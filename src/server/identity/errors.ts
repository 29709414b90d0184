import { STATUS_CODES } from 'node:http';
import { quote } from '../../model/errors.js';

/** An error in Keystone's format, which has a status and no type. The message never holds a secret. */
export class IdentityError extends Error {
  override readonly name = 'IdentityError';
  readonly status: number;
  readonly retryAfterMs: number | undefined;

  constructor(status: number, message: string, retryAfterMs?: number) {
    super(message);
    this.status = status;
    this.retryAfterMs = retryAfterMs;
  }
}

export function keystoneError({ status, message }: { readonly status: number; readonly message: string }): object {
  return { error: { code: status, title: STATUS_CODES[status], message } };
}

export function tokenRequired(): IdentityError {
  return new IdentityError(401, 'The request needs a valid token in X-Auth-Token.');
}

export function orNotFound<T>(thing: T | undefined, what: string, id: string): T {
  if (thing === undefined) throw new IdentityError(404, `There is no ${what} ${quote(id)}.`);
  return thing;
}
