/**
 * The routing stage runs BGP over the tunnels that the IKE stage has made, with one BIRD for the gateway. Where
 * the router has two gateways, it also joins this one to the other (`twin/`).
 *
 * What BIRD learns only chooses among tunnels. The firewall alone says what may pass, from the declared CIDRs, and drops
 * a packet for them that has no route. So nothing here can cause a leak, and a route that comes or goes is no concern of
 * the agent or the server. A fault of BIRD's is reported for the connections with BGP, and fails no other.
 */
import { isDeepStrictEqual } from 'node:util';
import type { GatewaySpec } from '../../contract/gateway-spec.js';
import { bgpOf } from '../../contract/tunnel-spec.js';
import type { TwinReport } from '../../contract/twin-spec.js';
import { StartDelayed } from '../../linux/restarts.js';
import { type BgpRoutes, NO_ROUTES } from '../../model/bgp.js';
import { down, type TunnelState } from '../../model/status.js';
import { backoffMs } from '../../runtime/backoff.js';
import { messageOf } from '../../runtime/failure.js';
import type { Links } from '../datapath/datapath.js';
import type { IkeResult } from '../ike/engine.js';
import type { Stage, StageContext, StageInput } from '../stage/stage.js';
import { Bird } from './bird/daemon.js';
import { type Observation, type SessionState, SessionStates } from './session-states.js';
import { type Session, sessionsOf, type WithdrawalStep } from './sessions.js';
import type { TwinPlan } from './twin/plan.js';
import { Twin } from './twin/twin.js';

export interface RoutingInput extends StageInput {
  /** What the earlier stages observed. */
  readonly links: Links | undefined;
  readonly ike: IkeResult;
  readonly maintain: boolean;
  /** By connection id. */
  readonly withdrawals: ReadonlyMap<string, WithdrawalStep>;
}

/** What the IKE stage observed, with the states that the connections have once BGP counts too. */
export interface RoutingResult extends IkeResult {
  readonly sessions?: ReadonlyMap<string, SessionState>;
  /** For one of two gateways. */
  readonly twin?: TwinReport;
}

export interface RoutingStage extends Stage<RoutingInput, RoutingResult> {
  /**
   * The ids of the BGP connections that have no route to offer, which the IKE stage passes over for another tunnel. When
   * `set` changes them it calls `onEvent`.
   */
  readonly withoutRoutes: ReadonlySet<string>;
  /** The ids of the connections whose sessions were established at the last `set`. */
  readonly established: ReadonlySet<string>;
  /** Whether the session with the router's other gateway was established at the last `set`. */
  readonly linked: boolean;
  /** Closes sessions whose SAs are about to be closed, so that their peers hear of it. `all` ends the daemon too. */
  close(connectionIds: ReadonlySet<string> | 'all'): Promise<void>;
  /**
   * Closes at once the sessions whose withdrawals have come to that step. The firewall closes their tunnels soon after,
   * however late the next `set` is, and their peers must hear of it before. This may overlap any other call.
   */
  closeWithdrawn(withdrawals: RoutingInput['withdrawals']): void;
  /** For one of two gateways whose pass has failed. The router then sends to the other, if that one is well. */
  leaveElection(): Promise<void>;
  /** This may overlap any other call. */
  routesOf(connectionId: string): Promise<BgpRoutes>;
}

/** With one of these reasons, the IKE stage gives a tunnel no device. */
const NOT_RUN = ['admin_disabled', 'unsupported_on_host', 'address_conflict'];

export class BgpStage implements RoutingStage {
  withoutRoutes: ReadonlySet<string> = new Set();
  established: ReadonlySet<string> = new Set();
  linked = false;
  readonly #context: StageContext;
  readonly #states = new SessionStates();
  /** Only under OVN, where the namespace keeps its name. */
  readonly #twin: Twin;
  #bird: Bird;
  #sessions: readonly Session[] = [];
  /** True at first, as an earlier agent may have left a BIRD running. */
  #birdMayRun = true;
  /** The connections whose routes the kernel keeps if the daemon fails. */
  #withRoutes: ReadonlySet<string> = new Set();
  #withdrawals: RoutingInput['withdrawals'] = new Map();
  /** The connections whose sessions `closeWithdrawn` has closed. */
  readonly #closed = new Set<string>();
  #failures = 0;

  /** `namespace` is the name that the gateway's namespace has now. */
  constructor(context: StageContext, namespace: string) {
    this.#context = context;
    this.#bird = new Bird(context, namespace);
    this.#twin = new Twin(context, namespace);
  }

