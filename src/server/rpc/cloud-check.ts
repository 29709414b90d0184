/**
 * Keeps a server from serving the agents of another cloud.
 *
 * A server with the wrong database or broker would tell an agent that it has no routers, and the agent would remove
 * them. So agents name their cloud in each call, and a call from another cloud is refused before it reaches a handler.
 * `contract/cloud-id.ts` has the protocol.
 */
import { z } from 'zod';
import { type Bus, type Handler, handle, overrideBus } from '../../bus/bus.js';
import { type CloudAnswer, type CloudClaim, checkCloud, claimingArgs } from '../../contract/cloud-id.js';
import { parse } from '../../contract/method.js';
import { inspectConnection, listRoutes, resetConnection, restartDaemon } from '../../contract/methods.js';
import type { ServerContext } from '../core/context.js';
import { hasAnyRouter } from '../store/facts.js';

const WARN_EVERY_MS = 60_000;
const withHost = z.object({ host: z.string().max(255) });

/** Wraps the handlers so that a call from another cloud's agent does not reach them. */
export function withCloudCheck(context: ServerContext, handlers: ReadonlyMap<string, Handler>): Map<string, Handler> {
  let warnAt = 0;
  const checked =
    (handler: Handler): Handler =>
    async (args) => {
      const { cloud: claim } = parse("agent's cloud", claimingArgs, args);
      if (!claim) return handler(args);
      const accepted = await isOurs(context, claim);
      if (!accepted && performance.now() >= warnAt) {
        warnAt = performance.now() + WARN_EVERY_MS;
        context.log.warn(
          { cloud: context.cloudId, agent_cloud: claim.id, host: withHost.safeParse(args).data?.host },
          'Refused an agent of another cloud. Check that this server has the right database and transport_url.',
        );
      }
      return {
        server_cloud_id: context.cloudId,
        accepted,
        result: accepted ? await handler(args) : null,
      } satisfies CloudAnswer;
    };
  return new Map([...handlers, handle(checkCloud, async () => null)].map(([name, each]) => [name, checked(each)]));
}

async function isOurs({ cloudId, store }: ServerContext, { id: claimed, router_ids }: CloudClaim): Promise<boolean> {
  if (claimed) return claimed === cloudId;
  return !router_ids?.length || store.read((db) => hasAnyRouter(db, router_ids));
}

/** Names the cloud in `checkedCalls`. Hints need no name, as they only make an agent ask its own servers. */
export function withCloudId(bus: Bus, cloud_id: string): Bus {
  const checkedCalls = [inspectConnection, listRoutes, resetConnection, restartDaemon].map(({ name }) => name);
  return overrideBus(bus, {
    call: (topic, name, args, timeoutMs) =>
      bus.call(topic, name, checkedCalls.includes(name) ? Object.assign({ cloud_id }, args) : args, timeoutMs),
  });
}
