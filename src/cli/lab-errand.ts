import { z } from 'zod';
import { PROVIDERS } from '../model/network.js';

const provider = z.enum(PROVIDERS);

/** What the outer half of a lab asks of the inner. */
export const errand = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('lab'), provider, cluster: z.boolean(), command: z.array(z.string()) }),
  z.object({ kind: z.literal('demo'), provider, keep: z.boolean() }),
]);

export type Errand = z.output<typeof errand>;
