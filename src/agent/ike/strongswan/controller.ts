/**
 * Decides, from charon's SAs, what each tunnel's state is and which SAs to close or initiate. It does no I/O.
 *
 * The daemon does not close SAs whose configuration has gone, never retries after some refusals, and has one IKEv2
 * timeout for all peers. So the agent closes the SAs whose names are not in the plan, enforces each tunnel's DPD
 * timeout, and initiates with a backoff. A tunnel is ACTIVE only if an SA with one of its current names carries each of
 * its subnet pairs, and it is shown only failures from after it got those names.
 */
import { probesPeer } from '../../../model/connection-rules.js';
import { type Down, down, type TunnelState } from '../../../model/status.js';
import { LONGEST_BACKOFF_MS } from '../../../runtime/backoff.js';
import { Attempts } from '../attempts.js';
import type { Observation } from '../engine.js';
import { startRefused } from '../failures.js';
import { dpdResponseTimeout, whyDown } from '../planning.js';
import { peerOfIke } from '../sa-names.js';
import { Diagnosis } from './diagnosis.js';
import { childServedBy, type Pair, type Plan, type PlannedTunnel } from './plan.js';
import { type IkeSa, missingPairs, outdated } from './sas.js';

/** A peer that stops answering halfway has probably forgotten the exchange. */
const HALF_OPEN_TIMEOUT_MS = 15_000;
/** Closing an SA is done in the background, and not every closure raises an event. */
export const AFTER_CLOSING_MS = 5;

export type Action =
  | { readonly kind: 'close-ike' | 'close-child'; readonly id: string }
  | { readonly kind: 'initiate'; readonly ike: string; readonly child: string };

export interface Decision extends Observation {
  readonly actions: readonly Action[];
}

class TunnelProgress extends Attempts {
  up = false;
  /** Why the agent closed its SA. It is shown until the daemon logs a failure. */
  closeReason: Down | undefined;
  /**
   * Set while a negotiation with the peer lasts that began before the tunnel had these settings. It may ask for the old
   * selectors or algorithms, and in IKEv1 the log does not say which child was refused.
   */
  olderNegotiation: boolean;

  constructor(now: number, negotiating: boolean) {
    super(now);
    this.olderNegotiation = negotiating;
  }

  endOlderNegotiation(now: number): void {
    this.olderNegotiation = false;
    this.failuresSince = now;
  }
}

export class Controller {
  readonly diagnosis = new Diagnosis();
  /**
   * By the names of a tunnel's children, so that a tunnel whose settings change starts with no failures and no backoff.
   */
  #progress = new Map<string, TunnelProgress>();

