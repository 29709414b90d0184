/** The server's answers to its agents. */
import { handle } from '../contract/bus.js';
import type { DesiredRouter } from '../contract/desired.js';
import { fetchRouter, heartbeat, listRouters, reportStatus, SERVER_TOPIC } from '../contract/methods.js';
import { applyChange, type Cloud } from './cloud.js';
import { getRow } from './collection.js';
import { desiredRouting } from './network/desired-routing.js';
import { loadRouterPorts } from './network/router-ports.js';
import { recordHeartbeat } from './scheduling/agents.js';
import { placeUnhosted, routersOn } from './scheduling/placement.js';
import { ROUTERS } from './sources.js';
import { desiredServices } from './vpn/desired-services.js';
import { takeReport } from './vpn/status.js';

/** Returns the function that stops answering. */
export function serveAgents(cloud: Cloud): () => void {
  return cloud.bus.serve(
    SERVER_TOPIC,
    new Map([
      handle(heartbeat, ({ host, configurations }) =>
        applyChange(cloud, async (change) => {
          await recordHeartbeat(change, host, configurations);
          await placeUnhosted(change);
          return null;
        }),
      ),
      handle(listRouters, ({ host }) => cloud.store.read((db) => routersOn(db, host))),
      handle(fetchRouter, ({ host, router_id }) => desiredRouter(cloud, host, router_id)),
      handle(reportStatus, async (report) => {
        await takeReport(cloud, report);
        return null;
      }),
    ]),
  );
}

function desiredRouter({ store, sealer }: Cloud, host: string, id: string): Promise<DesiredRouter | null> {
  return store.read(async (db) => {
    const placement = await db.selectFrom('placements').selectAll().where('router_id', '=', id).executeTakeFirst();
    if (placement?.host !== host) return null;
    const ports = await loadRouterPorts(db, id);
    return {
      id,
      epoch: placement.epoch,
      report_sequence: placement.report_sequence,
      routing: await desiredRouting(db, await getRow(db, ROUTERS, id), ports),
      vpnservices: await desiredServices(db, sealer, ports),
    };
  });
}
