/**
 * Reads why tunnels fail from pluto's log, because it reports failures in no other way.
 *
 * Each failure is recorded with its time, under the name of the conn or the peer that it concerns, or else under the
 * peer's address. The log never decides whether a tunnel is up, so a line that is missed or reworded only makes a
 * reason less precise.
 */
import { type Down, down } from '../../../model/status.js';
import { RecentMap } from '../../../runtime/recent-map.js';
import {
  EXPIRED,
  NO_CERTIFICATE,
  NO_PPK,
  NOT_FOR_SIGNING,
  REVOKED,
  UNTRUSTED,
  UNWANTED_PPK,
  WRONG_NAME,
  WRONG_SIGNATURE,
} from '../certificate-failures.js';
import { REJECTED, SA_REFUSED, settingsRefused, startRefused, WRONG_IDENTITY, WRONG_KEY } from '../failures.js';
import { LoggedFailures, MAX_FROM_LOG } from '../logged-failures.js';
import { peerOfConn } from '../sa-names.js';
import { LoggedRequests, type Request } from './requests.js';

const OTHER_KEY_TYPE = down(
  'unsupported_on_host',
  'With an ECDSA certificate, Libreswan takes only a peer that has one too; give the gateway an RSA key, or use strongSwan.',
);

const LINE =
  /^[^"]*?: (?:ERROR: )?(?:"([^"]+)"(?:\[\d+\] ([\da-f.:]+?))?(?: #(\d+))?|packet from \[?([\da-f.:]+?)\]?:\d+): (.*)$/;

/** Version 5 logs no cause when it refuses a peer's identity. For any other cause it logs a line first. */
const REFUSING_PEER = /^responding to .* AUTHENTICATION_FAILED/;
/** Version 5 logs this cause only after its answer, NO_PROPOSAL_CHOSEN. */
const PPK_NOT_OFFERED = /^connection has ppk=insist but/;

const FAILURE_PATTERNS: readonly (readonly [RegExp, Down])[] = [
  [/SEC_ERROR_EXPIRED_(ISSUER_)?CERTIFICATE|[Cc]ertificate has expired/, EXPIRED],
  [/SEC_ERROR_REVOKED_CERTIFICATE|[Cc]ertificate has been revoked/, REVOKED],
  [/^(NSS )?ERROR: .*(SEC_ERROR_INADEQUATE|key usage inadequate)/, NOT_FOR_SIGNING],
  [
    /^(NSS )?ERROR: .* certificate .* invalid|^X509: [Cc]ertificate (payload )?rejected|decoding certificate payload .* failed/,
    UNTRUSTED,
  ],
  [/authentication failed[;:] .*(subjectAltName|does not match expected)/, WRONG_NAME],
  [
    /peer attempted \S+ authentication but we want|no certificate matched|no (RSA|ECDSA) public key known/,
    NO_CERTIFICATE,
  ],
  [/peer authentication requires policy/, OTHER_KEY_TYPE],
  [/[Ss]ignature check .*failed|authentication failed: using \S+ with .* tried/, WRONG_SIGNATURE],
  [/PPK_ID not found and connection requires|connection has ppk=insist|requires PPK|does not support PPK/, NO_PPK],
  [/received PPK_IDENTITY but connection does not allow/, UNWANTED_PPK],
  [/computed hash does not match|received Hash Payload does not match|probable authentication failure/, WRONG_KEY],
  [/\(mismatch of preshared secrets\?\)|payload has an unknown value|malformed payload in packet/, WRONG_KEY],
  [REFUSING_PEER, WRONG_IDENTITY],
  [/(rejected by peer:|payload:?|notification) AUTHENTICATION_FAILED/, REJECTED],
  [/[Pp]eer ID '.*' mismatched|no suitable connection for peer|we require .*peer to have ID/, WRONG_IDENTITY],
  [
    /NO_PROPOSAL_CHOSEN|no local proposal matches|we require PFS|no acceptable (Oakley Transform|Proposal)/,
    down('proposal_mismatch'),
  ],
  [
    /TS_UNACCEPTABLE|INVALID_ID_INFORMATION|cannot respond to IPsec SA request|compatible Traffic Selectors/,
    down('selector_mismatch'),
  ],
  [/netlink response for Add SA|setup_half_ipsec_sa\(\) hit fail/, SA_REFUSED],
  [/liveness action|DPD: No response|DPD action|timeout exceeded after/, down('peer_unreachable')],
];

const RETRANSMISSION = /(?:retransmission|retransmitting .*); will wait ([\d.]+) (?:second|minute)/;
const START_REFUSED = /^(we cannot identify ourselves with either end|cannot initiate)/;
/** This is logged for the IKE SA, whose conn may be another than the child's. The child's own line comes first. */
const REFUSING_CHILD = /^responding to (IKE_AUTH|CREATE_CHILD_SA) .* NO_PROPOSAL_CHOSEN/;
/** When an IKEv2 peer deletes a child alone, version 4 logs only that child's `traffic information`. */
const SA_CHANGE = /established|deleting|Delete SA|received DELETE|expired|traffic information/i;

export interface Failure {
  readonly state: Down;
  readonly at: number;
  readonly request: Request;
  /** For a conn to `%any`, the address that the peer has called from. */
  readonly caller: string | undefined;
}

export class Diagnosis {
  /** By the name of a conn or a peer, or by address for a request that matched no conn. */
  readonly #failures = new LoggedFailures<Failure>();
  /** The SAs on which something has failed. */
  readonly #failedSas = new RecentMap<true>(MAX_FROM_LOG);
  readonly #refusals = new RecentMap<Down>(MAX_FROM_LOG);
  readonly #requests = new LoggedRequests();
  #lastLineFailed = false;
  #hasFoundNoRoots = false;

  /** Whether a peer has sent a certificate before the daemon had any CA. It then does not see those that it is given. */
  get hasFoundNoRoots(): boolean {
    return this.#hasFoundNoRoots;
  }

  /** Reads one line of the log. Returns true if it may call for an action or change a reason. */
  read(line: string, now: number): boolean {
    const [, conn, caller, id, address, message] = LINE.exec(line) ?? [];
    if (message === undefined) return false;
    if (message.startsWith('no Certificate Authority in NSS')) {
      this.#hasFoundNoRoots = true;
      return true;
    }
    // IKEv1 logs its answer to a refused request without the SA, and with less to say than the line before.
    const isAnswer = this.#lastLineFailed && !conn && message.startsWith('sending notification');
    this.#lastLineFailed = false;
    if (isAnswer) return false;
    const request = id && conn ? this.#requests.read(id, conn, message) : {};
    const fail = (state: Down, subject = conn ? peerOfConn(conn) : address): true => {
      this.#failures.add(subject ?? '', { state, at: now, request, caller });
      this.#lastLineFailed = true;
      return true;
    };
    const refusal = /^failed to add (?:IKEv\d )?connection: (.*)/.exec(message)?.[1];
    if (conn && refusal) this.#refusals.set(conn, settingsRefused(refusal));
    // In version 4, whack's exit status does not show this.
    if (conn && START_REFUSED.test(message)) return fail(startRefused(message), conn);

    // What follows a failure on one SA is its consequence, not another cause, except for a missing PPK.
    if (id && this.#failedSas.has(id))
      return PPK_NOT_OFFERED.test(message) ? fail(NO_PPK, caller ?? conn) : SA_CHANGE.test(message);
    if (Number(RETRANSMISSION.exec(message)?.[1]) >= 1) return fail(down('peer_unreachable'));
    const state = failureIn(message, request);
    if (!state) return conn !== undefined && SA_CHANGE.test(message);
    // An IKE SA outlives the refusal of a child that it has asked for.
    if (id && !request.conn) this.#failedSas.set(id, true);
    const mismatch = ['proposal_mismatch', 'selector_mismatch'].includes(state.reason);
    // Until the daemon has found a caller's identity, it uses any conn to `%any`.
    const unidentified = state === WRONG_IDENTITY || (mismatch && request.phase === 1);
    return fail(state, caller && unidentified ? caller : mismatch ? (request.conn ?? conn) : undefined);
  }

  hasFailed(saId: string): boolean {
    return this.#failedSas.has(saId);
  }

  refusalOf(conn: string): Down {
    return this.#refusals.get(conn) ?? settingsRefused('its log says why');
  }

  /** The latest failure of any of the subjects, if there was one after `since`. */
  latestFailure(subjects: readonly string[], since: number): Failure | undefined {
    return this.#failures.latest(subjects, since);
  }
}

function failureIn(message: string, { hasCertificate }: Request): Down | undefined {
  // What is in quotes is the peer's text.
  const words = message.replace(/'.*'/, "''");
  if (REFUSING_CHILD.test(words)) return undefined;
  // Once it has verified a certificate, the daemon looks for `peer_id` there, whatever the peer claims.
  if (hasCertificate && REFUSING_PEER.test(words)) return WRONG_NAME;
  return FAILURE_PATTERNS.find(([each]) => each.test(words))?.[1];
}
