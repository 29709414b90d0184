/** Where an agent's routers come from, and where its reports go. */
import pLimit from 'p-limit';
import { type Bus, call } from '../../bus/bus.js';
import type { GatewaySpec } from '../../contract/gateway-spec.js';
import { SPEC_VERSION } from '../../contract/gateway-spec.js';
import { ANSWER_TIMEOUT_MS, fetchRouter, listRouters, reportStatus, SERVER_TOPIC } from '../../contract/methods.js';
import type { StatusReport } from '../../contract/report.js';
import { readAnySpec } from '../../contract/spec-v1.js';
import type { ProviderName } from '../../model/network.js';
import { TimeoutError } from '../../runtime/wait.js';

export type HintKind = 'changed' | 'removed';

export interface ServerLink {
  /** The routers that the host should have. `starting` is set until a registration has been followed by an answer. */
  list(starting: boolean): Promise<readonly string[]>;
  /** Null only on evidence that the router is gone, or is another host's. Rejects while that is not known. */
  fetch(routerId: string): Promise<GatewaySpec | null>;
  report(report: StatusReport): Promise<void>;
  /** Passes on a hint, before the fetch that it causes. */
  onHint?(routerId: string, kind: HintKind): void;
}

/** Of each kind. When a whole region starts, calls then wait in the agents, where they cannot time out, and not in the broker. */
const CALLS_AT_ONCE = 4;
/** A slower answer means that the servers are behind, and get one call at a time. */
const PROMPT_MS = 500;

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
      void (await reports(() => call(bus, SERVER_TOPIC, reportStatus, report, ANSWER_TIMEOUT_MS))),
  };
}

/** If a call gets no answer, those that queue behind it fail too, rather than each wait its turn to learn the same. */
function callQueue(): <T>(send: () => Promise<T>) => Promise<T> {
  const limit = pLimit(CALLS_AT_ONCE);
  let silence: TimeoutError | undefined;
  return (send) => {
    const earlier = silence;
    return limit(async () => {
      if (silence !== earlier) throw silence;
      const sentAt = performance.now();
      try {
        return await send();
      } catch (error) {
        if (error instanceof TimeoutError) silence = error;
        throw error;
      } finally {
        limit.concurrency = performance.now() - sentAt < PROMPT_MS ? CALLS_AT_ONCE : 1;
      }
    });
  };
}
