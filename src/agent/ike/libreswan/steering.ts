/** Decides, from the daemon's SAs, what each tunnel's state is and what the daemon should do next. It does no I/O. */
import { down, type TunnelState } from '../../../model/status.js';
import { Attempts } from '../attempts.js';
import type { Observation } from '../engine.js';
import { whyDown } from '../planning.js';
import { Diagnosis } from './diagnosis.js';
import { type Plan, type PlannedTunnel, peerOf, selectorsOf } from './plan.js';
import { QuickModes, type Request } from './quick-modes.js';
import { carryingConns, parentsOf, type Sa } from './sas.js';
import { contest } from './selector-conflicts.js';

/** By then the daemon's pauses between retransmissions would pass ten seconds. */
const STEP_PATIENCE_MS = 15_000;

export type Action =
  | { readonly kind: 'initiate' | 'terminate' | 'down-child' | 'unroute' | 'delete'; readonly conn: string }
  | { readonly kind: 'close'; readonly id: string };

export interface Decision extends Observation {
  readonly actions: readonly Action[];
}

export class Steering {
  readonly diagnosis = new Diagnosis();
  /** By the names of a tunnel's conns, so that a tunnel whose settings change starts afresh. */
  #progress = new Map<string, Attempts>();
  /** Since when each SA that is being negotiated has been at its present step. */
  #steps = new Map<string, number>();
  readonly #quickModes = new QuickModes();
  #retired = new Set<string>();
  #unrouted: ReadonlySet<string> = new Set();
  #resting: ReadonlySet<string> = new Set();
  readonly #majorVersion: number;

  constructor(majorVersion: number) {
    this.#majorVersion = majorVersion;
  }

  /**
   * Gets rid of the conns that the plan no longer has. Deleting one would end its IKE SA, so one whose IKE SA carries
   * a neighbour's child is only retired: it loses its own child, also when the peer makes it anew.
   */
  clear(plan: Plan, loaded: ReadonlySet<string>, sas: readonly Sa[]): Action[] {
    const neighbours = sas.filter((sa) => sa.carrying && plan.conns.has(sa.conn));
    // The daemon would go on matching the peer's requests to the old conn, so its successor would never come up.
    const awaited = new Set(
      plan.tunnels
        .filter(({ connection }) => connection.initiator === 'response-only')
        .flatMap(({ pairs }) => pairs.map(({ conn }) => selectorsOf(conn))),
    );
    const earlier = this.#retired;
    this.#retired = new Set();
    return [...loaded]
      .filter((conn) => !plan.conns.has(conn))
      .flatMap((conn): Action[] => {
        const riders = neighbours.filter(({ parent }) => sas.some((sa) => sa.id === parent && sa.conn === conn));
        const retirement = riders[0] && !awaited.has(selectorsOf(conn)) ? this.#retirement(riders[0]) : [];
        // In IKEv1 the daemon would keep children that the peer drops with their IKE SA.
        if (retirement.length === 0)
          return [{ kind: 'delete', conn }, ...riders.map(({ id }): Action => ({ kind: 'close', id }))];
        this.#retired.add(conn);
        const done = earlier.has(conn) && !sas.some((sa) => sa.conn === conn && sa.carrying);
        return done ? [] : retirement.map((kind) => ({ kind, conn }));
      });
  }

  /** Closes the tunnels' SAs, and forgets their failures. An IKE SA that a neighbour uses is spared. */
  reset(tunnels: readonly PlannedTunnel[], sas: readonly Sa[]): Action[] {
    for (const tunnel of tunnels) this.#progress.delete(keyOf(tunnel));
    const own = new Set(tunnels.flatMap(({ pairs }) => pairs.map(({ conn }) => conn)));
    const shared = new Set(sas.filter((sa) => sa.carrying && !own.has(sa.conn)).map(({ conn }) => peerOf(conn)));
    return [...own].flatMap((conn): Action[] =>
      shared.has(peerOf(conn))
        ? sas.filter((sa) => sa.child && sa.conn === conn).map(({ id }) => ({ kind: 'close', id }))
        : [{ kind: 'terminate', conn }],
    );
  }

