/**
 * Reads why tunnels fail from pluto's log, because it reports failures in no other way.
 *
 * Each failure is recorded with its time, under the name of the conn or the peer that it concerns, or else under the
 * peer's address. The log never decides whether a tunnel is up, so a line that is missed or reworded only makes a
 * reason less precise.
 */
import { type Down, down } from '../../../model/status.js';
import {
  REJECTED,
  remember,
  SA_REFUSED,
  settingsRefused,
  startRefused,
  WRONG_IDENTITY,
  WRONG_KEY,
} from '../failures.js';
import { peerOfConn } from '../sa-names.js';
import type { Pair, PlannedTunnel } from './plan.js';

const LINE = /^[^"]*?: (?:ERROR: )?(?:"([^"]+)"(?: #(\d+))?|packet from \[?([\da-f.:]+?)\]?:\d+): (.*)$/;

const FAILURE_PATTERNS: readonly (readonly [RegExp, Down])[] = [
  [/computed hash does not match|received Hash Payload does not match|probable authentication failure/, WRONG_KEY],
  [/\(mismatch of preshared secrets\?\)|payload has an unknown value|malformed payload in packet/, WRONG_KEY],
  // Version 5 logs no cause when it refuses an unknown identity. For a wrong key it logs one of the lines above first.
  [/^responding to .* AUTHENTICATION_FAILED/, WRONG_IDENTITY],
  [/(rejected by peer:|payload:?|notification) AUTHENTICATION_FAILED/, REJECTED],
  [/[Pp]eer ID '.*' mismatched|no suitable connection for peer|we require .*peer to have ID/, WRONG_IDENTITY],
  [/NO_PROPOSAL_CHOSEN|no local proposal matches|no acceptable (Oakley Transform|Proposal)/, down('proposal_mismatch')],
  [
    /TS_UNACCEPTABLE|INVALID_ID_INFORMATION|cannot respond to IPsec SA request|compatible Traffic Selectors/,
    down('selector_mismatch'),
  ],
  [/netlink response for Add SA|setup_half_ipsec_sa\(\) hit fail/, SA_REFUSED],
  [/liveness action|DPD: No response|DPD action|timeout exceeded after/, down('peer_unreachable')],
];

const RETRANSMISSION = /(?:retransmission|retransmitting .*); will wait ([\d.]+) (?:second|minute)/;
const START_REFUSED = /^(we cannot identify ourselves with either end|cannot initiate)/;
const SA_CHANGE = /established|deleting|Delete SA|received DELETE|expired/i;

interface Failure {
  readonly state: Down;
  readonly at: number;
}

export class Diagnosis {
  /** By the name of a conn or a peer, or by address for a request that matched no conn. */
  readonly #failures = new Map<string, Failure>();
  /** The SAs on which something has failed. */
  readonly #failedSas = new Map<string, true>();
  readonly #refusals = new Map<string, Down>();

  /** Reads one line of the log. Returns true if it may call for an action or change a reason. */
  read(line: string, now: number): boolean {
    const [, conn, id, address, message] = LINE.exec(line) ?? [];
    if (message === undefined) return false;
    const fail = (state: Down, subject = conn ? peerOfConn(conn) : address): true => {
      remember(this.#failures, subject ?? '', { state, at: now });
      return true;
    };
    const refusal = /^failed to add (?:IKEv\d )?connection: (.*)/.exec(message)?.[1];
    if (conn && refusal) remember(this.#refusals, conn, settingsRefused(refusal));
    // In version 4, whack's exit status does not show this.
    if (conn && START_REFUSED.test(message)) return fail(startRefused(message), conn);

    // What follows a failure on one SA is its consequence, not another cause.
    if (id && this.#failedSas.has(id)) return SA_CHANGE.test(message);
    if (Number(RETRANSMISSION.exec(message)?.[1]) >= 1) return fail(down('peer_unreachable'));
    const state = FAILURE_PATTERNS.find(([pattern]) => pattern.test(message))?.[1];
    if (!state) return conn !== undefined && SA_CHANGE.test(message);
    if (id) remember(this.#failedSas, id, true);
    return fail(state, ['proposal_mismatch', 'selector_mismatch'].includes(state.reason) ? conn : undefined);
  }

  hasFailed(saId: string): boolean {
    return this.#failedSas.has(saId);
  }

  refusalOf(conn: string): Down {
    return this.#refusals.get(conn) ?? settingsRefused('its log says why');
  }

  /** The latest failure that concerns these pairs of the tunnel, if there was one after `since`. */
  failureOf(tunnel: PlannedTunnel, pairs: readonly Pair[], since: number): Down | undefined {
    const subjects = [...pairs.flatMap(({ conn }) => [conn, peerOfConn(conn)]), tunnel.peerAddress];
    const failures = subjects.flatMap((subject) => this.#failures.get(subject) ?? []).filter(({ at }) => at > since);
    return failures.sort((a, b) => b.at - a.at)[0]?.state;
  }
}
