/**
 * How servers and agents of different clouds tell each other apart on one bus. A cloud is one database, and has a
 * random id. An agent adds `cloud` to the arguments of each call. A server checks that argument before it does anything
 * else, and wraps its answer together with its own cloud's id. Older servers ignore the argument and answer plainly;
 * older agents send none and get a plain answer.
 */
import { z } from 'zod';
import { uuid } from '../model/fields.js';
import { method } from './method.js';

/** With neither field, any cloud will do. */
export const cloudClaim = z.object({
  /** The agent's cloud. */
  id: uuid.optional(),
  /** From an agent that does not know the id: its cloud is the one that has any of these routers. */
  router_ids: z.array(uuid).optional(),
});
export type CloudClaim = z.output<typeof cloudClaim>;

export const claimingArgs = z.object({ cloud: cloudClaim.optional() });

/** If `accepted` is false, the server has not run the method. */
export const cloudAnswer = z.object({ server_cloud_id: uuid, accepted: z.boolean(), result: z.unknown() });
export type CloudAnswer = z.output<typeof cloudAnswer>;

/** Does nothing, so the answer says only which cloud the server belongs to. */
export const checkCloud = method('check_cloud', z.object({}), z.null());
