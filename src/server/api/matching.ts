import { z } from 'zod';
import { readBoolean } from '../../model/fields.js';
import type { Attributes } from '../../model/input.js';

/** The filters of a query, for short lists that are not read from a table. */
export function matching(query: URLSearchParams): (item: Attributes) => boolean {
  return (item) =>
    Object.entries(item).every(([field, value]) => {
      const wanted = query.getAll(field).map((text) => (typeof value === 'boolean' ? readBoolean(text) : text));
      return wanted.length === 0 || wanted.includes(value);
    });
}

/** The parameters that `matching` reads, for items like `view`. */
export function filtersOf(view: z.ZodObject): Record<string, z.ZodType> {
  const single = Object.entries(view.shape).filter(
    ([, schema]) => !(schema instanceof z.ZodObject || schema instanceof z.ZodArray),
  );
  return Object.fromEntries(single.map(([field, schema]) => [field, z.array(schema)]));
}
