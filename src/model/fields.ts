/** The kinds of value that resources are made of, with the loose forms that OpenStack clients send. */
import { z } from 'zod';
import { canonicalAddress, canonicalCidr, isAddress, isCidr } from './addresses.js';

export const MAX_INTEGER = 2 ** 31 - 1;
const MAX_LIST_LENGTH = 1000;
const MAX_TEXT_LENGTH = 255;

export const text = z
  .string()
  // Counted in characters, as the database counts, not in UTF-16 units.
  .refine((value) => value.length <= 2 * MAX_TEXT_LENGTH && [...value].length <= MAX_TEXT_LENGTH, {
    error: `it is longer than ${MAX_TEXT_LENGTH} characters`,
    abort: true,
  })
  .refine((value) => !/[\0\p{Surrogate}]/u.test(value), 'it holds a NUL or half of a surrogate pair')
  .meta({ maxLength: MAX_TEXT_LENGTH });

export const name = text.refine((value) => value === value.trim(), 'it starts or ends with white space');

export const labels = { name, description: text };
export const NO_LABELS = { name: '', description: '' };

export const uuid = z.guid('it is not a UUID').toLowerCase();

/** Not `regex`, whose pattern would go into the OpenAPI document, where many tools cannot read `\p`. */
export const projectId = text.refine((value) => /^[^\s\p{Cc}]+$/u.test(value), 'it is empty, or holds white space');

/** The boolean that a client means by `true`, `"True"`, `1` and the like; anything else is handed back. */
export function readBoolean(value: unknown): unknown {
  const lowerCase = typeof value === 'string' || typeof value === 'number' ? String(value).toLowerCase() : '';
  if (['true', '1', 'yes', 'on'].includes(lowerCase)) return true;
  if (['false', '0', 'no', 'off'].includes(lowerCase)) return false;
  return value;
}

export const flag = z.preprocess(readBoolean, z.boolean());

export function integer(min: number, max: number = MAX_INTEGER): z.ZodType<number> {
  const read = (value: unknown): unknown =>
    typeof value === 'string' && /^-?\d+$/.test(value) ? Number(value) : value;
  return z.preprocess(read, z.int().min(min).max(max));
}

/** A list; a lone item stands for a list of one, and null for an empty one. */
export function list<T>(item: z.ZodType<T>, maxItems: number = MAX_LIST_LENGTH): z.ZodType<T[]> {
  const read = (value: unknown): unknown => (Array.isArray(value) ? value : value === null ? [] : [value]);
  // The length comes first, so that a huge list is refused without a look at its items.
  return z.preprocess(read, z.array(z.unknown()).max(maxItems).pipe(z.array(item))).meta({ maxItems });
}

export function distinctList<T>(item: z.ZodType<T>, maxItems?: number): z.ZodType<T[]> {
  const distinct = (items: T[]): boolean => new Set(items.map((each) => JSON.stringify(each))).size === items.length;
  return list(item, maxItems).refine(distinct, 'it holds the same item twice');
}

/** A list that may also come as `a,b`, since Terraform's `value_specs` can send only strings. */
export function commaList<T>(item: z.ZodType<T>, maxItems: number): z.ZodType<T[]> {
  const split = (value: string): string[] => value.split(',').flatMap((each) => each.trim() || []);
  return z.preprocess((value) => (typeof value === 'string' ? split(value) : value), distinctList(item, maxItems));
}

/** For the same reason, an empty string stands for null. */
export function orNull<T>(schema: z.ZodType<T>): z.ZodType<T | null> {
  return z.preprocess((value) => (value === '' ? null : value), schema.nullable());
}

export const address = z
  .string()
  .refine(isAddress, { error: 'it is not an IP address', abort: true })
  .overwrite((value) => (isAddress(value) ? canonicalAddress(value) : value));

/** Kept as it was sent. */
export const cidrAsSent = z.string().refine(isCidr, { error: 'it is not a CIDR, such as 10.2.0.0/24', abort: true });

export const cidr = cidrAsSent.overwrite((value) => (isCidr(value) ? canonicalCidr(value) : value));
