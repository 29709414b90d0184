/** Decides, from the daemon's SAs, what each tunnel's state is and what the daemon should do next. It does no I/O. */
import { probesPeer } from '../../../model/connection-rules.js';
import { type Down, down, type TunnelState } from '../../../model/status.js';
import { LONGEST_BACKOFF_MS } from '../../../runtime/backoff.js';
import { Attempts } from '../attempts.js';
import type { Observation } from '../engine.js';
import { dpdPatience, whyDown } from '../planning.js';
import { Diagnosis } from './diagnosis.js';
import { type Pair, type Plan, type PlannedTunnel, peerOf } from './plan.js';
import { type IkeSa, missingPairs, outdated } from './sas.js';

/** A peer that stops answering halfway has probably forgotten the exchange. */
const HALF_OPEN_PATIENCE_MS = 15_000;
/** Closing an SA is done in the background, and not every closure raises an event. */
export const AFTER_CLOSING_MS = 5;

export type Action =
  | { readonly kind: 'close-ike' | 'close-child'; readonly id: string }
  | { readonly kind: 'initiate'; readonly ike: string; readonly child: string };

export interface Decision extends Observation {
  readonly actions: readonly Action[];
}

class Progress extends Attempts {
  up = false;
  /** Why we ended its SA, until the daemon has a reason of its own. */
  verdict: Down | undefined;
}

export class Steering {
  readonly diagnosis = new Diagnosis();
  /** By the names of a tunnel's children, so that a tunnel whose settings change starts afresh. */
  #progress = new Map<string, Progress>();

