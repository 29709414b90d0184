/** The path that restarts a gateway's IKE daemon. It is for admins. */
import { z } from 'zod';
import { requireAdmin } from '../../model/caller.js';
import { daemonRestart } from '../../model/daemon-restart.js';
import type { ServerContext } from '../core/context.js';
import { restartIkeDaemon } from '../gateways/daemon-restart.js';
import type { Route } from './route.js';

export function daemonRestartRoute(context: ServerContext): Route {
  return {
    path: '/agents/:id/vpn-routers/:innerId/restart-daemon',
    resource: 'router',
    PUT: {
      action: 'restart_vpn_daemon',
      summary: "Restart a router's IKE daemon on an agent's host",
      answer: z.object({ daemon_restart: daemonRestart }),
      async run({ caller, id, innerId }) {
        requireAdmin(caller, 'restart IKE daemons');
        return { daemon_restart: await restartIkeDaemon(context, id, innerId) };
      },
    },
  };
}
