import { isDeepStrictEqual } from 'node:util';
import type { GatewaySpec } from '../../contract/gateway-spec.js';
import { headersOf } from '../../contract/gateway-spec.js';
import type { ServiceReport, StatusReport, TunnelReport } from '../../contract/report.js';
import { isServed, type TunnelState } from '../../model/status.js';
import { groupBy } from '../../runtime/group-by.js';
import type { Log } from '../../runtime/log.js';
import { Loop } from '../../runtime/loop.js';
import type { ServerLink } from '../upstream/server-link.js';

/** Nothing tells an agent that the server's database is back, so it asks this often. */
export const RETRY_SERVER_MS = 1000;

const START_PATIENCE_MS = 5000;

export interface RouterState {
  readonly router: GatewaySpec;
  readonly status: StatusReport['router_status'];
  readonly haState?: StatusReport['ha_state'];
  readonly connections: ReadonlyMap<string, TunnelState>;
}

/** Tells the server what has changed about one router, again and again until the server has answered. */
export class Reporter {
  readonly #server: ServerLink;
  readonly #host: string;
  readonly #loop: Loop;
  #latest: RouterState | undefined;
  #acknowledged: RouterState | undefined;
  #whole = false;
  #sequence = 0;

  constructor(server: ServerLink, host: string, log: Log) {
    this.#server = server;
    this.#host = host;
    this.#loop = new Loop({ task: 'report status', log, retryMs: RETRY_SERVER_MS, run: () => this.#send() });
  }

  report(state: RouterState): void {
    const changed = changes(this.#latest, state) !== undefined;
    this.#latest = state;
    if (!changed) return;
    // The server assumes as much of a router that it has just placed, and the next report is seldom far behind.
    const starting = [...state.connections.values()].every(
      (each) => each.status === 'DOWN' && each.reason === 'negotiating',
    );
    const firstOfEpoch = this.#sequence === 0 && state.router.report_sequence === 0;
    if (starting && firstOfEpoch && state.connections.size > 0 && !state.haState)
      this.#loop.wakeWithin(START_PATIENCE_MS);
    else this.#loop.wake();
  }

  /** Sends everything, changed or not. */
  repeat(): void {
    this.#whole = true;
    this.#loop.wake();
  }

  stop(): Promise<void> {
    return this.#loop.stop();
  }

  async #send(): Promise<void> {
    if (this.#whole) this.#acknowledged = undefined;
    this.#whole = false;
    const state = this.#latest;
    const status = state && changes(this.#acknowledged, state);
    if (!state || !status) return;
    const { router } = state;
    this.#sequence = Math.max(this.#sequence, router.report_sequence) + 1;
    // If the answer is lost, the server may or may not have this report, so the next must be whole.
    this.#acknowledged = undefined;
    const report = {
      status,
      ha_state: state.haState,
      host: this.#host,
      router_id: router.router_id,
      router_status: state.status,
      epoch: router.epoch,
      sequence: this.#sequence,
    };
    await this.#server.report(report);
    this.#acknowledged = state;
  }
}

/** Undefined if there is nothing to say. */
function changes(earlier: RouterState | undefined, now: RouterState): ServiceReport[] | undefined {
  const before = earlier?.router.epoch === now.router.epoch && earlier.haState === now.haState ? earlier : undefined;
  const known = new Map(before && serviceReports(before).map((report) => [report.id, report]));
  const changed = serviceReports(now).flatMap((report) => {
    const old = known.get(report.id);
    const connections = Object.entries(report.ipsec_site_connections).filter(
      ([id, state]) => !isDeepStrictEqual(state, old?.ipsec_site_connections[id]),
    );
    if (connections.length === 0 && old?.status === report.status) return [];
    return { ...report, ipsec_site_connections: Object.fromEntries(connections) };
  });
  return changed.length > 0 || before?.status !== now.status ? changed : undefined;
}

function serviceReports({ router, connections }: RouterState): ServiceReport[] {
  return [...groupBy(headersOf(router), ({ service_id }) => service_id)].map(([id, tunnels]) => {
    const states = tunnels.flatMap(({ id, generation }): [string, TunnelReport][] => {
      const state = connections.get(id);
      return state ? [[id, generation === null ? state : { ...state, generation }]] : [];
    });
    const served = states.some(([, state]) => state.status === 'ACTIVE' || isServed(state.reason));
    return { id, status: served ? 'ACTIVE' : 'DOWN', ipsec_site_connections: Object.fromEntries(states) };
  });
}
