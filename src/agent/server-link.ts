/** Where an agent's routers come from, and where its reports go. */
import { type Bus, call } from '../contract/bus.js';
import type { DesiredRouter } from '../contract/desired.js';
import {
  ANSWER_TIMEOUT_MS,
  fetchRouter,
  listRouters,
  reportStatus,
  SERVER_TOPIC,
  type StatusReport,
} from '../contract/methods.js';
import type { ProviderName } from '../model/network.js';

export type News = 'changed' | 'removed';

export interface ServerLink {
  /** The routers that the host should have. `starting` is set until a registration has been followed by an answer. */
  list(starting: boolean): Promise<readonly string[]>;
  /** Null only on evidence that the router is gone, or is another host's. Rejects while that is not known. */
  fetch(routerId: string): Promise<DesiredRouter | null>;
  report(report: StatusReport): Promise<void>;
  /** Passes on a hint, before the fetch that it causes. */
  heard?(routerId: string, news: News): void;
}

export function culvertServer(bus: Bus, host: string, provider: ProviderName): ServerLink {
  return {
    list: (starting) => call(bus, SERVER_TOPIC, listRouters, { host, provider, starting }, ANSWER_TIMEOUT_MS),
    fetch: (router_id) => call(bus, SERVER_TOPIC, fetchRouter, { host, provider, router_id }, ANSWER_TIMEOUT_MS),
    report: async (report) => void (await call(bus, SERVER_TOPIC, reportStatus, report, ANSWER_TIMEOUT_MS)),
  };
}
