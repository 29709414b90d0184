/**
 * Decides, from pluto's SAs, what each tunnel's state is and which SAs to close or initiate. It does no I/O.
 *
 * The agent removes the conns whose names are not in the plan, and initiates the others with a backoff. An IKE SA
 * belongs to the conn that made it but also carries other conns' children, so removing or resetting one conn must spare
 * it. A tunnel is ACTIVE only if each of its current conns has a child SA, and it is shown only failures from after it
 * got those conns.
 */
import { down, REPLACING, type TunnelState } from '../../../model/status.js';
import type { ActiveSa, Observation } from '../engine.js';
import { startRefused } from '../failures.js';
import { whyDown } from '../planning.js';
import { peerOfConn, selectorsOfConn } from '../sa-names.js';
import { activeSasAmong } from './active-sas.js';
import { Diagnosis } from './diagnosis.js';
import { atTwoAddresses, duplicatesAmong } from './duplicates.js';
import type { Pair, Plan, PlannedTunnel } from './plan.js';
import { Progress } from './progress.js';
import { type Negotiation, QuickModes } from './quick-modes.js';
import { ADDRESS_CONFLICT, ikeAlgorithmsOf } from './refusals.js';
import { Replacements } from './replacements.js';
import { carryingConns, parentsOf, type Sa } from './sas.js';
import { selectorConflicts } from './selector-conflicts.js';

/**
 * A negotiation that stays at one step for this long is restarted. The daemon would by then wait more than ten seconds
 * between retransmissions.
 */
const STEP_TIMEOUT_MS = 15_000;
/**
 * An SA that repeats another is closed after between one and two times this. The far end may be doing the same and may
 * choose the other, so the two must not act at once.
 */
const DUPLICATE_MS = 1500;

export type Action =
  | { readonly kind: 'initiate' | 'terminate' | 'down-child' | 'unroute' | 'delete'; readonly conn: string }
  | { readonly kind: 'close'; readonly id: string };

export interface Decision extends Observation {
  readonly actions: readonly Action[];
  readonly activeSas: readonly ActiveSa[];
  /** By connection id, for tunnels that are up but whose last rekey was refused. */
  readonly rekeyRefusals: ReadonlyMap<string, string>;
}

