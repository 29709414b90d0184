/** Decides, from what BIRD shows, what a tenant is told of each BGP session and which are to be restarted. No I/O. */
import { type BgpSession, DEFAULT_HOLD_SECONDS } from '../../model/bgp.js';
import type { Warning } from '../../model/diagnostics.js';
import { type Down, down } from '../../model/status.js';
import { LONGEST_BACKOFF_MS } from '../../runtime/backoff.js';
import type { SessionStatus } from './bird/replies.js';
import type { Session } from './sessions.js';

/** How long a session may take to start once its tunnel is up, before that counts as a failure. */
const START_MS = 5000;
/** No event says that a session has got its first route or lost its last, or why a connection was refused. */
const FIRST_RECHECK_MS = 50;
const BESIDE_STATIC_MS = 1000;
/** BIRD goes on showing why a session ended for as long as its calls get no answer. After this, the silence is the cause. */
const ENDING_MS = 20_000;
const ENDINGS = /BFD|Hold timer|Administrative/;

export interface Observation extends SessionStatus {
  readonly bfdUp: boolean;
}

/** How many TCP segments had a wrong signature, none where one is needed, and one where none is expected. */
export type PasswordFaults = Readonly<Record<'wrong' | 'missing' | 'unexpected', number>>;

export interface SessionState {
  /** Why the connection is not ACTIVE, even if its SA is up. */
  readonly down: Down | undefined;
  readonly view: BgpSession;
  readonly warnings: readonly Warning[];
}

export interface Decision {
  readonly states: ReadonlyMap<string, SessionState>;
  /** Those that still have routes through a tunnel that has lost its SA. */
  readonly restarts: readonly Session[];
  readonly recheckInMs: number;
}

interface History {
  /** The settings that a session must agree on with its peer. With others, the history begins again. */
  readonly key: string;
  readonly hasSa: boolean;
  readonly established: boolean;
  readonly hadRoutes: boolean;
  /** Whether it has been established at any time since its SA came up. */
  readonly started: boolean;
  /** When it last got or lost its SA, or was established or closed. */
  readonly since: number;
  /** The counters at the first look after that. */
  readonly faults: PasswordFaults | undefined;
}

export class SessionStates {
  #histories = new Map<string, History>();

  /** `faults` may be left out while every session that has an SA is established. */
  decide(
    sessions: readonly Session[],
    seen: ReadonlyMap<string, Observation>,
    withSa: ReadonlySet<string>,
    faults: PasswordFaults | undefined,
    now: number,
  ): Decision {
    const earlier = this.#histories;
    this.#histories = new Map();
    const isFailing = ({ connectionId: id }: Session): boolean =>
      withSa.has(id) && seen.get(id)?.state !== 'established';
    // The counters do not say whose segments they were.
    const onlyOneFails = sessions.filter(isFailing).length === 1;
    const states = new Map<string, SessionState>();
    const [restarts, times]: [Session[], number[]] = [[], []];
    for (const session of sessions) {
      const { connectionId: id } = session;
      const observed = seen.get(id) ?? NOT_SEEN;
      const before = earlier.get(id);
      const history = nextHistory(session, before, observed, withSa.has(id), faults, now);
      this.#histories.set(id, history);
      const { hasSa, established, hadRoutes, since } = history;
      // The SAs were listed before the session was read, so a session that has only just come up may have a newer SA.
      // It is restarted only if it had routes at the last pass too.
      if (!hasSa && before?.hadRoutes && hadRoutes) restarts.push(session);
      const waitMs = Math.min(Math.max(now - since, FIRST_RECHECK_MS), LONGEST_BACKOFF_MS);
      if (!hasSa && hadRoutes) times.push(FIRST_RECHECK_MS);
      if (hasSa && (!established || observed.learned === 0 || observed.recovering)) times.push(waitMs);
      if (hasSa && !established && now < since + START_MS) times.push(since + START_MS - now);
      if (hasSa && session.besideStatic) times.push(BESIDE_STATIC_MS);
      const fault = onlyOneFails ? risenFault(history.faults, faults) : undefined;
      const isOld = ENDINGS.test(observed.lastError ?? '') && now >= since + ENDING_MS;
      const present = isOld ? { ...observed, lastError: null } : observed;
      states.set(id, {
        down: established ? undefined : whyDown(session, present, fault, !history.started && now < since + START_MS),
        view: viewOf(session, hasSa ? observed : { ...observed, state: 'idle' }),
        warnings: established ? warningsOf(session, observed, now - since) : [],
      });
    }
    return { states, restarts, recheckInMs: Math.min(...times) };
  }

  /** These sessions begin again, so that they are not up yet is no failure. */
  forget(connectionIds: Iterable<string>): void {
    for (const id of connectionIds) this.#histories.delete(id);
  }
}

const NOT_SEEN: Observation = {
  state: 'idle',
  changedAt: 0,
  lastError: null,
  learned: 0,
  rejected: 0,
  advertised: 0,
  atImportLimit: false,
  atReceiveLimit: false,
  recovering: false,
  bfdUp: false,
};

