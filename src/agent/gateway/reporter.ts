/**
 * Reports one gateway's state to the server, and retries until the server has answered.
 *
 * A report has only what differs from the last state that the server acknowledged. It is complete whenever the server's
 * copy is in doubt: after a lost answer, a new epoch or a change of HA state, and when a comparison finds a difference.
 * Each report has a higher sequence number than any that the server has taken, also from an earlier agent, so one that
 * arrives late cannot undo a newer one.
 */
import { isDeepStrictEqual } from 'node:util';
import { statusDigest } from '../../contract/comparison.js';
import { type GatewaySpec, headersOf } from '../../contract/gateway-spec.js';
import type { ServiceReport, StatusReport, TunnelReport } from '../../contract/report.js';
import { isServed, type TunnelState } from '../../model/status.js';
import { groupBy } from '../../runtime/group-by.js';
import type { Log } from '../../runtime/log.js';
import { Loop } from '../../runtime/loop.js';
import type { ServerLink } from '../upstream/server-link.js';

/** Nothing tells an agent that the server's database is back, so a failed call is retried this often. */
export const RETRY_SERVER_MS = 1000;

/** How long the first report may be held back, if it only says that all tunnels are negotiating. */
const FIRST_REPORT_DELAY_MS = 5000;

export interface GatewayState {
  /** The spec that produced this state. Each connection is reported with its generation in this spec. */
  readonly spec: GatewaySpec;
  readonly status: StatusReport['router_status'];
  readonly haState?: StatusReport['ha_state'];
  readonly twin?: StatusReport['twin'];
  readonly connections: ReadonlyMap<string, TunnelState>;
}

export class Reporter {
  readonly #server: ServerLink;
  readonly #host: string;
  readonly #loop: Loop;
  #latest: GatewayState | undefined;
  #acknowledged: GatewayState | undefined;
  /** The digest of the status that the server had before there was anything to report. */
  #stored: string | null = null;
  #sendAll = false;
  /** Set from a change until the server has it. Any other report only repeats, and can wait. */
  #hasNews = false;
  #sequence = 0;

  constructor(server: ServerLink, host: string, log: Log) {
    this.#server = server;
    this.#host = host;
    this.#loop = new Loop({ task: 'report status', log, retryMs: RETRY_SERVER_MS, run: () => this.#send() });
  }

  /** Undefined while there is nothing to report. */
  get digest(): string | undefined {
    return this.#latest && digestOfState(this.#latest);
  }

  /** Whether the server has answered for the latest state. */
  get acknowledged(): boolean {
    const [known, latest] = [this.#acknowledged, this.#latest];
    return latest !== undefined && (known === latest || changes(known, latest) === undefined);
  }

  report(state: GatewayState): void {
    // A restarted agent usually finds what the one before it has reported.
    if (!this.#latest && this.#stored !== null && this.#stored === digestOfState(state)) {
      this.#latest = this.#acknowledged = state;
      return;
    }
    const changed = changes(this.#latest, state) !== undefined;
    this.#latest = state;
    if (!changed) return;
    this.#hasNews = true;
    // The server already shows a newly placed gateway's tunnels as negotiating, and the next report usually follows
    // soon.
    const starting = [...state.connections.values()].every(
      (each) => each.status === 'DOWN' && each.reason === 'negotiating',
    );
    const firstOfEpoch = this.#sequence === 0 && state.spec.report_sequence === 0;
    if (starting && firstOfEpoch && state.connections.size > 0 && !state.haState && !state.twin)
      this.#loop.wakeWithin(FIRST_REPORT_DELAY_MS);
    else this.#loop.wake();
  }

  /** Takes the digest of what the server has stored, and the last sequence number that it took. */
  compare(stored: string | null, sequence: number): void {
    this.#sequence = Math.max(this.#sequence, sequence);
    if (!this.#latest) this.#stored = stored;
    else if (stored !== this.digest) this.repeat();
  }

  /** Sends everything, changed or not. */
  repeat(): void {
    this.#stored = null;
    this.#sendAll = true;
    this.#loop.wake();
  }

  stop(): Promise<void> {
    return this.#loop.stop();
  }

  async #send(): Promise<void> {
    if (this.#sendAll) this.#acknowledged = undefined;
    this.#sendAll = false;
    const state = this.#latest;
    const status = state && changes(this.#acknowledged, state);
    if (!state || !status) return;
    const { spec } = state;
    this.#sequence = Math.max(this.#sequence, spec.report_sequence) + 1;
    // If the answer is lost, the server may or may not have this report, so the next one must be complete.
    this.#acknowledged = undefined;
    const report = {
      status,
      ha_state: state.haState,
      ...(state.twin && { twin: state.twin }),
      host: this.#host,
      router_id: spec.router_id,
      router_status: state.status,
      epoch: spec.epoch,
      sequence: this.#sequence,
    };
    await this.#server.report(report, { project: spec.names?.router?.project_id, isUrgent: () => this.#hasNews });
    this.#acknowledged = state;
    this.#hasNews = !this.acknowledged;
  }
}

function digestOfState(state: GatewayState): string {
  return statusDigest({
    epoch: state.spec.epoch,
    router_status: state.status,
    twin: state.twin,
    standby: state.haState === 'backup',
    connections: serviceReports(state).flatMap((service) => Object.entries(service.ipsec_site_connections)),
  });
}

/** Returns undefined if nothing has changed. */
function changes(earlier: GatewayState | undefined, now: GatewayState): ServiceReport[] | undefined {
  const before = earlier?.spec.epoch === now.spec.epoch && earlier.haState === now.haState ? earlier : undefined;
  const known = new Map(before && serviceReports(before).map((report) => [report.id, report]));
  const changed = serviceReports(now).flatMap((report) => {
    const old = known.get(report.id);
    const connections = Object.entries(report.ipsec_site_connections).filter(
      ([id, state]) => !isDeepStrictEqual(state, old?.ipsec_site_connections[id]),
    );
    if (connections.length === 0 && old?.status === report.status) return [];
    return { ...report, ipsec_site_connections: Object.fromEntries(connections) };
  });
  const sameGateway = before?.status === now.status && isDeepStrictEqual(before.twin, now.twin);
  return changed.length > 0 || !sameGateway ? changed : undefined;
}

function serviceReports({ spec, connections }: GatewayState): ServiceReport[] {
  return [...groupBy(headersOf(spec), ({ service_id }) => service_id)].map(([id, tunnels]) => {
    const states = tunnels.flatMap(({ id, generation }): [string, TunnelReport][] => {
      const state = connections.get(id);
      return state ? [[id, generation === null ? state : { ...state, generation }]] : [];
    });
    const served = states.some(([, state]) => state.status === 'ACTIVE' || isServed(state.reason));
    return { id, status: served ? 'ACTIVE' : 'DOWN', ipsec_site_connections: Object.fromEntries(states) };
  });
}
