/**
 * Reads why tunnels fail from charon's log events, because it reports failures in no other way.
 *
 * Each failure is recorded with its time, under the name of the child SA or the peer that it concerns, or else under
 * the peer's address. The log never decides whether a tunnel is up, so a line that is missed or reworded only makes a
 * reason less precise.
 */
import { z } from 'zod';
import { type Down, down } from '../../../model/status.js';
import { RecentMap } from '../../../runtime/recent-map.js';
import type { Message } from '../../../wire/vici/message.js';
import { algorithmsIn } from '../algorithm-names.js';
import {
  EXPIRED,
  NO_CERTIFICATE,
  NO_PPK,
  NOT_FOR_SIGNING,
  REVOKED,
  UNTRUSTED,
  WEAK,
  WRONG_NAME,
  WRONG_SIGNATURE,
} from '../certificate-failures.js';
import { ALGORITHM_MISSING, NO_SHARED_KEY, REJECTED, SA_REFUSED, WRONG_IDENTITY, WRONG_KEY } from '../failures.js';
import { LoggedFailures, MAX_FROM_LOG } from '../logged-failures.js';
import type { Mismatch } from '../mismatches.js';
import { peerOfIke } from '../sa-names.js';
import { secondsUntilRetransmission } from './settings.js';

const logEvent = z.object({ msg: z.string(), 'ikesa-name': z.string().default(''), 'ikesa-uniqueid': z.string() });

const UNDECRYPTABLE = /decryption failed\?|could not decrypt payloads/;

