import type { z } from 'zod';
import { OvsdbFormatError } from './errors.js';

/** Checks something that the server sent. */
export function validate<T>(schema: z.ZodType<T>, wire: unknown): T {
  const parsed = schema.safeParse(wire);
  if (parsed.success) return parsed.data;
  const [issue] = parsed.error.issues;
  throw new OvsdbFormatError(`${issue?.message} at /${issue?.path.join('/')}`.slice(0, 200));
}
