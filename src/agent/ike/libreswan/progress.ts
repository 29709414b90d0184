/** What the controller remembers of one tunnel with one set of settings, and the reasons that follow from it. */
import type { Down } from '../../../model/status.js';
import { Attempts } from '../attempts.js';
import { conflictInMainMode } from '../credential-conflicts.js';
import { MAIN_MODE_CONFLICT } from '../failures.js';
import { describeMismatch, rekeyRefused, withoutPeerValues } from '../mismatches.js';
import type { Diagnosis, Failure } from './diagnosis.js';
import type { Pair, PlannedTunnel } from './plan.js';

export class Progress extends Attempts {
  readonly #diagnosis: Diagnosis;
  #wasUp = false;
  /** The child SAs that it has while it is up, and since when it has had just those. */
  #sas = { ids: '', since: 0 };
  /** Why those could not be rekeyed. Once they have expired, it is shown until the daemon logs a failure. */
  #rekeyFailure: Down | undefined;

  constructor(diagnosis: Diagnosis, now: number) {
    super(now);
    this.#diagnosis = diagnosis;
  }

  /**
   * `ids` change whenever one of the tunnel's SAs is replaced. Returns a warning if a rekey has been refused since.
   * `all` are the daemon's tunnels.
   */
  noteUp(tunnel: PlannedTunnel, ids: string, all: readonly PlannedTunnel[], now: number): string | undefined {
    if (ids !== this.#sas.ids) this.#sas = { ids, since: now };
    this.#wasUp = true;
    this.succeeded(now);
    const failure = this.#diagnosis.latestFailure(connsOf(tunnel.pairs), this.#sas.since);
    // The log does not say that a refused child was to replace another. But this conn has one, so a rekey fails too.
    const { phase, rekey } = failure?.request ?? {};
    const refused = failure?.state.reason === 'proposal_mismatch' && (phase === 2 || rekey);
    this.#rekeyFailure = refused ? this.#describe(tunnel, failure, all) : undefined;
    return this.#rekeyFailure && rekeyRefused(this.#rekeyFailure);
  }

  /** The latest failure that concerns the tunnel's `missing` pairs, if there is one. */
  failure(tunnel: PlannedTunnel, missing: readonly Pair[], all: readonly PlannedTunnel[]): Down | undefined {
    const latest = (subjects: readonly string[]): Failure | undefined =>
      this.#diagnosis.latestFailure(subjects, this.failuresSince);
    const own = latest([...connsOf(missing), tunnel.peer, tunnel.peerAddress]);
    // Until it knows a caller's identity, the daemon uses any conn to that address, and logs a failure for that one.
    const atAddress = all.filter(({ peerAddress }) => peerAddress === tunnel.peerAddress);
    const last = tunnel.connection.peer.type === 'any' ? undefined : latest(atAddress.map(({ peer }) => peer));
    const call = last?.request.byPeer && last.request.phase === 1 && last.at >= (own?.at ?? 0) ? last : undefined;
    const wrongKey = call?.state.reason === 'authentication_failed';
    if (wrongKey && atAddress.some((other) => conflictInMainMode(tunnel, other))) return MAIN_MODE_CONFLICT;
    // A refused certificate may be logged for any conn to `%any`, so with several the log does not say whose it was.
    const ofCertificate = own?.caller && own.state.reason.startsWith('peer_certificate');
    const mayBeAnothers = ofCertificate && atAddress.some(({ peer }) => peer !== tunnel.peer);
    const failure = call?.state.reason === 'identity_mismatch' ? call : mayBeAnothers ? undefined : own;
    return failure ? this.#describe(tunnel, failure, all) : (this.refusal ?? this.#rekeyFailure);
  }

  #describe(tunnel: PlannedTunnel, { state, request }: Failure, all: readonly PlannedTunnel[]): Down {
    const { connection, peerAddress, peer } = tunnel;
    // The daemon chooses a conn by the address, then by the identity, and by the selectors before it compares the
    // algorithms of a child.
    const mayBeMeant = (other: PlannedTunnel): boolean =>
      request.phase === 2
        ? state.reason === 'selector_mismatch' && other.peer === peer
        : other.peerAddress === peerAddress;
    const own = !all.some((other) => other.connection.id !== connection.id && mayBeMeant(other));
    const onlyPfsDiffers = request.lacksPfs || (this.#wasUp && connection.ike.version === 'v2');
    return describeMismatch(state, own ? request : withoutPeerValues(request), connection, onlyPfsDiffers);
  }
}

function connsOf(pairs: readonly Pair[]): string[] {
  return pairs.flatMap(({ conns }) => conns);
}
