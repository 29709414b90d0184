/**
 * Takes the traffic off a BGP tunnel before a change ends it.
 *
 * The firewall would close a deleted or disabled tunnel at once, and its peer would send into it until the hold time is
 * over. So the gateway keeps such a tunnel as it was for a moment, while BGP moves both ends to other paths. The rest of
 * the new spec takes effect at once. A step's time counts from when the daemons have it, which on a busy host is later.
 * Only timers end the wait, so no daemon or disk can prolong it by more than `MAX_DELAY_MS` for each step.
 *
 * A change that renegotiates the tunnel is treated alike, but only if another session can take its traffic meanwhile.
 * One of two gateways that is draining withdraws all its tunnels, of any kind.
 */
import { isDeepStrictEqual } from 'node:util';
import type { GatewaySpec } from '../../contract/gateway-spec.js';
import { insideOf, isEnabled, peerAddressOf, pskOf, type TunnelSpec } from '../../contract/tunnel-spec.js';
import { intersect, type Range, rangeOf } from '../../model/addresses.js';
import { localView } from '../../model/nat.js';
import { cidrsDeniedTo, cidrsOfLink } from '../../model/route-based.js';
import { reachAtRouter } from '../firewall/reach.js';
import { trafficOfTwin } from '../firewall/twin.js';
import type { WithdrawalStep } from '../routing/sessions.js';
import type { RoutingStage } from '../routing/stage.js';

const STEP_MS = { draining: 1000, closed: 500 } as const;
const MAX_DELAY_MS = 2500;

type Sessions = Pick<RoutingStage, 'established' | 'linked'>;

interface Withdrawal {
  readonly step: WithdrawalStep;
  readonly timers: NodeJS.Timeout[];
}

export class Withdrawals {
  readonly #onChange: () => void;
  readonly #withdrawals = new Map<string, Withdrawal>();
  #wanted: GatewaySpec | undefined;
  #running: GatewaySpec | undefined;

  /** `onChange` is called when time has changed `running` or `steps`. */
  constructor(onChange: () => void) {
    this.#onChange = onChange;
  }

  /** The spec to run now. It is the wanted one, unless a tunnel is being withdrawn. */
  get running(): GatewaySpec | undefined {
    return this.#running;
  }