  async set(spec: GatewaySpec, given: RoutingInput): Promise<RoutingResult> {
    for (const id of this.#closed) if (!given.withdrawals.has(id)) this.#closed.delete(id);
    const closed = [...this.#closed].map((id) => [id, 'closed'] as const);
    const input = { ...given, withdrawals: new Map([...stillClosed(this.#withdrawals, given), ...closed]) };
    this.#withdrawals = input.withdrawals;
    const { links, ike, withdrawals, verify } = input;
    const running = { ...spec, tunnels: spec.tunnels.filter(({ id }) => runs(ike.states.get(id))) };
    const learning = running.tunnels.filter(bgpOf).map(({ id }) => id);
    const sessions = links && learning.length > 0 ? sessionsOf(running, links.layout, withdrawals) : [];
    const inUse = sessions.flatMap(({ connectionId, draining }) => (draining ? [] : connectionId));
    const activeSas = ike.activeSas?.filter(({ connectionId }) => !withdrawals.has(connectionId)) ?? [];
    const twin = await this.#twin.route(running, links, { activeSas, learning: new Set(inUse) }, verify);
    const result = await this.#setBird(sessions, learning, twin, input).catch((error) =>
      this.#birdFailed(error, learning, ike),
    );
    if (!links || !twin) return result;
    const facts = { linked: this.linked, withoutRoutes: this.withoutRoutes };
    const { report, recheckInMs } = await this.#twin.elect(spec, twin, links, facts, verify);
    return { ...result, twin: report, recheckInMs: Math.min(result.recheckInMs, recheckInMs) };
  }

  leaveElection(): Promise<void> {
    return this.#twin.leaveElection();
  }

  /** `learning` are the ids of the connections with BGP. */
  async #setBird(
    sessions: readonly Session[],
    learning: readonly string[],
    twin: TwinPlan | undefined,
    input: RoutingInput,
  ): Promise<RoutingResult> {
    const { links, ike, withdrawals } = input;
    if (links && links.layout.namespace !== this.#bird.namespace) {
      await this.#stopBird();
      this.#bird = new Bird(this.#context, links.layout.namespace);
    }
    if (sessions.length === 0 && !twin) {
      await this.#stopBird();
      this.#noteRoutes(learning, new Map(), withdrawals);
      return ike;
    }
    const { seen, ...result } = await this.#run(sessions, twin, input);
    this.#noteRoutes(learning, seen, withdrawals);
    this.#failures = 0;
    return result;
  }

  #birdFailed(error: unknown, learning: readonly string[], ike: IkeResult): RoutingResult {
    [this.#failures, this.linked] = [this.#failures + 1, false];
    this.#states.forget(learning);
    this.#noteWithoutRoutes(learning.filter((id) => !this.#withRoutes.has(id)));
    this.#context.log.warn(`The BGP daemon failed: ${messageOf(error)}`);
    const waitMs = error instanceof StartDelayed ? Math.ceil(error.waitMs) + 1 : backoffMs(this.#failures);
    const states = overruled(ike.states, (id) => (learning.includes(id) ? down('daemon_failed') : undefined));
    return { ...ike, states, recheckInMs: Math.min(ike.recheckInMs, waitMs) };
  }

  /** Nothing is known of the sessions yet, so every tunnel keeps its traffic unless a running daemon says otherwise. */
  async adopt(spec: GatewaySpec): Promise<boolean> {
    if (!spec.tunnels.some(bgpOf)) return true;
    const sessions = sessionsOf(spec, { attached: [] }, new Map());
    const seen = await this.#bird.peek(sessions).catch(() => undefined);
    this.withoutRoutes = new Set([...(seen?.sessions ?? [])].flatMap(([id, each]) => (offersRoutes(each) ? [] : id)));
    this.#withRoutes = new Set(sessions.flatMap(({ connectionId: id }) => (this.withoutRoutes.has(id) ? [] : id)));
    return true;
  }

  async remove(): Promise<void> {
    await this.#twin.remove();
    await this.#stopBird();
  }

  async #stopBird(): Promise<void> {
    if (!this.#birdMayRun) return;
    await this.#bird.stop();
    this.#states.forget(this.#sessions.map(({ connectionId }) => connectionId));
    [this.#sessions, this.established, this.linked, this.#birdMayRun] = [[], new Set(), false, false];
  }

  detach(): void {
    this.#bird.detach();
    this.#twin.detach();
  }

  async close(connectionIds: ReadonlySet<string> | 'all'): Promise<void> {
    const closing = async (): Promise<void> => {
      if (connectionIds === 'all') return this.#stopBird();
      for (const session of this.#sessions)
        if (connectionIds.has(session.connectionId)) await this.#bird.restart(session);
      this.#states.forget(connectionIds);
    };
    await closing().catch((error) => this.#context.log.warn(`Could not close BGP sessions: ${messageOf(error)}`));
  }

  closeWithdrawn(withdrawals: RoutingInput['withdrawals']): void {
    for (const id of this.#closed) if (withdrawals.get(id) === 'draining') this.#closed.delete(id);
    for (const session of this.#sessions) {
      if (withdrawals.get(session.connectionId) !== 'closed' || this.#closed.has(session.connectionId)) continue;
      this.#closed.add(session.connectionId);
      // On a busy host, the withdrawal can end before the next `set` has seen this step.
      this.#withdrawals = new Map(this.#withdrawals).set(session.connectionId, 'closed');
      this.#bird
        .disable(session)
        .catch((error) => this.#context.log.warn(`Could not close a BGP session: ${messageOf(error)}`));
    }
  }

  async routesOf(connectionId: string): Promise<BgpRoutes> {
    const session = this.#sessions.find((each) => each.connectionId === connectionId);
    return session ? this.#bird.routesOf(session) : NO_ROUTES;
  }

  async #run(
    sessions: readonly Session[],
    twin: TwinPlan | undefined,
    { ike, verify, maintain, withdrawals }: RoutingInput,
  ): Promise<RoutingResult & { readonly seen: ReadonlyMap<string, Observation> }> {
    [this.#sessions, this.#birdMayRun] = [sessions, true];
    const { sessions: seen, linked } = await this.#bird.converge(sessions, twin, verify || maintain);
    this.linked = linked;
    const withSa = new Set(ike.activeSas?.map(({ connectionId }) => connectionId));
    this.established = new Set([...seen].flatMap(([id, { state }]) => (state === 'established' ? id : [])));
    const failing = sessions.some(({ connectionId: id }) => withSa.has(id) && !this.established.has(id));
    const faults = failing ? await this.#bird.passwordFaults() : undefined;
    const decision = this.#states.decide(sessions, seen, withSa, faults, performance.now());
    for (const session of decision.restarts) await this.#bird.restart(session);
    if (maintain) await this.#bird.maintain();
    return {
      ...ike,
      states: overruled(ike.states, (id) => (withdrawals.has(id) ? undefined : decision.states.get(id)?.down)),
      sessions: decision.states,
      recheckInMs: Math.min(ike.recheckInMs, decision.recheckInMs),
      seen,
    };
  }

  #noteRoutes(
    connectionIds: readonly string[],
    seen: ReadonlyMap<string, Observation>,
    withdrawals: RoutingInput['withdrawals'],
  ): void {
    const before = this.withoutRoutes;
    const lacksRoutes = (id: string, observed = seen.get(id)): boolean =>
      withdrawals.has(id) || !observed || (observed.recovering ? before.has(id) : observed.learned === 0);
    this.#withRoutes = new Set(connectionIds.filter((id) => !lacksRoutes(id)));
    this.#noteWithoutRoutes(connectionIds.filter((id) => lacksRoutes(id)));
  }

  #noteWithoutRoutes(connectionIds: readonly string[]): void {
    const before = this.withoutRoutes;
    this.withoutRoutes = new Set(connectionIds);
    if (!isDeepStrictEqual(before, this.withoutRoutes)) this.#context.onEvent();
  }
}

/**
 * Adds the sessions that were closed for a change, for as long as their tunnels have only their old SAs. One that began
 * again over such an SA would draw traffic into it, and its peer would not hear of the SA's end.
 */
function stillClosed(
  before: RoutingInput['withdrawals'],
  { withdrawals, ike }: RoutingInput,
): RoutingInput['withdrawals'] {
  const hasOnlyOldSa = (id: string): boolean => {
    const state = ike.states.get(id);
    const hasSa = ike.activeSas?.some(({ connectionId }) => connectionId === id) ?? false;
    return hasSa && state?.status === 'DOWN' && state.reason !== 'shadowed';
  };
  return new Map([...[...before].filter(([id, step]) => step === 'closed' && hasOnlyOldSa(id)), ...withdrawals]);
}

function runs(state: TunnelState | undefined): boolean {
  return state !== undefined && (state.status === 'ACTIVE' || !NOT_RUN.includes(state.reason));
}

function offersRoutes({ learned, recovering }: Observation): boolean {
  return learned > 0 || recovering;
}

/** A tunnel that is down keeps its own reason. */
function overruled(
  states: IkeResult['states'],
  whyDown: (connectionId: string) => TunnelState | undefined,
): IkeResult['states'] {
  return new Map([...states].map(([id, state]) => [id, (state.status === 'ACTIVE' && whyDown(id)) || state]));
}