export class Controller {
  readonly diagnosis = new Diagnosis();
  /**
   * By the names of a tunnel's conns, so that a tunnel whose settings change starts with no failures and no backoff.
   */
  #progress = new Map<string, Progress>();
  /** By id, when each SA that repeats another is to be closed. */
  #duplicates = new Map<string, number>();
  readonly #replacements = new Replacements();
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
   * Removes the conns that the plan no longer has, once they have been replaced. Deleting a conn ends its IKE SA. So a
   * conn whose IKE SA carries another conn's child stays loaded, and is only retired: its own child is closed, and
   * closed again whenever the peer recreates it.
   */
  removeOutdated(plan: Plan, loaded: ReadonlySet<string>, sas: readonly Sa[], now: number): Action[] {
    // A request that was only lost is sent again, so silence is no refusal.
    const isRefused = (tunnel: PlannedTunnel, missing: readonly Pair[]): boolean => {
      const failure = this.#progress.get(keyOf(tunnel))?.failure(tunnel, missing, plan.tunnels);
      return failure !== undefined && failure.reason !== 'peer_unreachable';
    };
    this.#replacements.update(plan, carryingConns(sas), isRefused, now);
    const { kept } = this.#replacements;
    // Closing an SA waits for an answer from the address that the peer has left. Deleting its conns does not.
    const moved = atTwoAddresses(sas);
    const stays = (conn: string): boolean => (plan.conns.has(conn) || kept.has(conn)) && !moved.has(peerOfConn(conn));
    const staying = sas.filter((sa) => sa.carrying && stays(sa.conn));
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
      .filter((conn) => !stays(conn))
      .flatMap((conn): Action[] => {
        const dependents = staying.filter(({ parent }) => sas.some((sa) => sa.id === parent && sa.conn === conn));
        const retirement = dependents[0] && !awaited.has(selectorsOfConn(conn)) ? this.#retirement(dependents[0]) : [];
        // In IKEv1 the daemon would keep children that the peer drops with their IKE SA.
        if (retirement.length === 0)
          return [
            ...(moved.has(peerOfConn(conn)) ? [] : this.#closeChildFirst(conn, sas)),
            { kind: 'delete', conn },
            ...dependents.map(({ id }): Action => ({ kind: 'close', id })),
          ];
        this.#retired.add(conn);
        const done = earlier.has(conn) && !sas.some((sa) => sa.conn === conn && sa.carrying);
        return done ? [] : retirement.map((kind) => ({ kind, conn }));
      });
  }

  /** The daemon refused to initiate this conn. */
  noteRefusal(conn: string, message: string, began: number): void {
    for (const [key, progress] of this.#progress)
      if (key.includes(peerOfConn(conn)) && key.includes(withoutPeer(conn)))
        progress.refused(startRefused(message), began);
  }

  /** Closes the tunnels' SAs, and forgets their failures. An IKE SA that another tunnel uses is kept. */
  reset(tunnels: readonly PlannedTunnel[], sas: readonly Sa[]): Action[] {
    for (const tunnel of tunnels) this.#progress.delete(keyOf(tunnel));
    const own = new Set(tunnels.flatMap(({ pairs }) => pairs.flatMap(({ conns }) => conns)));
    const shared = new Set(sas.filter((sa) => sa.carrying && !own.has(sa.conn)).map(({ conn }) => peerOfConn(conn)));
    return [...own].flatMap((conn): Action[] =>
      shared.has(peerOfConn(conn))
        ? sas.filter((sa) => sa.child && sa.conn === conn).map(({ id }) => ({ kind: 'close', id }))
        : [{ kind: 'terminate', conn }],
    );
  }

  /** From version 5 on, deleting a conn does not tell the peer of a child that is on another conn's IKE SA. */
  #closeChildFirst(conn: string, sas: readonly Sa[]): Action[] {
    const hasSharedIkeSa = ({ parent }: Sa): boolean => sas.some((sa) => sa.id === parent && sa.conn !== conn);
    const needsDelete = sas.some((sa) => sa.conn === conn && sa.carrying && !sa.v1 && hasSharedIkeSa(sa));
    return this.#majorVersion >= 5 && needsDelete ? [{ kind: 'down-child', conn }] : [];
  }

  /** The commands that end a conn's child and keep its IKE SA usable. From version 5 on, there are none for IKEv1. */
  #retirement({ v1 }: Sa): ('terminate' | 'unroute' | 'down-child')[] {
    if (this.#majorVersion < 5) return ['terminate', 'unroute'];
    return v1 ? [] : ['down-child'];
  }

  decide(plan: Plan, loaded: ReadonlySet<string>, sas: readonly Sa[], now: number, mayInitiate: boolean): Decision {
    const earlier = this.#progress;
    this.#progress = new Map();
    const carrying = new Map(sas.filter((sa) => sa.carrying).map((sa) => [sa.conn, `${sa.parent} ${sa.id}`]));
    const { live, stuck, deadline } = this.#negotiations(sas, now);
    const { unrouted, paused, until } = selectorConflicts(plan, sas, this.#majorVersion, now);
    const actions = [...unrouted]
      .filter((conn) => !this.#unrouted.has(conn))
      .map((conn): Action => ({ kind: 'unroute', conn }));
    const wasPaused = this.#paused;
    [this.#unrouted, this.#paused] = [unrouted, paused];
    const states = new Map<string, TunnelState>(plan.refused);
    const rekeyRefusals = new Map<string, string>();
    const duplicates = this.#dueDuplicates(sas, now);
    const misplaced = misplacedCallers(plan, sas);
    actions.push(...[...duplicates.due, ...misplaced].map(({ id }): Action => ({ kind: 'close', id })));
    let dueAt = Math.min(deadline, until, duplicates.nextAt, this.#replacements.endsAt);
    const withoutChild = new Map<string, number>();
    const dueInV1: string[] = [];

    for (const tunnel of plan.tunnels) {
      const { id, initiator, ike } = tunnel.connection;
      const key = keyOf(tunnel);
      const progress = this.#progress.get(key) ?? earlier.get(key) ?? new Progress(this.diagnosis, now);
      this.#progress.set(key, progress);
      // The daemon does not say who started an IKE SA. On one of ours it asks for the waiting children by itself.
      progress.noteIkeSas(
        parentsOf(tunnel, sas).map(({ id }) => id),
        now,
      );
      if (misplaced.some(({ conn }) => peerOfConn(conn) === tunnel.peer)) {
        progress.refused(ADDRESS_CONFLICT, now);
        states.set(id, ADDRESS_CONFLICT);
        continue;
      }
      const missing = tunnel.pairs.filter(({ conn }) => !carrying.has(conn));
      const refused = missing.find(({ conn }) => !loaded.has(conn));
      if (missing.length === 0) {
        const ids = tunnel.pairs.map(({ conn }) => carrying.get(conn)).join();
        const refusal = progress.noteUp(tunnel, ids, plan.tunnels, now);
        if (refusal) rekeyRefusals.set(id, refusal);
        states.set(id, tunnel.shadowed ? down('shadowed') : { status: 'ACTIVE' });
        continue;
      }
      const failure = refused
        ? this.diagnosis.refusalOf(refused.conn)
        : progress.failure(tunnel, missing, plan.tunnels);
      states.set(id, !failure && this.#replacements.has(tunnel) ? REPLACING : whyDown(tunnel, missing, failure));
      if (refused || initiator === 'response-only' || !mayInitiate) continue;

      const unrequested = missing.filter(
        ({ conn }) => !paused.has(conn) && !live.some((sa) => sa.child && sa.conn === conn),
      );
      for (const { conn } of unrequested) withoutChild.set(conn, tunnel.pairs.length);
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
      rekeyRefusals,
      activeSas: activeSasAmong(plan, sas, (id) => this.#replacements.keptOf(id)),
      actions: [...actions, ...turn.conns.map(initiate)],
      recheckInMs: Math.min(dueAt, turn.dueAt) - now,
    };
  }

  /** The duplicate SAs that are to be closed now, and when the next one is due. */
  #dueDuplicates(sas: readonly Sa[], now: number): { due: Sa[]; nextAt: number } {
    const [earlier, duplicates] = [this.#duplicates, duplicatesAmong(sas)];
    const closeAt = now + DUPLICATE_MS * (1 + Math.random());
    this.#duplicates = new Map(duplicates.map(({ id }) => [id, earlier.get(id) ?? closeAt]));
    const due = duplicates.filter(({ id }) => (earlier.get(id) ?? closeAt) <= now);
    return {
      due,
      nextAt: Math.min(...[...this.#duplicates.values()].filter((at) => at > now)),
    };
  }

  /**
   * Sorts our negotiations into those under way and those that are stuck. `deadline` is when the next one counts as
   * stuck.
   */
  #negotiations(sas: readonly Sa[], now: number): { live: Negotiation[]; stuck: Sa[]; deadline: number } {
    const earlier = this.#steps;
    this.#steps = new Map();
    const live: Negotiation[] = [];
    const stuck: Sa[] = [];
    for (const sa of sas.filter(({ initiating }) => initiating)) {
      const since = earlier.get(`${sa.id} ${sa.step}`) ?? now;
      this.#steps.set(`${sa.id} ${sa.step}`, since);
      if (this.diagnosis.hasFailed(sa.id) || since + STEP_TIMEOUT_MS <= now) stuck.push(sa);
      else live.push({ ...sa, since });
    }
    return { live, stuck, deadline: Math.min(...live.map(({ since }) => since + STEP_TIMEOUT_MS)) };
  }
}

function initiate(conn: string): Action {
  return { kind: 'initiate', conn };
}

/**
 * The IKE SAs of `%any` peers that have called from the address of a tunnel with other IKE algorithms. The daemon has
 * negotiated that tunnel's algorithms with them.
 */
function misplacedCallers({ tunnels }: Plan, sas: readonly Sa[]): Sa[] {
  const inV2 = tunnels.filter(({ connection }) => connection.ike.version === 'v2');
  const byAddress = new Map(inV2.map((tunnel) => [tunnel.peerAddress, tunnel]));
  return sas.filter(({ child, phase, caller, conn }) => {
    const owner = !child && phase === 'established' && caller && byAddress.get(caller);
    const own = owner && inV2.find(({ peer }) => peer === peerOfConn(conn));
    return own && ikeAlgorithmsOf(own) !== ikeAlgorithmsOf(owner);
  });
}

/** It stays the same when the tunnel turns to its other key, so that the backoff goes on. */
function keyOf({ peer, peerByOtherKey, pairs }: PlannedTunnel): string {
  return [...[peer, peerByOtherKey].sort(), ...pairs.map(({ conns }) => withoutPeer(conns[0] ?? ''))].join();
}

function withoutPeer(conn: string): string {
  return conn.slice(peerOfConn(conn).length);
}