/** The first that matches counts. Those for the start of a line come first, as the rest of it may be the peer's text. */
const FAILURE_PATTERNS: readonly (readonly [RegExp, Down])[] = [
  [/^received AUTHENTICATION_FAILED/, REJECTED],
  [/^PPK required but|^received PPK_ID .* but require|^peer didn't use PPK/, NO_PPK],
  [/^constraint check failed: peer not authenticated by CA/, UNTRUSTED],
  [/^((RSA|ECDSA)-\d+ signatures|X.509 signature scheme \S+) not acceptable/, WEAK],
  [/^constraint requires public key authentication/, NO_CERTIFICATE],
  [/^constraint requires pre-shared key authentication/, UNTRUSTED],
  [/^no shared key found/, NO_SHARED_KEY],
  [/^IDir .* does not match|^constraint check failed: identity|^no (matching )?peer config found/, WRONG_IDENTITY],
  [
    /^received NO_PROPOSAL_CHOSEN|^received proposals unacceptable|^no (acceptable |matching )?proposal found|^no IKE config found/,
    down('proposal_mismatch'),
  ],
  [
    /^received (TS_UNACCEPTABLE|INVALID_ID_INFORMATION)|^traffic selectors .* unacceptable|^no (matching CHILD_SA config|acceptable traffic selectors) found/,
    down('selector_mismatch'),
  ],
  [/^unable to install .*(kernel|SPD|SAD)/, SA_REFUSED],
  [
    /^(configured |negotiated )?(DH group|key exchange method|(ENCRYPTION|INTEGRITY)_ALGORITHM|PSEUDO_RANDOM_FUNCTION) .* not supported/,
    ALGORITHM_MISSING,
  ],
  [/^key derivation failed/, ALGORITHM_MISSING],
  [/^DPD check timed out|^giving up after \d+ retransmits/, down('peer_unreachable')],
  [/MAC mismatched$|^calculated HASH does not match/, WRONG_KEY],
  [UNDECRYPTABLE, WRONG_KEY],
];

/**
 * What the daemon logs while it looks for the peer's public key. It may try several certificates, so one of these is a
 * failure only if it ends without a key.
 */
const CERTIFICATE_FAULTS: readonly (readonly [RegExp, Down])[] = [
  [/^(subject|issuer) certificate invalid \(valid from/, EXPIRED],
  [/^certificate was revoked on/, REVOKED],
  [/^rejecting certificate without digitalSignature/, NOT_FOR_SIGNING],
  [
    /^no issuer certificate found|^ *self-signed certificate .* is not trusted|^(maximum )?path length of|^certificate .* name constraint/,
    UNTRUSTED,
  ],
];

const REQUEST =
  /^(parsed|generating) (IKE_SA_INIT|IKE_AUTH|CREATE_CHILD_SA|ID_PROT|AGGRESSIVE|QUICK_MODE) request (.*)/;

/** What is known of the exchanges on one IKE SA. */
export interface Exchange {
  peerAddress?: string;
  /** The name of the child SA that we last requested. */
  child?: string | undefined;
  /** Whether anything has come from the peer since we last sent our request. */
  received: boolean;
  /** When the request that is still unanswered was first sent. */
  waitingSince?: number | undefined;
  /** Set if the peer's answers cannot be decrypted, so that retransmitting is useless. */
  undecryptable: boolean;
  /** Set once the peer has sent a certificate, with the first fault that the daemon has found in it. */
  certificate?: { fault?: Down | undefined };
  /** What the last request was for, and what the daemon has logged of the peer's values since. */
  request: Mismatch;
}

export interface Failure extends Mismatch {
  readonly state: Down;
  readonly at: number;
  /** What it was recorded under. */
  readonly subject: string;
}

export class Diagnosis {
  readonly #exchanges = new RecentMap<Exchange>(MAX_FROM_LOG);
  /** By the name of a child or a peer, or by address for a request that matched no configuration. */
  readonly #failures = new LoggedFailures<Failure>();

  /** Reads one log event. Returns true if it may call for an action or change a reason. */
  read(event: Message, now: number): boolean {
    const parsed = logEvent.safeParse(event);
    if (!parsed.success) return false;
    const { msg, 'ikesa-name': name, 'ikesa-uniqueid': id } = parsed.data;
    const exchange = this.#exchanges.get(id) ?? { received: false, undecryptable: false, request: {} };
    this.#exchanges.set(id, exchange);
    const fail = (state: Down, child?: string): true => {
      const subject = child ?? (name.startsWith('ike-') ? peerOfIke(name) : exchange.peerAddress) ?? '';
      this.#failures.add(subject, { ...exchange.request, state, at: now, subject });
      return true;
    };

    const sender = /^received packet: from (\S+)\[/.exec(msg)?.[1];
    if (sender) Object.assign(exchange, { peerAddress: sender, received: true });
    if (/^generating \S+ request/.test(msg)) exchange.received = false;
    if (/^parsed \S+ response/.test(msg)) exchange.waitingSince = undefined;
    if (/^parsed (CREATE_CHILD_SA|IKE_AUTH) request/.test(msg)) exchange.child = undefined;
    exchange.child = /^establishing CHILD_SA ([^\s{]+)/.exec(msg)?.[1] ?? exchange.child;
    exchange.request = requestIn(msg) ?? { ...exchange.request, ...peerValuesIn(msg) };

    const retransmission = /^(?:sending )?retransmit (\d+) of request/.exec(msg)?.[1];
    if (retransmission) {
      exchange.waitingSince = now - 1000 * secondsUntilRetransmission(Number(retransmission));
      if (!exchange.received) fail(down('peer_unreachable'));
      exchange.received = false;
      return true;
    }
    if (msg.startsWith('received end entity cert')) exchange.certificate = {};
    if (exchange.certificate)
      exchange.certificate.fault ??= CERTIFICATE_FAULTS.find(([pattern]) => pattern.test(msg))?.[1];
    // The daemon tries only certificates that have the peer's identity, and passes over the others in silence.
    if (/^no trusted \S+ public key found/.test(msg))
      return fail(exchange.certificate ? (exchange.certificate.fault ?? WRONG_NAME) : NO_CERTIFICATE);
    if (msg.startsWith('signature validation failed')) return fail(exchange.certificate?.fault ?? WRONG_SIGNATURE);
    const state = FAILURE_PATTERNS.find(([pattern]) => pattern.test(msg))?.[1];
    if (!state) return false;
    exchange.undecryptable ||= UNDECRYPTABLE.test(msg);
    const ofChild = ['proposal_mismatch', 'selector_mismatch'].includes(state.reason) && exchange.request.phase !== 1;
    return fail(state, ofChild ? exchange.child : undefined);
  }

  exchangeOf(ikeSaId: string): Readonly<Exchange> | undefined {
    return this.#exchanges.get(ikeSaId);
  }

  /** The latest failure of any of the subjects, if there was one after `since`. */
  latestFailure(subjects: readonly string[], since: number): Failure | undefined {
    return this.#failures.latest(subjects, since);
  }
}

function requestIn(line: string): Mismatch | undefined {
  const [, verb, type = '', payloads = ''] = REQUEST.exec(line) ?? [];
  if (!verb) return undefined;
  // Without selectors, CREATE_CHILD_SA rekeys the IKE SA.
  const forChild = type === 'QUICK_MODE' || payloads.includes(' TSi ');
  return {
    phase: forChild ? 2 : 1,
    byPeer: verb === 'parsed',
    comparesPfs: forChild && type !== 'IKE_AUTH',
    rekey: type === 'CREATE_CHILD_SA' && (!forChild || payloads.includes('N(REKEY_SA)')),
  };
}

function peerValuesIn(line: string): Mismatch | undefined {
  const proposals = /^received proposals: (.*)/.exec(line)?.[1];
  if (proposals) return { algorithms: algorithmsIn(proposals) };
  const [, ours, theirs] =
    /^looking for .*?peer configs matching [^[]*?(?:\[(.*?)\])?\.\.\.[^[]*\[(.*)\]$/.exec(line) ?? [];
  const identity = theirs ?? /^IDir '(.*)' does not match to /.exec(line)?.[1];
  if (identity) return { peerId: identity, localId: ours === '%any' ? undefined : ours };
  const [, local, peer] = /^traffic selectors (.*) === (.*) unacceptable/.exec(line) ?? [];
  const [, v1Peer, v1Local] = /^no matching CHILD_SA config found for (.*) === (.*)/.exec(line) ?? [];
  const [localCidrs, peerCidrs] = [local ?? v1Local, peer ?? v1Peer].map((list) => list?.trim().split(' '));
  return localCidrs && peerCidrs && { subnets: { local: localCidrs, peer: peerCidrs } };
}
