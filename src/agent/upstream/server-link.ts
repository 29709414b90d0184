/** Where an agent's specs come from, and where its reports go. `stock/server.ts` is the link to a stock server. */
import { type Bus, call } from '../../bus/bus.js';
import { type Compared, compareRouters } from '../../contract/comparison.js';
import { type GatewaySpec, SPEC_VERSION } from '../../contract/gateway-spec.js';
import type { Method } from '../../contract/method.js';
import {
  ANSWER_TIMEOUT_MS,
  BATCH_TOPIC,
  fetchRouter,
  listRouters,
  MAX_REPORTS,
  type RouterList,
  reportStatus,
  reportStatuses,
  SERVER_TOPIC,
} from '../../contract/methods.js';
import type { StatusReport } from '../../contract/report.js';
import { readAnySpec } from '../../contract/spec-v1.js';
import type { ProviderName } from '../../model/network.js';
import { TimeoutError } from '../../runtime/wait.js';
import { type Batch, CallQueue, type Turn } from './call-queue.js';
import { withKnownReasons } from './report-v1.js';

export type HintKind = 'changed' | 'removed';

export interface ServerLink {
  /**
   * The routers that the host should have, with their ETags if the server can compare. `starting` is set until a
   * registration has been followed by an answer.
   */
  list(starting: boolean): Promise<RouterList>;
  /** Takes and gives what `compareRouters` does. */
  compare?(digests: Record<string, string | null>): Promise<Record<string, Compared>>;
  /** Returns null only on evidence that the gateway is gone, or is on another host. Rejects while that is not known. */
  fetch(routerId: string, turn?: Turn): Promise<GatewaySpec | null>;
  report(report: StatusReport, turn?: Turn): Promise<void>;
  /** Is told of each hint, before the fetch that the hint causes. */
  onHint?(routerId: string, kind: HintKind): void;
}

/** When a whole region starts, batches wait in the broker. So each one that times out doubles the next one's time. */
const BATCH_TIMEOUT_MS = { least: 10_000, most: 40_000 };
/** Fewer reports than this go one by one, as single calls never wait behind batches. */
const MIN_REPORTS = 5;
/** Bounds the size of a batch of reports. */
const MAX_STATES = 500;

export function culvertServer(bus: Bus, host: string, provider: ProviderName): ServerLink {
  let takesBatches = false;
  let batchMs = BATCH_TIMEOUT_MS.least;
  // A call expires in the broker at half its timeout, which leaves the server a tenth for the work.
  const batchFields = () => ({ host, wait_ms: 0.4 * batchMs });
  const callBatch = async <Args, Result>(method: Method<Args, Result | null>, args: Args): Promise<Result> => {
    const sentAt = performance.now();
    try {
      const answer = await call(bus, BATCH_TOPIC, method, args, batchMs);
      if (answer === null) throw new TimeoutError('The servers are too busy.');
      if (performance.now() - sentAt < BATCH_TIMEOUT_MS.least / 4) batchMs = BATCH_TIMEOUT_MS.least;
      return answer;
    } catch (error) {
      if (error instanceof TimeoutError) batchMs = Math.min(2 * batchMs, BATCH_TIMEOUT_MS.most);
      throw error;
    }
  };
  const fetches = new CallQueue(([router_id]: Batch<string>) => {
    const args = { host, provider, router_id, spec_version: SPEC_VERSION };
    return call(bus, SERVER_TOPIC, fetchRouter, args, ANSWER_TIMEOUT_MS);
  });
  const reports = new CallQueue(
    async (batch: Batch<StatusReport>) => {
      if (batch.length > 1) return callBatch(reportStatuses, { ...batchFields(), reports: [...batch] });
      await call(bus, SERVER_TOPIC, reportStatus, batch[0], ANSWER_TIMEOUT_MS);
      return [batch[0].router_id];
    },
    (waiting) => (takesBatches ? batchSizeOf(waiting) : 1),
  );
  return {
    async list(starting) {
      const args = { host, provider, starting, etags: true };
      const listed = await call(bus, SERVER_TOPIC, listRouters, args, ANSWER_TIMEOUT_MS);
      takesBatches = !Array.isArray(listed);
      return listed;
    },
    compare: (digests) =>
      callBatch(compareRouters, { ...batchFields(), provider, spec_version: SPEC_VERSION, digests }),
    async fetch(routerId, turn) {
      const answer = await fetches.run(routerId, turn);
      return answer && readAnySpec(answer);
    },
    async report(report, turn) {
      const taken = await reports.run(withKnownReasons(report), turn);
      if (!taken.includes(report.router_id)) throw new Error('The server could not store the report.');
    },
  };
}

/** How many of the reports go in the next call. */
function batchSizeOf(waiting: readonly StatusReport[]): number {
  let states = 0;
  const fitting = waiting.slice(0, MAX_REPORTS).filter(({ status }) => {
    for (const service of status) states += Object.keys(service.ipsec_site_connections).length;
    return states <= MAX_STATES;
  });
  return fitting.length >= MIN_REPORTS ? fitting.length : 1;
}
