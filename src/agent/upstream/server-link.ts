/** Where an agent's specs come from, and where its reports go. `stock/server.ts` is the link to a stock server. */
import pLimit from 'p-limit';
import { type Bus, call } from '../../bus/bus.js';
import { type GatewaySpec, SPEC_VERSION } from '../../contract/gateway-spec.js';
import { ANSWER_TIMEOUT_MS, fetchRouter, listRouters, reportStatus, SERVER_TOPIC } from '../../contract/methods.js';
import type { StatusReport } from '../../contract/report.js';
import { readAnySpec } from '../../contract/spec-v1.js';
import type { ProviderName } from '../../model/network.js';
import { TimeoutError } from '../../runtime/wait.js';
import { withKnownReasons } from './report-v1.js';

export type HintKind = 'changed' | 'removed';

export interface ServerLink {
  /** The routers that the host should have. `starting` is set until a registration has been followed by an answer. */
  list(starting: boolean): Promise<readonly string[]>;
  /** Returns null only on evidence that the gateway is gone, or is on another host. Rejects while that is not known. */
  fetch(routerId: string): Promise<GatewaySpec | null>;
  report(report: StatusReport): Promise<void>;
  /** Is told of each hint, before the fetch that the hint causes. */
  onHint?(routerId: string, kind: HintKind): void;
}

/**
 * For fetches and for reports each. When a whole region starts, calls then queue in the agents, where they cannot time
 * out.
 */
const CALLS_AT_ONCE = 4;
/** A slower answer means that the servers are overloaded. They then get one call at a time. */
const SLOW_ANSWER_MS = 500;

export function culvertServer(bus: Bus, host: string, provider: ProviderName): ServerLink {
  const [fetches, reports] = [callQueue(), callQueue()];
  return {
    list: (starting) => call(bus, SERVER_TOPIC, listRouters, { host, provider, starting }, ANSWER_TIMEOUT_MS),
    async fetch(router_id) {
      const args = { host, provider, router_id, spec_version: SPEC_VERSION };
      const answer = await fetches(() => call(bus, SERVER_TOPIC, fetchRouter, args, ANSWER_TIMEOUT_MS));
      return answer && readAnySpec(answer);
    },
    report: async (report) =>
      void (await reports(() => call(bus, SERVER_TOPIC, reportStatus, withKnownReasons(report), ANSWER_TIMEOUT_MS))),
  };
}

/** If a call times out, those that are queued behind it fail at once, instead of timing out one after another. */
function callQueue(): <T>(send: () => Promise<T>) => Promise<T> {
  const limit = pLimit(CALLS_AT_ONCE);
  let lastTimeout: TimeoutError | undefined;
  return (send) => {
    const earlier = lastTimeout;
    return limit(async () => {
      if (lastTimeout !== earlier) throw lastTimeout;
      const sentAt = performance.now();
      try {
        return await send();
      } catch (error) {
        if (error instanceof TimeoutError) lastTimeout = error;
        throw error;
      } finally {
        limit.concurrency = performance.now() - sentAt < SLOW_ANSWER_MS ? CALLS_AT_ONCE : 1;
      }
    });
  };
}
