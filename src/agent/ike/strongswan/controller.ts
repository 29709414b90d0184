/**
 * Decides, from charon's SAs, what each tunnel's state is and which SAs to close or initiate. It does no I/O.
 *
 * The daemon does not close SAs whose configuration has gone, never retries after some refusals, and has one IKEv2
 * timeout for all peers. So the agent closes the SAs whose names are not in the plan, once they have been replaced. It
 * also enforces each tunnel's DPD timeout, and initiates with a backoff. A tunnel is ACTIVE only if an SA with one of its
 * current names carries each of its subnet pairs, and it is shown only failures from after it got those names.
 */
import type { Verdict } from '../../../ipsec/pki/trust.js';
import { probesPeer } from '../../../model/connection-rules.js';
import { identityKey } from '../../../model/identity.js';
import { down, REPLACING, type TunnelState } from '../../../model/status.js';
import { LONGEST_BACKOFF_MS } from '../../../runtime/backoff.js';
import { groupBy } from '../../../runtime/group-by.js';
import type { Observation } from '../engine.js';
import { startRefused } from '../failures.js';
import { dpdResponseTimeout } from '../planning.js';
import { Replacement } from '../replacement.js';
import { connectionIdOfChild, peerOfIke, withoutPfsIndex, withPfsIndex } from '../sa-names.js';
import type { Pair } from './children.js';
import { Diagnosis } from './diagnosis.js';
import { duplicatesAmong } from './duplicates.js';
import type { Plan, PlannedTunnel } from './plan.js';
import { Progress } from './progress.js';
import { activeChildren, type ChildSa, type IkeSa, isOwnChild, missingPairs, outdated, touches } from './sas.js';

/** A peer that stops answering halfway has probably forgotten the exchange. */
const HALF_OPEN_TIMEOUT_MS = 15_000;
/** A peer that has made a second IKE SA on purpose closes the first by itself. */
const DUPLICATE_MS = 1000;
/** Closing an SA is done in the background, and not every closure raises an event. */
export const AFTER_CLOSING_MS = 5;
const NEVER = Number.POSITIVE_INFINITY;

export type Action =
  | { readonly kind: 'close-ike' | 'close-child'; readonly id: string }
  | { readonly kind: 'initiate'; readonly ike: string; readonly child: string };

export interface Decision extends Observation {
  readonly actions: readonly Action[];
  /** By connection id, for tunnels that are up but whose last rekey was refused. */
  readonly rekeyRefusals: ReadonlyMap<string, string>;
  /** The addresses of the IKEv2 peers whose SAs are being replaced. */
  readonly replacing: readonly string[];
}

export class Controller {
  readonly diagnosis = new Diagnosis();
  /**
   * By the names of a tunnel's children, so that a tunnel whose settings change starts with no failures and no backoff.
   */
  #progress = new Map<string, Progress>();
  /** By id, when each IKE SA that repeats another is to be closed. */
  #duplicates = new Map<string, number>();
  #salt = '';

  /** Whether a tunnel that was up seems not to be. */
  seemsDown(plan: Plan, sas: readonly IkeSa[]): boolean {
    return plan.tunnels.some(
      (tunnel) => this.#progress.get(tunnel.joinedNames)?.up && missingPairs(tunnel, sas).length > 0,
    );
  }

