/**
 * Decides, from pluto's SAs, what each tunnel's state is and which SAs to close or initiate. It does no I/O.
 *
 * The agent removes the conns whose names are not in the plan, and initiates the others with a backoff. An IKE SA
 * belongs to the conn that made it but also carries other conns' children, so removing or resetting one conn must spare
 * it. A tunnel is ACTIVE only if each of its current conns has a child SA, and it is shown only failures from after it
 * got those conns.
 */
import { down, type TunnelState } from '../../../model/status.js';
import { Attempts } from '../attempts.js';
import type { Observation } from '../engine.js';
import { startRefused } from '../failures.js';
import { whyDown } from '../planning.js';
import { peerOfConn, selectorsOfConn } from '../sa-names.js';
import { Diagnosis } from './diagnosis.js';
import type { Plan, PlannedTunnel } from './plan.js';
import { type Negotiation, QuickModes } from './quick-modes.js';
import { carryingConns, parentsOf, type Sa } from './sas.js';
import { selectorConflicts } from './selector-conflicts.js';

/**
 * A negotiation that stays at one step for this long is restarted. The daemon would by then wait more than ten seconds
 * between retransmissions.
 */
const STEP_TIMEOUT_MS = 15_000;

export type Action =
  | { readonly kind: 'initiate' | 'terminate' | 'down-child' | 'unroute' | 'delete'; readonly conn: string }
  | { readonly kind: 'close'; readonly id: string };

export interface Decision extends Observation {
  readonly actions: readonly Action[];
}

export class Controller {
  readonly diagnosis = new Diagnosis();
  /**
   * By the names of a tunnel's conns, so that a tunnel whose settings change starts with no failures and no backoff.
   */
  #progress = new Map<string, Attempts>();
  /** Since when each SA that is being negotiated has been at its present step. */
  #steps = new Map<string, number>();
  readonly #quickModes = new QuickModes();
  #retired = new Set<string>();
  #unrouted: ReadonlySet<string> = new Set();
  #paused: ReadonlySet<string> = new Set();
  readonly #majorVersion: number;

  constructor(majorVersion: number) {
    this.#majorVersion = majorVersion;
  }

  /**
   * Removes the conns that the plan no longer has. Deleting a conn ends its IKE SA. So a conn whose IKE SA carries
   * another conn's child stays loaded, and is only retired: its own child is closed, and closed again whenever the peer
   * recreates it.
   */
  removeOutdated(plan: Plan, loaded: ReadonlySet<string>, sas: readonly Sa[]): Action[] {
    const neighbours = sas.filter((sa) => sa.carrying && plan.conns.has(sa.conn));
    // A conn that a response-only tunnel replaces cannot be retired. The daemon would go on matching the peer's
    // requests to it, and its successor would never come up.
    const awaited = new Set(
      plan.tunnels
        .filter(({ connection }) => connection.initiator === 'response-only')
        .flatMap(({ pairs }) => pairs.map(({ conn }) => selectorsOfConn(conn))),
    );
    const earlier = this.#retired;
    this.#retired = new Set();
    return [...loaded]
      .filter((conn) => !plan.conns.has(conn))
      .flatMap((conn): Action[] => {
        const dependents = neighbours.filter(({ parent }) => sas.some((sa) => sa.id === parent && sa.conn === conn));
        const retirement = dependents[0] && !awaited.has(selectorsOfConn(conn)) ? this.#retirement(dependents[0]) : [];
        // In IKEv1 the daemon would keep children that the peer drops with their IKE SA.
        if (retirement.length === 0)
          return [{ kind: 'delete', conn }, ...dependents.map(({ id }): Action => ({ kind: 'close', id }))];
        this.#retired.add(conn);
        const done = earlier.has(conn) && !sas.some((sa) => sa.conn === conn && sa.carrying);
        return done ? [] : retirement.map((kind) => ({ kind, conn }));
      });
  }

