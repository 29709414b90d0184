/** The server's answers to its agents. */
import { handle } from '../../bus/bus.js';
import { type GatewaySpec, SPEC_VERSION, writeSpec } from '../../contract/gateway-spec.js';
import { fetchRouter, heartbeat, listRouters, reportStatus, SERVER_TOPIC } from '../../contract/methods.js';
import { toV1 } from '../../contract/spec-v1.js';
import type { ServerContext } from '../core/context.js';
import { recordAgent } from '../gateways/registration.js';
import { placeUnhosted } from '../gateways/scheduler.js';
import { loadTunnels } from '../gateways/spec.js';
import { loadPlacements, slotsOn } from '../queries/placements.js';
import { loadRouterPorts } from '../queries/router-ports.js';
import { getRow } from '../resources/collection.js';
import { ROUTERS } from '../resources/sources.js';
import { takeReport } from '../gateways/reports.js';
import { forOwnAgents } from './cloud-check.js';

/** Returns the function that stops answering. */
export function serveAgents(context: ServerContext): () => void {
  // An agent of the other provider would remove every router on its host, or build them wrongly.
  const checkProvider = (provider: string): void => {
    if (provider === context.provider.name) return;
    throw new Error(`This cloud has the provider ${context.provider.name}; start the agent with the same.`);
  };
  const handlers = new Map([
    handle(heartbeat, async ({ host, configurations }) => {
      checkProvider(configurations.provider);
      await placeUnhosted(context, host, (await recordAgent(context, host, configurations)) ? 'arrival' : 'routine');
      return null;
    }),
    handle(listRouters, async ({ host, provider, starting }) => {
      checkProvider(provider);
      await placeUnhosted(context, host, starting ? 'arrival' : 'routine');
      return (await context.store.read((db) => slotsOn(db, host))).map((slot) => slot.router_id);
    }),
    handle(fetchRouter, async ({ host, provider, router_id, spec_version = 1 }) => {
      checkProvider(provider);
      const spec = await gatewaySpec(context, host, router_id);
      return spec && (spec_version >= SPEC_VERSION ? writeSpec(spec) : toV1(spec));
    }),
    handle(reportStatus, async (report) => {
      await takeReport(context, report);
      return null;
    }),
  ]);
  return context.bus.serve(
    SERVER_TOPIC,
    forOwnAgents(context, context.core?.answerAgents(context, handlers) ?? handlers),
  );
}

function gatewaySpec(context: ServerContext, host: string, id: string): Promise<GatewaySpec | null> {
  return context.store.read(async (db) => {
    const placement = (await loadPlacements(db, id)).find((each) => each.host === host);
    if (!placement) return null;
    const { slot, revision, epoch, report_sequence, moved_at } = placement;
    const ports = await loadRouterPorts(db, id);
    const vpn = await loadTunnels(db, context.sealer, id);
    const routing = await context.provider.routing(context, db, {
      row: await getRow(db, ROUTERS, id),
      ports,
      tunnels: vpn.tunnels,
      slot,
    });
    return (
      routing && {
        spec_version: SPEC_VERSION,
        cloud_id: context.cloudId,
        router_id: id,
        index: 0,
        revision,
        epoch,
        placed_at: moved_at,
        report_sequence,
        routing,
        ...vpn,
        unsupported: [],
      }
    );
  });
}
