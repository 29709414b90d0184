/** The server's answers to its agents. */
import { handle } from '../contract/bus.js';
import type { DesiredRouter } from '../contract/desired.js';
import { fetchRouter, heartbeat, listRouters, reportStatus, SERVER_TOPIC } from '../contract/methods.js';
import type { Cloud } from './cloud.js';
import { getRow } from './collection.js';
import { loadRouterPorts } from './network/router-ports.js';
import { forOwnAgents } from './own-agents.js';
import { recordAgent } from './scheduling/enrolment.js';
import { loadPlacements, slotsOn } from './scheduling/placements.js';
import { placeUnhosted } from './scheduling/scheduler.js';
import { ROUTERS } from './sources.js';
import { desiredServices } from './vpn/desired-services.js';
import { takeReport } from './vpn/reports.js';

/** Returns the function that stops answering. */
export function serveAgents(cloud: Cloud): () => void {
  // An agent of the other provider would remove every router on its host, or build them wrongly.
  const checkProvider = (provider: string): void => {
    if (provider === cloud.provider.name) return;
    throw new Error(`This cloud has the provider ${cloud.provider.name}; start the agent with the same.`);
  };
  const handlers = new Map([
    handle(heartbeat, async ({ host, configurations }) => {
      checkProvider(configurations.provider);
      await placeUnhosted(cloud, host, (await recordAgent(cloud, host, configurations)) ? 'arrival' : 'routine');
      return null;
    }),
    handle(listRouters, async ({ host, provider, starting }) => {
      checkProvider(provider);
      await placeUnhosted(cloud, host, starting ? 'arrival' : 'routine');
      return (await cloud.store.read((db) => slotsOn(db, host))).map((slot) => slot.router_id);
    }),
    handle(fetchRouter, ({ host, provider, router_id }) => {
      checkProvider(provider);
      return desiredRouter(cloud, host, router_id);
    }),
    handle(reportStatus, async (report) => {
      await takeReport(cloud, report);
      return null;
    }),
  ]);
  return cloud.bus.serve(SERVER_TOPIC, forOwnAgents(cloud, cloud.core?.answerAgents(cloud, handlers) ?? handlers));
}

function desiredRouter(cloud: Cloud, host: string, id: string): Promise<DesiredRouter | null> {
  return cloud.store.read(async (db) => {
    const placement = (await loadPlacements(db, id)).find((each) => each.host === host);
    if (!placement) return null;
    const { slot, revision, epoch, report_sequence, moved_at } = placement;
    const ports = await loadRouterPorts(db, id);
    const services = await desiredServices(db, cloud.sealer, id);
    const routing = await cloud.provider.routing(cloud, db, {
      row: await getRow(db, ROUTERS, id),
      ports,
      services,
      slot,
    });
    return routing && { id, revision, epoch, placed_at: moved_at, report_sequence, routing, vpnservices: services };
  });
}
