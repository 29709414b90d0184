/** Field schemas and views that the identity API's routes share. */
import { z } from 'zod';
import { name, text } from '../../model/fields.js';
import { type Attributes, parseInput } from '../../model/input.js';
import { unwrap } from '../http/endpoint.js';
import type { Project } from '../store/identity-tables.js';
import type { AccountTable } from './accounts.js';
import { type AnonymousCall, linkTo } from './route.js';
import { DOMAIN } from './settings.js';

export const secret = z.string().min(1).max(4096);
export const accountName = name.min(1);
export const description = text.nullable().transform((value) => value ?? '');
export const enabled = z.boolean().transform((value): 0 | 1 => (value ? 1 : 0));
export const ourDomain = z.literal(DOMAIN.id).nullable();
/** Clients send these even when the user asked for nothing. */
export const noOptions = z.strictObject({}).nullable();
export const emptyList = z.array(z.unknown()).length(0, 'this is not supported, so it must be empty').nullable();

export function parseAttributes<T extends object>(call: AnonymousCall, key: string, schema: z.ZodType<T>): T {
  const attributes = unwrap(call.body(), key);
  const input = parseInput(schema, attributes);
  call.audit.fields = Object.keys(attributes).filter((field) => Object.hasOwn(input, field));
  return input;
}

/** The fields that users and projects have in common. */
export function accountView(call: AnonymousCall, table: AccountTable, account: Project): Attributes {
  const { id, name, description, enabled } = account;
  const links = linkTo(call, table, id);
  return { id, name, description, enabled: Boolean(enabled), domain_id: DOMAIN.id, options: {}, links };
}

/** In Keystone's format, with microseconds. */
export function timeOf(milliseconds: number): string {
  return new Date(milliseconds).toISOString().replace('Z', '000Z');
}
