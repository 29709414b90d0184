import type { z } from 'zod';

/** A remote procedure: its name on the bus, and the schemas of its arguments and its result. */
export interface Method<Args, Result> {
  readonly name: string;
  readonly args: z.ZodType<Args>;
  readonly result: z.ZodType<Result>;
}

export function method<Args, Result>(
  name: string,
  args: z.ZodType<Args>,
  result: z.ZodType<Result>,
): Method<Args, Result> {
  return { name, args, result };
}

/** Says where a value is wrong and never what it is: zod's own texts may quote it, and it may be a key. */
export function parse<T>(what: string, schema: z.ZodType<T>, value: unknown): T {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const faults = parsed.error.issues.slice(0, 3).map(({ code, path }) => {
    const place = (code === 'invalid_key' ? path.slice(0, -1) : path).map(String).join('.');
    return place ? `${code} at ${place}` : code;
  });
  throw new Error(`Could not read the ${what}: ${faults.join(', ')}.`);
}
