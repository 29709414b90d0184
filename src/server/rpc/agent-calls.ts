/** The server's answers to its agents. */
import { handle } from '../../bus/bus.js';
import { compareRouters } from '../../contract/comparison.js';
import {
  BATCH_TOPIC,
  fetchRouter,
  heartbeat,
  listRouters,
  reportStatus,
  reportStatuses,
  SERVER_TOPIC,
} from '../../contract/methods.js';
import { statusReport } from '../../contract/report.js';
import { writeAnySpec } from '../../contract/spec-v1.js';
import type { ServerContext } from '../core/context.js';
import { compareGateways, etagsOn } from '../gateways/comparison.js';
import { recordAgent } from '../gateways/registration.js';
import { applyReport, applyReports } from '../gateways/reports.js';
import { placeUnscheduled } from '../gateways/scheduler.js';
import { loadGatewaySpec } from '../gateways/spec.js';
import { releaseVlanRouters } from '../network/vlan-hosts.js';
import { slotsOn } from '../queries/placements.js';
import { BatchQueue } from './batch-queue.js';
import { withCloudCheck } from './cloud-check.js';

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
      const isNew = await recordAgent(context, host, configurations);
      await releaseVlanRouters(context, host, configurations);
      await placeUnscheduled(context, host, isNew ? 'arrival' : 'routine');
      return null;
    }),
    handle(listRouters, async ({ host, provider, starting, etags }) => {
      checkProvider(provider);
      await placeUnscheduled(context, host, starting ? 'arrival' : 'routine');
      if (etags) return etagsOn(context, host);
      return (await context.store.read((db) => slotsOn(db, host))).map((slot) => slot.router_id);
    }),
    handle(fetchRouter, async ({ host, provider, router_id, spec_version = 1 }) => {
      checkProvider(provider);
      const spec = await context.store.read((db) => loadGatewaySpec(context, db, router_id, host));
      return spec && writeAnySpec(spec, spec_version);
    }),
    handle(reportStatus, async (report) => {
      await applyReport(context, report);
      return null;
    }),
  ]);
  const batches = new BatchQueue();
  const batchHandlers = new Map([
    handle(compareRouters, async ({ host, provider, spec_version, digests, wait_ms }) => {
      checkProvider(provider);
      return batches.run(wait_ms, () => compareGateways(context, host, digests, spec_version));
    }),
    handle(reportStatuses, async ({ reports, wait_ms }) =>
      batches.run(wait_ms, async () => {
        const readable = reports.flatMap((each) => statusReport.safeParse(each).data ?? []);
        const failed = await applyReports(context, readable);
        return readable.map(({ router_id }) => router_id).filter((id) => !failed.includes(id));
      }),
    ),
  ]);
  const singleHandlers = withCloudCheck(context, context.core.agentHandlers(context, handlers));
  const stops = [
    context.bus.serve(BATCH_TOPIC, withCloudCheck(context, batchHandlers)),
    context.bus.serve(SERVER_TOPIC, batches.prioritize(singleHandlers)),
  ];
  return () => {
    for (const stop of stops) stop();
  };
}