  /** The daemon refused to initiate this conn. */
  noteRefusal(conn: string, message: string, began: number): void {
    for (const [key, progress] of this.#progress)
      if (key.split(',').includes(conn)) progress.refused(startRefused(message), began);
  }

  /** Closes the tunnels' SAs, and forgets their failures. An IKE SA that another tunnel uses is kept. */
  reset(tunnels: readonly PlannedTunnel[], sas: readonly Sa[]): Action[] {
    for (const tunnel of tunnels) this.#progress.delete(keyOf(tunnel));
    const own = new Set(tunnels.flatMap(({ pairs }) => pairs.map(({ conn }) => conn)));
    const shared = new Set(sas.filter((sa) => sa.carrying && !own.has(sa.conn)).map(({ conn }) => peerOfConn(conn)));
    return [...own].flatMap((conn): Action[] =>
      shared.has(peerOfConn(conn))
        ? sas.filter((sa) => sa.child && sa.conn === conn).map(({ id }) => ({ kind: 'close', id }))
        : [{ kind: 'terminate', conn }],
    );
  }

  /** The commands that end a conn's child and keep its IKE SA usable. From version 5 on, there are none for IKEv1. */
  #retirement({ v1 }: Sa): ('terminate' | 'unroute' | 'down-child')[] {
    if (this.#majorVersion < 5) return ['terminate', 'unroute'];
    return v1 ? [] : ['down-child'];
  }

  decide(plan: Plan, loaded: ReadonlySet<string>, sas: readonly Sa[], now: number, mayInitiate: boolean): Decision {
    const earlier = this.#progress;
    this.#progress = new Map();
    const carrying = carryingConns(sas);
    const { live, stuck, deadline } = this.#negotiations(sas, now);
    const { unrouted, paused, until } = selectorConflicts(plan, sas, this.#majorVersion, now);
    const actions = [...unrouted]
      .filter((conn) => !this.#unrouted.has(conn))
      .map((conn): Action => ({ kind: 'unroute', conn }));
    const wasPaused = this.#paused;
    [this.#unrouted, this.#paused] = [unrouted, paused];
    const states = new Map<string, TunnelState>(plan.refused);
    let dueAt = Math.min(deadline, until);
    const withoutChild = new Set<string>();
    const dueInV1: string[] = [];

    for (const tunnel of plan.tunnels) {
      const { id, initiator, ike } = tunnel.connection;
      const key = keyOf(tunnel);
      const progress = this.#progress.get(key) ?? earlier.get(key) ?? new Attempts(now);
      this.#progress.set(key, progress);
      // The daemon does not say who started an IKE SA. On one of ours it asks for the waiting children by itself.
      progress.noteIkeSas(
        parentsOf(tunnel, sas).map(({ id }) => id),
        now,
      );
      const missing = tunnel.pairs.filter(({ conn }) => !carrying.has(conn));
      const refused = missing.find(({ conn }) => !loaded.has(conn));
      if (missing.length === 0) {
        progress.succeeded(now);
        states.set(id, tunnel.shadowed ? down('shadowed') : { status: 'ACTIVE' });
        continue;
      }
      const failure = refused
        ? this.diagnosis.refusalOf(refused.conn)
        : (this.diagnosis.failureOf(tunnel, missing, progress.failuresSince) ?? progress.refusal);
      states.set(id, whyDown(tunnel, missing, failure));
      if (refused || initiator === 'response-only' || !mayInitiate) continue;

      const unrequested = missing.filter(
        ({ conn }) => !paused.has(conn) && !live.some((sa) => sa.child && sa.conn === conn),
      );
      for (const { conn } of unrequested) withoutChild.add(conn);
      const idle = unrequested.filter(
        ({ conn }) => !live.some((sa) => !sa.child && peerOfConn(sa.conn) === peerOfConn(conn)),
      );
      if (idle.length === 0) continue;
      // A conn whose turn has just come ignores the backoff, which may be longer than the turn.
      if (progress.dueAt <= now || idle.some(({ conn }) => wasPaused.has(conn))) {
        const blocking = stuck.filter((sa) => idle.some(({ conn }) => peerOfConn(conn) === peerOfConn(sa.conn)));
        actions.push(
          ...blocking.map(
            (sa): Action => (sa.child ? { kind: 'close', id: sa.id } : { kind: 'terminate', conn: sa.conn }),
          ),
        );
        const conns = idle.map(({ conn }) => conn);
        if (ike.version === 'v1') dueInV1.push(...conns);
        else actions.push(...conns.map(initiate));
        progress.attempted(now);
      }
      dueAt = Math.min(dueAt, progress.dueAt);
    }
    const turn = this.#quickModes.next(dueInV1, { withoutChild, sas, live }, now);
    return {
      states,
      actions: [...actions, ...turn.conns.map(initiate)],
      recheckInMs: Math.min(dueAt, turn.dueAt) - now,
    };
  }

  /**
   * Sorts our negotiations into those under way and those that are stuck. `deadline` is when the next one counts as
   * stuck.
   */
  #negotiations(sas: readonly Sa[], now: number): { live: Negotiation[]; stuck: Sa[]; deadline: number } {
    const earlier = this.#steps;
    this.#steps = new Map();
    const found = { live: [] as Negotiation[], stuck: [] as Sa[], deadline: Number.POSITIVE_INFINITY };
    for (const sa of sas.filter(({ initiating }) => initiating)) {
      const since = earlier.get(`${sa.id} ${sa.step}`) ?? now;
      this.#steps.set(`${sa.id} ${sa.step}`, since);
      const abandoned = this.diagnosis.hasFailed(sa.id) || since + STEP_TIMEOUT_MS <= now;
      const negotiation = { ...sa, since };
      (abandoned ? found.stuck : found.live).push(negotiation);
      if (!abandoned) found.deadline = Math.min(found.deadline, since + STEP_TIMEOUT_MS);
    }
    return found;
  }
}

function initiate(conn: string): Action {
  return { kind: 'initiate', conn };
}

function keyOf({ pairs }: PlannedTunnel): string {
  return pairs.map(({ conn }) => conn).join();
}