  /** What ends a conn's child and leaves its IKE SA of use. From version 5 on, nothing does in IKEv1. */
  #retirement({ v1 }: Sa): ('terminate' | 'unroute' | 'down-child')[] {
    if (this.#majorVersion < 5) return ['terminate', 'unroute'];
    return v1 ? [] : ['down-child'];
  }

  decide(plan: Plan, loaded: ReadonlySet<string>, sas: readonly Sa[], now: number, mayInitiate: boolean): Decision {
    const earlier = this.#progress;
    this.#progress = new Map();
    const carrying = carryingConns(sas);
    const { live, stuck, deadline } = this.#negotiations(sas, now);
    const { unrouted, resting, until } = contest(plan, sas, this.#majorVersion, now);
    const actions = [...unrouted]
      .filter((conn) => !this.#unrouted.has(conn))
      .map((conn): Action => ({ kind: 'unroute', conn }));
    const rested = this.#resting;
    [this.#unrouted, this.#resting] = [unrouted, resting];
    const states = new Map<string, TunnelState>(plan.refused);
    let dueAt = Math.min(deadline, until);
    const lacking = new Set<string>();
    const dueInV1: string[] = [];

    for (const tunnel of plan.tunnels) {
      const { id, initiator, ike } = tunnel.connection;
      const key = keyOf(tunnel);
      const progress = this.#progress.get(key) ?? earlier.get(key) ?? new Attempts(now);
      this.#progress.set(key, progress);
      // The daemon does not say who started an IKE SA. On one of ours it asks for the waiting children by itself.
      progress.see(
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
        : this.diagnosis.failureOf(tunnel, missing, progress.soundAt);
      states.set(id, whyDown(tunnel, missing, failure));
      if (refused || initiator === 'response-only' || !mayInitiate) continue;

      const unasked = missing.filter(
        ({ conn }) => !resting.has(conn) && !live.some((sa) => sa.child && sa.conn === conn),
      );
      for (const { conn } of unasked) lacking.add(conn);
      const idle = unasked.filter(({ conn }) => !live.some((sa) => !sa.child && peerOf(sa.conn) === peerOf(conn)));
      if (idle.length === 0) continue;
      // A turn may be shorter than the pause.
      if (progress.dueAt <= now || idle.some(({ conn }) => rested.has(conn))) {
        const inTheWay = stuck.filter((sa) => idle.some(({ conn }) => peerOf(conn) === peerOf(sa.conn)));
        actions.push(
          ...inTheWay.map(
            (sa): Action => (sa.child ? { kind: 'close', id: sa.id } : { kind: 'terminate', conn: sa.conn }),
          ),
        );
        const conns = idle.map(({ conn }) => conn);
        if (ike.version === 'v1') dueInV1.push(...conns);
        else actions.push(...conns.map(initiate));
        progress.made(now);
      }
      dueAt = Math.min(dueAt, progress.dueAt);
    }
    const turn = this.#quickModes.next(dueInV1, { lacking, sas, live }, now);
    return {
      states,
      actions: [...actions, ...turn.conns.map(initiate)],
      recheckInMs: Math.min(dueAt, turn.dueAt) - now,
    };
  }

  /** Our attempts that are under way, those that will lead nowhere, and when the next becomes one of those. */
  #negotiations(sas: readonly Sa[], now: number): { live: Request[]; stuck: Sa[]; deadline: number } {
    const earlier = this.#steps;
    this.#steps = new Map();
    const found = { live: [] as Request[], stuck: [] as Sa[], deadline: Number.POSITIVE_INFINITY };
    for (const sa of sas.filter(({ phase, step }) => phase === 'connecting' && /_I\d?$/.test(step))) {
      const since = earlier.get(`${sa.id} ${sa.step}`) ?? now;
      this.#steps.set(`${sa.id} ${sa.step}`, since);
      const hopeless = this.diagnosis.isSpoilt(sa.id) || since + STEP_PATIENCE_MS <= now;
      const request = { ...sa, since };
      (hopeless ? found.stuck : found.live).push(request);
      if (!hopeless) found.deadline = Math.min(found.deadline, since + STEP_PATIENCE_MS);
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
