/** Parses what `whack --showstates` and `whack --status` print. Pure. */
import { rangeOf } from '../../../model/addresses.js';
import { gatewayFor } from '../../../model/connection-rules.js';
import type { InstalledSa } from '../kernel-faults.js';
import { peerOfConn } from '../sa-names.js';
import { NotUnderstood, versionIn } from '../versions.js';
import type { Plan, PlannedTunnel } from './plan.js';

export interface Sa {
  readonly id: string;
  readonly conn: string;
  /** The daemon's description of the SA's state, such as `sent Quick Mode request`. */
  readonly step: string;
  readonly phase: 'connecting' | 'established' | 'ending';
  readonly v1: boolean;
  readonly child: boolean;
  /** Set while we are negotiating it as the initiator. */
  readonly initiating: boolean;
  /** Set for the child that traffic is sent through. */
  readonly carrying: boolean;
  /** The IKE SA of a child that is established. */
  readonly parent: string | undefined;
  /** For a conn to `%any`, the address that the peer has called from. */
  readonly caller: string | undefined;
  /** The peer's UDP port. */
  readonly port: number;
  readonly rekeyIn: number | null;
  /** A child's SAs in the kernel, with SPIs of eight hex digits. */
  readonly spis: readonly { readonly spi: string; readonly to: string }[];
}