  /** By connection id. */
  get steps(): ReadonlyMap<string, WithdrawalStep> {
    return new Map([...this.#withdrawals].map(([id, { step }]) => [id, step]));
  }

  update(spec: GatewaySpec | undefined, sessions: Sessions): void {
    const running = this.#running?.tunnels ?? [];
    const draining = spec?.twin?.draining;
    const wanted = draining ? { ...spec, tunnels: [] } : spec;
    const begun = new Set(this.#withdrawals.keys());
    const ids = draining ? running.map(({ id }) => id) : wanted ? toWithdraw(running, wanted, sessions, begun) : [];
    for (const id of this.#withdrawals.keys()) if (!ids.includes(id)) this.#end(id);
    for (const id of ids) if (!this.#withdrawals.has(id)) this.#begin(id, 'draining');
    this.#wanted = wanted;
    this.#merge();
  }

  /** `steps` are those that a pass has just carried out. */
  noteApplied(steps: ReadonlyMap<string, WithdrawalStep>): void {
    for (const [id, { step, timers }] of this.#withdrawals)
      if (steps.get(id) === step && timers.length === 1) timers.push(this.#advanceIn(STEP_MS[step], id, step));
  }

  stop(): void {
    for (const id of this.#withdrawals.keys()) this.#end(id);
  }

  #begin(id: string, step: WithdrawalStep): void {
    this.#withdrawals.set(id, { step, timers: [this.#advanceIn(STEP_MS[step] + MAX_DELAY_MS, id, step)] });
  }

  #advanceIn(ms: number, id: string, step: WithdrawalStep): NodeJS.Timeout {
    return setTimeout(() => {
      this.#end(id);
      if (step === 'draining') this.#begin(id, 'closed');
      else this.#merge();
      this.#onChange();
    }, ms);
  }

  #end(id: string): void {
    for (const timer of this.#withdrawals.get(id)?.timers ?? []) clearTimeout(timer);
    this.#withdrawals.delete(id);
  }

  #merge(): void {
    const [wanted, running] = [this.#wanted, this.#running];
    this.#running = wanted;
    if (!wanted || !running || this.#withdrawals.size === 0) return;
    const tunnels = wanted.tunnels.filter(({ id }) => !this.#withdrawals.has(id));
    for (const [index, tunnel] of running.tunnels.entries())
      if (this.#withdrawals.has(tunnel.id)) tunnels.splice(index, 0, tunnel);
    const kept = tunnels.flatMap(({ id, traffic }) => (this.#withdrawals.has(id) ? localView(traffic).peer_cidrs : []));
    this.#running = {
      ...wanted,
      engine: wanted.tunnels.length > 0 ? wanted.engine : running.engine,
      protected_prefixes: [...new Set([...wanted.protected_prefixes, ...kept])],
      tunnels,
    };
  }
}

/** The ids of the running tunnels that stay as they are for now. `begun` are those that are being withdrawn already. */
function toWithdraw(
  running: readonly TunnelSpec[],
  { tunnels: wanted, twin }: GatewaySpec,
  { established, linked }: Sessions,
  begun: ReadonlySet<string>,
): string[] {
  const inUse = running.filter(({ id }) => established.has(id) || begun.has(id));
  if (inUse.length === 0) return [];
  const enabled = new Map(wanted.filter(isEnabled).map((tunnel) => [tunnel.id, tunnel]));
  const isAffected = (tunnel: TunnelSpec): boolean =>
    !isDeepStrictEqual(negotiated(tunnel), negotiated(enabled.get(tunnel.id)));
  const staying = inUse.filter((tunnel) => !begun.has(tunnel.id) && !isAffected(tunnel));
  const ofTwin = linked && twin ? twin.connections.map((each) => ({ traffic: trafficOfTwin(each) })) : [];
  const peersOf = ({ traffic }: Pick<TunnelSpec, 'traffic'>): readonly Range[] => reachAtRouter(traffic).peer;
  const hasOtherPath = (tunnel: TunnelSpec): boolean =>
    begun.has(tunnel.id) ||
    [...staying, ...ofTwin].some((other) => intersect(peersOf(other), peersOf(tunnel)).length > 0);
  const isReplaced = (tunnel: TunnelSpec): boolean =>
    [...enabled.values()].some((other) => other.id !== tunnel.id && takesPlaceOf(other, tunnel, running));
  return inUse
    .filter((tunnel) => isAffected(tunnel) && (!enabled.has(tunnel.id) || hasOtherPath(tunnel)) && !isReplaced(tunnel))
    .map(({ id }) => id);
}

/** What the tunnel's SAs depend on. The second key only adds to what is accepted, and an SA may outlast new certificates. */
function negotiated(tunnel: TunnelSpec | undefined): unknown {
  return tunnel && [tunnel.local, tunnel.peer, pskOf(tunnel), tunnel.ppk, tunnel.ike, tunnel.child];
}

/** Whether `other` now wants something that only one tunnel can have. */
function takesPlaceOf(other: TunnelSpec, tunnel: TunnelSpec, running: readonly TunnelSpec[]): boolean {
  const [theirs, ours] = [insideOf(other), insideOf(tunnel)];
  const clashes =
    theirs && ours && intersect(cidrsOfLink(theirs).map(rangeOf), cidrsDeniedTo(theirs, ours).map(rangeOf)).length > 0;
  if (other.device === tunnel.device || clashes) return true;
  return peerAddressOf(other) === peerAddressOf(tunnel) && !running.some(({ id }) => id === other.id);
}
