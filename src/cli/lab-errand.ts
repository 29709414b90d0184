import { z } from 'zod';
import { PROVIDERS } from '../model/network.js';

const provider = z.enum(PROVIDERS);
const portForward = z.object({ socketPath: z.string(), port: z.int() });

/** What the outer half of a lab asks of the inner. */
export const errand = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('lab'), provider, cluster: z.boolean(), command: z.array(z.string()) }),
  z.object({ kind: z.literal('demo'), provider, keep: portForward.nullable() }),
]);

export type Errand = z.output<typeof errand>;