/** Up to 5.3 a state's internal name comes first, and its description is in brackets. From 5.4 on it stands alone. */
const SA_LINE = /^#(\d+): "([^"]+)"(?:\[[^;]*?)?:(\d+)(?:\(tcp\))? (?:[A-Z]\w+ \(([^;]+)\)|([^;]+));(.*)$/;
const CALLER = /^#\d+: "[^"]+"\[\d+\] \[?([\da-f.:]+?)\]?:\d+[ (]/;
const TRAFFIC_LINE = /^#(\d+): "[^"]+"(.*) Traffic:/;
const PENDING_LINE = /^#\d+: pending /;
const SPI = / (?:esp|ah)[.:]([\da-f]+)@\[?([\da-f.:]+)/g;

/**
 * What each description means; the first that matches counts. Descriptions have hardly changed since 4.10, and some are
 * only the state's name.
 */
const KINDS: readonly (readonly [RegExp, Sa['phase'], 'ike' | 'child', 'initiator'?])[] = [
  [/^established Child SA$|IPsec SA established$/, 'established', 'child'],
  [/^established IKE SA$|(IKE|ISAKMP) SA established$|XAUTH|Mode ?Cfg|MODE_CFG/, 'established', 'ike'],
  [/^STATE_CHILDSA_DEL$/, 'ending', 'child'],
  [/^STATE_IKESA_DEL$|^deleted state$|^not defined|Informational Exchange/, 'ending', 'ike'],
  [
    /^sent Quick Mode request$|^sent .* request .* IPsec SA$|_CHILD_I\d$|initiator creating child/,
    'connecting',
    'child',
    'initiator',
  ],
  [/Quick Mode|_CHILD_R\d$|responder creating child/, 'connecting', 'child'],
  [
    /^sent (?!EAP)\S+( Mode)? request|^sent Main Mode I\d$|^processed \S+ response|^waiting for KE|_IKE_\w*I\d$/,
    'connecting',
    'ike',
    'initiator',
  ],
  [/^(sent|expecting|process|processing) |_IKE_\w*R\d$|IKE SA responder$/, 'connecting', 'ike'],
];

/**
 * Throws `NotUnderstood` rather than leave out an SA, as the agent would then report a tunnel as down and initiate it
 * again. Other lines are passed over, but only beside SAs: the daemon prints the errors of reading their counters.
 */
export function parseSas(text: string, version: string): Sa[] {
  const refuse = (line: string): never => {
    throw new NotUnderstood('libreswan', version, 'its list of SAs', line);
  };
  const lines = text
    .split('\n')
    .map((line) => line.replace(/^000\b/, '').trim())
    .filter(Boolean);
  const traffic = new Map<string, string>();
  const found: RegExpExecArray[] = [];
  for (const line of lines.filter((each) => /^#\d/.test(each) && !PENDING_LINE.test(each))) {
    const [, id, spis = ''] = TRAFFIC_LINE.exec(line) ?? [];
    if (id) traffic.set(id, spis);
    else found.push(SA_LINE.exec(line) ?? refuse(line));
  }
  if (lines[0] && found.length === 0) refuse(lines[0]);

  return found.map(([line, id = '', conn = '', port, bracketed, alone = '', rest = '']) => {
    const step = bracketed ?? alone;
    const [, phase, kind, role] = KINDS.find(([pattern]) => pattern.test(step)) ?? refuse(line);
    const rekeyIn = /\b(?:REKEY|REPLACE) in (\d+)s/.exec(rest)?.[1];
    return {
      id,
      conn,
      step,
      phase,
      v1: /MAIN_|AGGR_|QUICK_| Mode|ISAKMP SA/.test(line.slice(line.lastIndexOf('"'))),
      child: kind === 'child',
      initiating: role === 'initiator',
      // From version 5 on, "eroute owner" is also said of a child that has only been asked for.
      carrying: kind === 'child' && phase === 'established' && /\b(newest|eroute owner);/.test(rest),
      parent: /\b(?:IKE|ISAKMP) SA #(\d+)/.exec(rest)?.[1],
      caller: CALLER.exec(line)?.[1],
      port: Number(port),
      rekeyIn: rekeyIn ? Number(rekeyIn) : null,
      spis: [...(traffic.get(id) ?? '').matchAll(SPI)].map(([, spi = '', to = '']) => ({
        spi: spi.padStart(8, '0'),
        to,
      })),
    };
  });
}

export function carryingConns(sas: readonly Sa[]): Set<string> {
  return new Set(sas.filter(({ carrying }) => carrying).map(({ conn }) => conn));
}

/** The children that carry the plan's tunnels. */
export function installedSas(plan: Plan, sas: readonly Sa[]): InstalledSa[] {
  const owners = new Map(plan.tunnels.flatMap((tunnel) => tunnel.pairs.map((pair) => [pair.conn, { tunnel, pair }])));
  return sas.flatMap(({ conn, carrying, spis }) => {
    const owner = owners.get(conn);
    if (!owner || !carrying || spis.length === 0) return [];
    const { tunnel, pair } = owner;
    return { tunnel, spis: spis.map(({ spi }) => spi), local: [rangeOf(pair.local)], peer: [rangeOf(pair.peer)] };
  });
}

/** The established IKE SAs with the tunnel's peer. */
export function parentsOf({ pairs }: PlannedTunnel, sas: readonly Sa[]): Sa[] {
  const peers = new Set(pairs.map(({ conn }) => peerOfConn(conn)));
  return sas.filter((sa) => !sa.child && sa.phase === 'established' && peers.has(peerOfConn(sa.conn)));
}

/** A `%any` peer may have called either of the gateway's addresses. */
export function addressesOf(tunnel: PlannedTunnel, { caller }: Sa): { local: string; peer: string } {
  const called = caller && gatewayFor(tunnel.connection.local, caller);
  return { local: called || tunnel.localAddress, peer: caller ?? tunnel.peerAddress };
}

export interface Status {
  readonly conns: Set<string>;
  /** That of the running daemon, which may be older than the installed one. */
  readonly version: string;
}

/** From `whack --status`. */
export function parseStatus(text: string): Status {
  return {
    conns: new Set([...text.matchAll(/^(?:000 )?"([^"]+)":/gm)].map(([, name = '']) => name)),
    version: versionIn('libreswan', /pluto_version=.*/.exec(text)?.[0] ?? 'a status without pluto_version'),
  };
}

/** The algorithms of each conn's newest SAs. */
export interface Algorithms {
  readonly ike: ReadonlyMap<string, string>;
  readonly child: ReadonlyMap<string, Readonly<Record<'protocol' | 'algorithms' | 'group', string>>>;
}

/** From `whack --status`. */
export function parseAlgorithms(text: string): Algorithms {
  const ike = text.matchAll(/"([^"]+)"(?:\[\d+\](?: \S+)?)?: +IKE\w* algorithm newest: (\S+)/g);
  const child = text.matchAll(/"([^"]+)"(?:\[\d+\](?: \S+)?)?: +(ESP|AH) algorithm newest: (\S+); pfsgroup=(\S+)/g);
  return {
    ike: new Map([...ike].map(([, conn = '', algorithms = '']) => [conn, algorithms])),
    child: new Map(
      [...child].map(([, conn = '', protocol = '', algorithms = '', group = '']) => [
        conn,
        { protocol, algorithms, group },
      ]),
    ),
  };
}
