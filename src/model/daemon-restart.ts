import { z } from 'zod';

/** The outcome of a request to restart a gateway's IKE daemon. The tunnels may not be up again yet. */
export const daemonRestart = z
  .object({
    restarted: z.boolean().describe('False if the router has no IKE daemon on this host, as on an HA standby.'),
    connections: z
      .array(z.object({ id: z.string(), pairs_up: z.int() }))
      .describe('The connections that had SAs before the restart, with the number of subnet pairs that were up.'),
  })
  .meta({ title: 'daemon_restart' });
export type DaemonRestart = z.output<typeof daemonRestart>;