function nextHistory(
  { localAddress, peerAddress, local_asn, peer_asn, password }: Session,
  earlier: History | undefined,
  { state, learned }: Observation,
  hasSa: boolean,
  faults: PasswordFaults | undefined,
  now: number,
): History {
  const key = JSON.stringify([localAddress, peerAddress, local_asn, peer_asn, password]);
  const established = state === 'established';
  const before = earlier?.key === key && earlier.hasSa === hasSa ? earlier : undefined;
  const unchanged = before?.established === established ? before : undefined;
  return {
    key,
    hasSa,
    established,
    hadRoutes: established || learned > 0,
    started: established || (before?.started ?? false),
    since: unchanged?.since ?? now,
    faults: unchanged?.faults ?? faults,
  };
}

function risenFault(before?: PasswordFaults, now?: PasswordFaults): keyof PasswordFaults | undefined {
  return before && now && (['wrong', 'missing', 'unexpected'] as const).find((kind) => now[kind] > before[kind]);
}

const PASSWORD_CAUSES = {
  wrong: 'the peer signs with another password; set the same bgp_password at both ends',
  missing: 'the peer has no password; give it the bgp_password, or remove that',
  unexpected: 'the peer has a password; set it as bgp_password',
} as const;

function whyDown(
  session: Session,
  { lastError, recovering }: Observation,
  fault: keyof PasswordFaults | undefined,
  starting: boolean,
): Down {
  const mismatch = fault ? PASSWORD_CAUSES[fault] : mismatchOf(session, lastError ?? '');
  if (!mismatch && recovering) return down('negotiating', 'BGP is restarting, and its routes stay meanwhile.');
  if (!mismatch && starting) return down('negotiating', 'The tunnel is up, and its BGP session is starting.');
  return down('bgp_down', `The tunnel is up, but BGP is not: ${mismatch ?? failureOf(session, lastError ?? '')}.`);
}

/** The cause, if it is a mismatch of settings, which lasts until one end is reconfigured. */
function mismatchOf({ local_asn, peer_asn, version }: Session, error: string): string | undefined {
  if (error === 'BGP Error: Bad peer AS') return `the peer is not AS ${peer_asn}; correct peer_asn`;
  if (error === 'Received: Bad peer AS') return `the peer expects another AS than ${local_asn}; correct local_asn`;
  if (/capability missing|AFI/.test(error)) return `the peer does not exchange IPv${version} routes; enable that there`;
  if (error.includes('hold time')) return 'the peer refuses the hold time; raise bgp_hold_time to its own';
  if (error.includes('MD5')) return "the kernel of the router's host has no TCP MD5, which bgp_password needs";
  return undefined;
}

function failureOf({ localAddress, peerAddress, password }: Session, error: string): string {
  if (error.includes('BFD')) return 'BFD gets no answer from the peer; check the path to it';
  if (error.includes('Hold timer'))
    return 'the peer has fallen silent; check the path to it, and that it keeps to bgp_hold_time';
  if (error.includes('Maximum number')) return 'the peer takes fewer prefixes than the local CIDRs; raise its limit';
  if (error.startsWith('Received: ')) return `the peer has closed the session (${error.slice(10)})`;
  if (error.startsWith('BGP Error: ')) return `the peer has sent a message that is not valid (${error.slice(11)})`;
  if (/refused|reset|closed/.test(error))
    return `${peerAddress} refuses the connection; check that BGP runs there, with the neighbour ${localAddress}`;
  const signing = password === undefined ? 'the peer has no BGP password' : 'both ends have the same bgp_password';
  return `${peerAddress} does not answer; check the path, the inside addresses, and that ${signing}`;
}

function viewOf({ bfd }: Session, observed: Observation): BgpSession {
  const { state, changedAt, lastError, learned, rejected, advertised, bfdUp } = observed;
  const since = state === 'established' ? new Date(changedAt).toISOString() : null;
  return {
    state,
    since,
    last_error: lastError,
    bfd: bfd ? (bfdUp ? 'up' : 'down') : null,
    learned,
    rejected,
    advertised,
  };
}

function warningsOf({ bfd, max_prefixes, hold_time }: Session, observed: Observation, upForMs: number): Warning[] {
  const { rejected, atImportLimit, atReceiveLimit, bfdUp } = observed;
  const full = atImportLimit || atReceiveLimit;
  const warnings = {
    bgp_prefix_limit:
      full &&
      `The peer announces more prefixes than bgp_max_prefixes (${max_prefixes}) allows, and the rest are not used; raise it, or have the peer announce fewer.`,
    bgp_prefixes_rejected:
      !full &&
      rejected > 0 &&
      `${rejected} of the peer's prefixes ${rejected > 1 ? 'are' : 'is'} outside the peer CIDRs or within the router's own subnets, and not used; the connection's routes list them.`,
    bfd_down:
      bfd &&
      !bfdUp &&
      upForMs > START_MS &&
      `The peer does not answer BFD, so a cut tunnel is noticed only after up to ${hold_time ?? DEFAULT_HOLD_SECONDS} seconds; enable BFD there.`,
  };
  return Object.entries(warnings).flatMap(([code, message]) => (message ? { code, message } : []));
}