  /** Whether a tunnel that was up seems not to be. */
  seemsDown(plan: Plan, sas: readonly IkeSa[]): boolean {
    return plan.tunnels.some((tunnel) => this.#progress.get(keyOf(tunnel))?.up && missingPairs(tunnel, sas).length > 0);
  }

  /** The daemon refused to initiate this child. */
  noteRefusal(child: string, message: string, began: number): void {
    for (const [key, progress] of this.#progress)
      if (key.split(',').includes(child)) progress.refused(startRefused(message), began);
  }

  /** Closes the tunnels' SAs, and forgets their failures. An IKE SA that another tunnel uses is kept. */
  reset(tunnels: readonly PlannedTunnel[], sas: readonly IkeSa[]): Action[] {
    for (const tunnel of tunnels) this.#progress.delete(keyOf(tunnel));
    const names = new Set(tunnels.map((tunnel) => tunnel.ike));
    return sas.flatMap((sa): Action[] => {
      const own = sa.children.filter((child) => tunnels.some((tunnel) => childServedBy(tunnel, child.name)));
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
      const progress = earlier.get(keyOf(tunnel)) ?? new TunnelProgress(now, isNegotiating(tunnel, sas));
      if (progress.olderNegotiation && !isNegotiating(tunnel, sas)) progress.endOlderNegotiation(now);
      this.#progress.set(keyOf(tunnel), progress);
      const theirs = sas.filter(
        (sa) => !sa.initiator && sa.phase === 'established' && peerOfIke(sa.name) === peerOfIke(tunnel.ike),
      );
      progress.noteIkeSas(
        theirs.map(({ id }) => id),
        now,
      );
      const missing = missingPairs(tunnel, sas);
      if (missing.length === 0) {
        Object.assign(progress, { up: true, closeReason: undefined }).succeeded(now);
        states.set(tunnel.connection.id, { status: 'ACTIVE' });
        continue;
      }
      if (progress.up && missingPairs(tunnel, listed).length === 0) progress.closeReason = down('peer_unreachable');
      progress.up = false;
      states.set(tunnel.connection.id, this.#whyDown(tunnel, missing, progress));

      // Nothing is initiated while an IKE SA is being closed. The daemon would reuse it for the new child, as it
      // compares neither names nor keys.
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
        progress.attempted(now);
      }
      dueAt = Math.min(dueAt, progress.dueAt);
    }
    return { states, actions, recheckInMs: dueAt - now };
  }

  /** The time at which the IKE SA is closed, unless the peer answers first. */
  #deadline(plan: Plan, sa: IkeSa, sas: readonly IkeSa[]): number {
    const never = Number.POSITIVE_INFINITY;
    const exchange = this.diagnosis.exchangeOf(sa.id);
    const tunnels = plan.tunnels.filter(
      (tunnel) => tunnel.ike === sa.name || sa.children.some((child) => childServedBy(tunnel, child.name)),
    );
    if (sa.phase === 'connecting' && sa.initiator) {
      if (exchange?.undecryptable) return 0;
      if (sa.answered) return (exchange?.waitingSince ?? never) + HALF_OPEN_TIMEOUT_MS;
      // If the peer has established the tunnel meanwhile, this attempt would only duplicate it.
      const duplicate = sas.some(
        (other) => other.name === sa.name && other.phase === 'established' && Number(other.id) > Number(sa.id),
      );
      return duplicate ? 0 : never;
    }
    // In IKEv1 the daemon enforces the DPD timeout itself, except while it reauthenticates.
    if (sa.phase === 'connecting' || (sa.v1 && !sa.reauthenticating) || exchange?.waitingSince === undefined)
      return never;
    const timeout = tunnels
      .map(({ connection }) => connection)
      .filter(({ dpd }) => probesPeer(dpd))
      .map(dpdResponseTimeout);
    return exchange.waitingSince + 1000 * Math.min(...timeout);
  }

  #whyDown(tunnel: PlannedTunnel, missing: readonly Pair[], progress: TunnelProgress): Down {
    const logged = this.diagnosis.failureOf(tunnel, progress.failuresSince);
    const mayBeOld = progress.olderNegotiation && logged?.reason !== 'peer_unreachable';
    const failure = (mayBeOld ? undefined : logged) ?? progress.refusal ?? progress.closeReason;
    // With too many pairs for a child each, nothing asks again for those that the peer left out of the combined child.
    const unrequested = !failure && missing.length < tunnel.pairs.length && !missing[0]?.child;
    return whyDown(tunnel, missing, unrequested ? down('selector_mismatch') : failure);
  }
}

function keyOf(tunnel: PlannedTunnel): string {
  return Object.keys(tunnel.children).join();
}

function isNegotiating(tunnel: PlannedTunnel, sas: readonly IkeSa[]): boolean {
  return sas.some((sa) =>
    sa.phase === 'connecting'
      ? sa.initiator && sa.name === tunnel.ike
      : sa.phase === 'established' && sa.makingChild && peerOfIke(sa.name) === peerOfIke(tunnel.ike),
  );
}

function childrenToStart(tunnel: PlannedTunnel, missing: readonly Pair[]): string[] {
  if (tunnel.combinedChild && missing.length === tunnel.pairs.length) return [tunnel.combinedChild];
  return missing.flatMap((pair) => pair.child ?? []);
}
