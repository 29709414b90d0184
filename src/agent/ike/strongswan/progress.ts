/** What the controller remembers of one tunnel with one set of settings, and the reasons that follow from it. */
import { type Down, down } from '../../../model/status.js';
import { Attempts } from '../attempts.js';
import { conflictInMainMode } from '../credential-conflicts.js';
import { MAIN_MODE_CONFLICT } from '../failures.js';
import { describeMismatch, rekeyRefused, withoutPeerValues } from '../mismatches.js';
import { whyDown } from '../planning.js';
import type { Replacement } from '../replacement.js';
import { peerOfIke } from '../sa-names.js';
import type { Pair } from './children.js';
import type { Diagnosis, Failure } from './diagnosis.js';
import type { PlannedTunnel } from './plan.js';

export class Progress extends Attempts {
  up = false;
  /** Why its SA has ended. It is shown until the daemon logs a failure. */
  closeReason: Down | undefined;
  /**
   * Set while a negotiation with the peer lasts that began before the tunnel had these settings. It may ask for the old
   * selectors or algorithms, and in IKEv1 the log does not say which child was refused.
   */
  olderNegotiation: boolean;
  /** Set if these settings replace others whose SAs may be up. */
  replacement: Replacement | undefined;
  /** As last planned. */
  tunnel: PlannedTunnel;
  readonly #diagnosis: Diagnosis;
  #wasUp = false;
  /** The SAs that it has while it is up, and since when it has had just those. */
  #sas = { ids: '', since: 0 };
  #refusals = 0;
  /** The time of the last attempt, until its refusal has been counted. */
  #uncountedSince: number | undefined;

  constructor(tunnel: PlannedTunnel, diagnosis: Diagnosis, now: number, negotiating: boolean) {
    super(now);
    this.tunnel = tunnel;
    this.#diagnosis = diagnosis;
    this.olderNegotiation = negotiating;
  }

  endOlderNegotiation(now: number): void {
    this.olderNegotiation = false;
    this.failuresSince = now;
  }

  override attempted(now: number): void {
    super.attempted(now);
    this.#uncountedSince = now;
  }

  /** How many attempts the peer has refused for their IPsec algorithms, since the tunnel was last up. */
  countRefusals(): number {
    const failure = this.#uncountedSince === undefined ? undefined : this.#failureSince(this.#uncountedSince);
    if (failure?.state.reason === 'proposal_mismatch' && failure.phase === 2 && !failure.byPeer)
      [this.#refusals, this.#uncountedSince] = [this.#refusals + 1, undefined];
    return this.#refusals;
  }

  /** `ids` change whenever one of the tunnel's SAs is replaced. Returns a warning if a rekey has been refused since. */
  noteUp(ids: string, all: readonly PlannedTunnel[], now: number): string | undefined {
    if (ids !== this.#sas.ids) this.#sas = { ids, since: now };
    [this.up, this.#wasUp, this.#refusals, this.#uncountedSince] = [true, true, 0, undefined];
    this.succeeded(now);
    const failure = this.#failureSince(this.#sas.since);
    const refused = failure?.rekey && failure.state.reason === 'proposal_mismatch';
    // The daemon does not log which child the peer wanted to rekey.
    const own = refused && (failure.phase === 1 || this.#isOwn(failure, all));
    this.closeReason = own ? this.#describe(failure, all) : undefined;
    return this.closeReason && rekeyRefused(this.closeReason);
  }

  /** The latest failure of these settings, if there is one. `all` are the daemon's tunnels. */
  failure(all: readonly PlannedTunnel[]): Down | undefined {
    const logged = this.#failureSince(this.failuresSince);
    const mayBeOld = this.olderNegotiation && logged?.state.reason !== 'peer_unreachable';
    return (logged && !mayBeOld ? this.#describe(logged, all) : undefined) ?? this.refusal;
  }

  whyDown(missing: readonly Pair[], unrequested: boolean, all: readonly PlannedTunnel[]): Down {
    const failure = this.failure(all) ?? this.closeReason;
    return whyDown(this.tunnel, missing, failure ?? (unrequested ? down('selector_mismatch') : undefined));
  }

  #failureSince(since: number): Failure | undefined {
    const { childNames, inherited, ike, peerAddress } = this.tunnel;
    return this.#diagnosis.latestFailure(childNames.concat(inherited, peerOfIke(ike), peerAddress), since);
  }

  #isOwn({ subject }: Failure, all: readonly PlannedTunnel[]): boolean {
    return !this.#others(all).some(({ ike, peerAddress }) => [peerOfIke(ike), peerAddress].includes(subject));
  }

  #describe(failure: Failure, all: readonly PlannedTunnel[]): Down {
    const { connection, peerAddress } = this.tunnel;
    const wrongKey = failure.state.reason === 'authentication_failed' && failure.subject === peerAddress;
    if (wrongKey && all.some((other) => conflictInMainMode(this.tunnel, other))) return MAIN_MODE_CONFLICT;
    const known = this.#isOwn(failure, all) ? failure : withoutPeerValues(failure);
    return describeMismatch(failure.state, known, connection, this.#wasUp && connection.ike.version === 'v2');
  }

  #others(all: readonly PlannedTunnel[]): PlannedTunnel[] {
    return all.filter(({ connection }) => connection.id !== this.tunnel.connection.id);
  }
}
