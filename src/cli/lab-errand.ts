import { z } from 'zod';

/** What the outer half of a lab asks of the inner. */
export const errand = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('lab'), command: z.array(z.string()) }),
  z.object({ kind: z.literal('demo'), keep: z.boolean() }),
]);

export type Errand = z.output<typeof errand>;