  /** Whether a tunnel that was up seems not to be. */
  seemsLost(plan: Plan, sas: readonly IkeSa[]): boolean {
    return plan.tunnels.some((tunnel) => this.#progress.get(keyOf(tunnel))?.up && missingPairs(tunnel, sas).length > 0);
  }

  /** Closes the tunnels' SAs, and forgets their failures. An IKE SA that a neighbour uses is spared. */
  reset(tunnels: readonly PlannedTunnel[], sas: readonly IkeSa[]): Action[] {
    for (const tunnel of tunnels) this.#progress.delete(keyOf(tunnel));
    const names = new Set(tunnels.flatMap((tunnel) => [tunnel.ike, ...Object.keys(tunnel.children)]));
    return sas.flatMap((sa): Action[] => {
      const own = sa.children.filter((child) => names.has(child.name));
      if (own.length < sa.children.length) return own.map(({ uniqueid }) => ({ kind: 'close-child', id: uniqueid }));
      return own.length > 0 || names.has(sa.name) ? [{ kind: 'close-ike', id: sa.id }] : [];
    });
  }

  decide(plan: Plan, listed: readonly IkeSa[], now: number, mayInitiate: boolean): Decision {
    const earlier = this.#progress;
    this.#progress = new Map();
    let dueAt = Number.POSITIVE_INFINITY;

    const stale = outdated(plan, listed);
    const closing = new Set(stale.ikes);
    for (const sa of listed) {
      const deadline = this.#deadline(plan, sa, listed);
      if (deadline <= now) closing.add(sa);
      else dueAt = Math.min(dueAt, deadline);
    }
    const actions: Action[] = [
      ...[...closing].map((sa): Action => ({ kind: 'close-ike', id: sa.id })),
      ...stale.children.map((child): Action => ({ kind: 'close-child', id: child.uniqueid })),
    ];
    if (closing.size > 0) dueAt = now + AFTER_CLOSING_MS;
    const sas = listed.filter((sa) => !closing.has(sa));

    const states = new Map<string, TunnelState>(plan.refused);
    for (const tunnel of plan.tunnels) {
      const progress = earlier.get(keyOf(tunnel)) ?? new Progress(now);
      this.#progress.set(keyOf(tunnel), progress);
      const theirs = sas.filter(
        (sa) => !sa.initiator && sa.phase === 'established' && peerOf(sa.name) === peerOf(tunnel.ike),
      );
      progress.see(
        theirs.map(({ id }) => id),
        now,
      );
      const missing = missingPairs(tunnel, sas);
      if (missing.length === 0) {
        Object.assign(progress, { up: true, verdict: undefined }).succeeded(now);
        states.set(tunnel.connection.id, { status: 'ACTIVE' });
        continue;
      }
      if (progress.up && missingPairs(tunnel, listed).length === 0) progress.verdict = down('peer_unreachable');
      progress.up = false;
      states.set(tunnel.connection.id, this.#whyDown(tunnel, missing, progress));

      // The daemon would put a new child on an SA that is being closed, as it compares neither names nor keys.
      if (tunnel.connection.initiator === 'response-only' || closing.size > 0 || !mayInitiate) continue;
      if (isNegotiating(tunnel, sas)) {
        dueAt = Math.min(
          dueAt,
          now + (sas.some((sa) => sa.name === tunnel.ike && sa.answered) ? 1000 : LONGEST_BACKOFF_MS),
        );
        continue;
      }
      if (progress.dueAt <= now) {
        actions.push(
          ...childrenToStart(tunnel, missing).map((child): Action => ({ kind: 'initiate', ike: tunnel.ike, child })),
        );
        progress.made(now);
      }
      dueAt = Math.min(dueAt, progress.dueAt);
    }
    return { states, actions, recheckInMs: dueAt - now };
  }

  /** When the SA is to be given up, unless the peer answers first. */
  #deadline(plan: Plan, sa: IkeSa, sas: readonly IkeSa[]): number {
    const never = Number.POSITIVE_INFINITY;
    const talk = this.diagnosis.conversation(sa.id);
    const tunnels = plan.tunnels.filter(
      (tunnel) => tunnel.ike === sa.name || sa.children.some((child) => Object.hasOwn(tunnel.children, child.name)),
    );
    if (sa.phase === 'connecting' && sa.initiator) {
      if (talk?.garbled) return 0;
      if (sa.answered) return (talk?.waitingSince ?? never) + HALF_OPEN_PATIENCE_MS;
      // The peer has made the tunnel in the meantime; this attempt would only duplicate it.
      const overtaken = sas.some(
        (other) => other.name === sa.name && other.phase === 'established' && Number(other.id) > Number(sa.id),
      );
      return overtaken ? 0 : never;
    }
    // IKEv1 keeps the DPD timeout itself, except while it replaces the SA.
    if (sa.phase === 'connecting' || (sa.v1 && !sa.renewing) || talk?.waitingSince === undefined) return never;
    const patience = tunnels
      .map(({ connection }) => connection)
      .filter(({ dpd }) => probesPeer(dpd))
      .map(dpdPatience);
    return talk.waitingSince + 1000 * Math.min(...patience);
  }

  #whyDown(tunnel: PlannedTunnel, missing: readonly Pair[], progress: Progress): Down {
    const failure = this.diagnosis.failureOf(tunnel, progress.soundAt) ?? progress.verdict;
    const unasked = !failure && missing.length < tunnel.pairs.length && !missing[0]?.child;
    return whyDown(tunnel, missing, unasked ? down('selector_mismatch') : failure);
  }
}

function keyOf(tunnel: PlannedTunnel): string {
  return Object.keys(tunnel.children).join();
}

function isNegotiating(tunnel: PlannedTunnel, sas: readonly IkeSa[]): boolean {
  return sas.some((sa) =>
    sa.phase === 'connecting'
      ? sa.initiator && sa.name === tunnel.ike
      : sa.phase === 'established' && sa.makingChild && peerOf(sa.name) === peerOf(tunnel.ike),
  );
}

function childrenToStart(tunnel: PlannedTunnel, missing: readonly Pair[]): string[] {
  if (tunnel.wholeChild && missing.length === tunnel.pairs.length) return [tunnel.wholeChild];
  return missing.flatMap((pair) => pair.child ?? []);
}