  /** By connection id, how often the peer has refused its IPsec algorithms since it was last up. */
  countRefusals(): Map<string, number> {
    const tryingGroups = [...this.#progress.values()].filter(({ tunnel }) => tunnel.pfsIndex !== undefined);
    return new Map(tryingGroups.map((progress) => [progress.tunnel.connection.id, progress.countRefusals()]));
  }

  /** The daemon refused to initiate this child. */
  noteRefusal(child: string, message: string, began: number): void {
    for (const progress of this.#progress.values())
      if (isOwnChild(progress.tunnel, withoutPfsIndex(child))) progress.refused(startRefused(message), began);
  }

  /** Closes the tunnels' SAs, and forgets their failures. An IKE SA that another tunnel uses is kept. */
  reset(tunnels: readonly PlannedTunnel[], sas: readonly IkeSa[]): Action[] {
    const ids = new Set(tunnels.map(({ connection }) => connection.id));
    for (const [key, { tunnel }] of this.#progress) if (ids.has(tunnel.connection.id)) this.#progress.delete(key);
    return sas.flatMap((sa): Action[] => {
      const own = sa.children.filter(
        ({ name }) => ids.has(connectionIdOfChild(name)) || tunnels.some(({ copies }) => copies?.has(name)),
      );
      if (own.length < sa.children.length) return own.map(closeChild);
      return own.length > 0 || tunnels.some(({ ike }) => ike === sa.name) ? [closeIke(sa)] : [];
    });
  }

  /** `verdicts` are those on the peers' certificates, by the id of an IKE SA. */
  decide(
    plan: Plan,
    listed: readonly IkeSa[],
    now: number,
    mayInitiate: boolean,
    verdicts: ReadonlyMap<string, Verdict> = new Map(),
  ): Decision {
    const all = this.#updateProgress(plan, listed, now);
    const old = this.#oldChildren(all, plan, listed, now);
    const stale = outdated(plan, listed, new Set([...old.values()].flat().map(({ uniqueid }) => uniqueid)));
    const untrusted = listed.filter(({ id }) => verdicts.get(id)?.fault);
    const closing = new Set([...stale.ikes, ...untrusted]);
    const times = [...old.keys()].map(({ replacement }) => replacement?.endsAt ?? NEVER).filter((at) => at > now);
    const repeated = duplicatesAmong(listed.filter((sa) => !closing.has(sa)));
    this.#duplicates = new Map(repeated.map(({ id }) => [id, this.#duplicates.get(id) ?? now + DUPLICATE_MS]));
    for (const sa of listed) {
      const deadline = Math.min(this.#deadline(plan, sa, listed), this.#duplicates.get(sa.id) ?? NEVER);
      if (deadline <= now) closing.add(sa);
      else times.push(deadline);
    }
    if (closing.size > 0) times.push(now + AFTER_CLOSING_MS);
    const sas = listed.filter((sa) => !closing.has(sa));

    const states = new Map<string, TunnelState>(plan.refused);
    const rekeyRefusals = new Map<string, string>();
    const starts: Action[][] = [];
    for (const progress of all) {
      const { tunnel } = progress;
      const { id, initiator } = tunnel.connection;
      const theirs = sas.filter(
        (sa) => !sa.initiator && sa.phase === 'established' && peerOfIke(sa.name) === peerOfIke(tunnel.ike),
      );
      progress.noteIkeSas(
        theirs.map((sa) => sa.id),
        now,
      );
      const missing = missingPairs(tunnel, sas);
      if (missing.length === 0) {
        const ids = activeChildren(sas, tunnel).map(({ sa, child }) => `${sa.id} ${child.uniqueid}`);
        const refusal = progress.noteUp(ids.join(), plan.tunnels, now);
        if (refusal) rekeyRefusals.set(id, refusal);
        if (tunnel.otherKey) this.#progress.delete(tunnel.otherKey.joinedNames);
        states.set(id, { status: 'ACTIVE' });
        continue;
      }
      if (progress.up && missingPairs(tunnel, listed).length === 0) progress.closeReason = down('peer_unreachable');
      const ended = untrusted.find(({ name }) => peerOfIke(name) === peerOfIke(tunnel.ike));
      if (ended) progress.closeReason = verdicts.get(ended.id)?.fault;
      progress.up = false;
      const children = childrenToStart(tunnel, missing, sas);
      const upByOtherKey = tunnel.otherKey && missingPairs(tunnel.otherKey, sas).length === 0;
      const state = progress.whyDown(missing, children.length === 0, plan.tunnels);
      const waiting = state.reason === 'negotiating' || state.reason === 'waiting_for_peer';
      states.set(id, upByOtherKey ? { status: 'ACTIVE' } : waiting && old.has(progress) ? REPLACING : state);

      // A response-only tunnel is never started, but one that is up is replaced. Nothing is initiated while an IKE SA is
      // being closed, as the daemon would reuse it for the new child.
      const mayStart = initiator === 'bi-directional' || (old.has(progress) && canReach(tunnel, sas));
      if (!mayStart || closing.size > 0 || !mayInitiate) continue;
      if (isNegotiating(tunnel, sas)) {
        times.push(now + (sas.some((sa) => sa.name === tunnel.ike && sa.answered) ? 1000 : LONGEST_BACKOFF_MS));
        continue;
      }
      if (progress.dueAt <= now) {
        starts.push(children.map((child) => ({ kind: 'initiate', ike: tunnel.ike, child })));
        progress.attempted(now);
      }
      times.push(progress.dueAt);
    }
    // An IKE SA makes its children one after another, so a small tunnel does not wait for a large one.
    const initiations = starts.sort((a, b) => a.length - b.length).flat();
    const actions = [...[...closing].map(closeIke), ...stale.children.map(closeChild), ...initiations];
    const replaced = [...old].flatMap(([{ up, tunnel }, children]) =>
      up || tunnel.connection.ike.version === 'v1' ? [] : children,
    );
    const parents = sas.filter((sa) => sa.children.some((child) => replaced.includes(child)));
    const replacing = [...new Set(parents.map(({ fields }) => String(fields['remote-host'])))];
    return { states, actions, rekeyRefusals, replacing, recheckInMs: Math.min(...times) - now };
  }

  /** Gives each tunnel's progress, which is new if its settings are. */
  #updateProgress(plan: Plan, sas: readonly IkeSa[], now: number): Progress[] {
    const earlier = this.#progress;
    // With another salt, another host has had the gateway's address, and the peers have dropped the old SAs.
    const sameSalt = plan.salt === this.#salt;
    const before = new Map([...earlier.values()].map((each) => [each.tunnel.connection.id, each]));
    [this.#progress, this.#salt] = [new Map(), plan.salt];
    return plan.tunnels.map((tunnel) => {
      const known = earlier.get(tunnel.joinedNames);
      const progress = known ?? new Progress(tunnel, this.diagnosis, now, isNegotiating(tunnel, sas));
      const former = before.get(tunnel.connection.id);
      if (!known && sameSalt && former && isSamePeer(former.tunnel, tunnel)) {
        // One change after another does not keep the oldest SAs for longer.
        const unfinished = former.replacement && former.replacement.endsAt > now && !former.up;
        progress.replacement = unfinished ? former.replacement : new Replacement(now);
      }
      progress.tunnel = tunnel;
      if (progress.olderNegotiation && !isNegotiating(tunnel, sas)) progress.endOlderNegotiation(now);
      const ofOtherKey = tunnel.otherKey && earlier.get(tunnel.otherKey.joinedNames);
      for (const each of ofOtherKey ? [ofOtherKey, progress] : [progress])
        this.#progress.set(each.tunnel.joinedNames, each);
      return progress;
    });
  }

  /** The child SAs that are not in the plan, and that stay for now because their tunnels have no new ones yet. */
  #oldChildren(all: readonly Progress[], plan: Plan, sas: readonly IkeSa[], now: number): Map<Progress, ChildSa[]> {
    const carrying = groupBy(activeChildren(sas), ({ child }) => connectionIdOfChild(child.name));
    const kept = new Map<Progress, ChildSa[]>();
    for (const progress of all) {
      const { tunnel, replacement } = progress;
      const children = (carrying.get(tunnel.connection.id) ?? []).map(({ child }) => child);
      const old = children.filter(({ name }) => !isOwnChild(tunnel, name));
      if (old.length === 0) continue;
      const missing = missingPairs(tunnel, sas);
      const needed = old.filter((child) => missing.some((pair) => touches(child, pair)));
      const ofOtherKey = needed.filter(({ name }) => tunnel.otherKey && isOwnChild(tunnel.otherKey, name));
      if (ofOtherKey.length > 0) progress.replacement = new Replacement(now);
      else if (needed.length === 0) replacement?.succeeded(now);
      else if (!canReach(tunnel, sas) || hasBeenRefused(progress, plan, sas)) replacement?.failed(now);
      const spared = ofOtherKey.length > 0 ? ofOtherKey : replacement && replacement.endsAt > now ? old : [];
      if (spared.length > 0) kept.set(progress, spared);
    }
    return kept;
  }

  /** The time at which the IKE SA is closed, unless the peer answers first. */
  #deadline(plan: Plan, sa: IkeSa, sas: readonly IkeSa[]): number {
    const exchange = this.diagnosis.exchangeOf(sa.id);
    if (sa.phase === 'connecting' && sa.initiator) {
      if (exchange?.undecryptable) return 0;
      if (sa.answered) return (exchange?.waitingSince ?? NEVER) + HALF_OPEN_TIMEOUT_MS;
      // If the peer has established the tunnel meanwhile, this attempt would only duplicate it.
      const duplicate = sas.some(
        (other) => other.name === sa.name && other.phase === 'established' && Number(other.id) > Number(sa.id),
      );
      return duplicate ? 0 : NEVER;
    }
    // In IKEv1 the daemon enforces the DPD timeout itself, except while it reauthenticates.
    if (sa.phase === 'connecting' || (sa.v1 && !sa.reauthenticating) || exchange?.waitingSince === undefined)
      return NEVER;
    const users = new Set(sa.children.map(({ name }) => connectionIdOfChild(name)));
    const timeouts = plan.tunnels
      .filter(({ ike, connection }) => (ike === sa.name || users.has(connection.id)) && probesPeer(connection.dpd))
      .map(({ connection }) => dpdResponseTimeout(connection));
    return exchange.waitingSince + 1000 * Math.min(...timeouts);
  }
}

const closeIke = ({ id }: IkeSa): Action => ({ kind: 'close-ike', id });
const closeChild = ({ uniqueid }: ChildSa): Action => ({ kind: 'close-child', id: uniqueid });

/** Traffic must not go on to a peer that the tenant has replaced by another. */
function isSamePeer(a: PlannedTunnel, b: PlannedTunnel): boolean {
  return a.peerAddress === b.peerAddress && identityKey(a.peerId) === identityKey(b.peerId);
}

/** A peer that calls from any address can be asked only on an IKE SA that it has made. */
function canReach({ connection, ike }: PlannedTunnel, sas: readonly IkeSa[]): boolean {
  return connection.peer.type !== 'any' || sas.some((sa) => sa.name === ike && sa.phase === 'established');
}

/** A request that was only lost is sent again, so silence is no refusal. Nor is that of a group if another is left. */
function hasBeenRefused(progress: Progress, plan: Plan, sas: readonly IkeSa[]): boolean {
  const { tunnel } = progress;
  const failure = progress.failure(plan.tunnels);
  if (!failure || failure.reason === 'peer_unreachable' || isNegotiating(tunnel, sas)) return false;
  return tunnel.pfsIndex === undefined && tunnel.otherKey === undefined;
}

function isNegotiating(tunnel: PlannedTunnel, sas: readonly IkeSa[]): boolean {
  return sas.some((sa) =>
    sa.phase === 'connecting'
      ? sa.initiator && sa.name === tunnel.ike
      : sa.phase === 'established' && sa.makingChild && peerOfIke(sa.name) === peerOfIke(tunnel.ike),
  );
}

/** With too many pairs for a child each, nothing asks again for those that the peer has left out of a combined child. */
function childrenToStart(tunnel: PlannedTunnel, missing: readonly Pair[], sas: readonly IkeSa[]): string[] {
  const up = new Set(activeChildren(sas, tunnel).map(({ child }) => child.name));
  const names = missing.flatMap(({ child, combined }) => {
    const together = combined && (missing.length === tunnel.pairs.length || !child) && !up.has(combined);
    return (together ? combined : child) ?? [];
  });
  const { pfsIndex } = tunnel;
  return [...new Set(names)].map((name) => (pfsIndex === undefined ? name : withPfsIndex(name, pfsIndex)));
}
