/**
 * BIRD's configuration for one gateway. Pure. It holds only numbers and addresses that the spec's schema has checked,
 * and passwords that cannot end their quotes.
 *
 * Each session has a table of its own, in BIRD and in the kernel. It has what the peer announces, and in BIRD also what
 * is advertised to that peer, so nothing that one peer says is ever passed to another. The learned routes of all sessions
 * also meet in a common table, where the longest prefix wins, then the priority, and equal paths share the flows.
 */
import { canonicalCidr, contains, type IpVersion, rangeOf } from '../../../model/addresses.js';
import { DEFAULT_HOLD_SECONDS, MOST_PREFIXES_OF_ROUTER } from '../../../model/bgp.js';
import { MAX_PRIORITY } from '../../../model/vpn.js';
import { TABLES } from '../../ike/routing-plan.js';
import type { Session } from '../sessions.js';
import type { TwinPlan } from '../twin/plan.js';
import { kernelSettings, protocolOf, RETRY_TIMERS, tableOf } from './names.js';
import { twinConfig } from './twin-config.js';

/** After a crash, the kernel's routes are left alone until every peer has sent its own again, or for this long. */
export const RECOVERY_SECONDS = 10;

/** RFC 8326. */
const GRACEFUL_SHUTDOWN = '(65535, 0)';
/** In BIRD the higher preference wins. */
const PREFERENCE = { draining: 1, usual: 100, advertised: 10_000 } as const;
/** The AS path gets longer with the rank for peers that ignore the MED, but only this much. */
const MAX_PREPENDS = 3;

/** Rejected prefixes are kept so that they can be shown, and this bounds their memory. */
export function receiveLimitOf({ max_prefixes }: Session): number {
  return max_prefixes + Math.max(max_prefixes, 1000);
}

/**
 * In bytes. A usual route takes about 200, but a peer can attach 4 KiB of attributes to each. A BIRD that reaches the limit
 * crashes, and no other router is affected.
 */
export function memoryLimitOf(sessions: readonly Session[], twin?: TwinPlan): number {
  // A gateway does not know the limits of the other's connections.
  const theirs = twin ? MOST_PREFIXES_OF_ROUTER : 0;
  return 64 * 2 ** 20 + 1024 * sessions.reduce((sum, session) => sum + receiveLimitOf(session), theirs);
}

/** `routerId` is the id of the gateway's router, which gives BGP an identifier where the gateway has no IPv4 address. */
export function birdConfig(routerId: string, sessions: readonly Session[], twin?: TwinPlan): string {
  const bytes = Buffer.from(routerId.slice(0, 6), 'hex');
  return [
    `router id 10.${bytes.join('.')};`,
    // What a peer does wrong is left out, since it could fill the disk.
    'log stderr { trace, info, warning, error, fatal, bug };',
    'timeformat protocol "%s";',
    `graceful restart wait ${RECOVERY_SECONDS};`,
    'protocol device links { }',
    ...(twin || sessions.some(({ bfd }) => bfd)
      ? ['protocol bfd watch { interface "*" { interval 100 ms; multiplier 3; }; }']
      : []),
    ...[...new Set(sessions.map(({ version }) => version))].map(commonTable),
    ...sessions.toSorted((a, b) => a.device - b.device).map(sessionSection),
    ...(twin ? twinConfig(twin) : []),
    '',
  ].join('\n');
}

function commonTable(version: IpVersion): string {
  return `protocol kernel common${version} {
  ${kernelSettings(TABLES.learned)}
  merge paths on limit 64;
  ipv${version} { import none; export all; };
}`;
}

/**
 * With its usual `gateway direct`, BIRD discards a route whose next hop is on none of the gateway's links, before the
 * filter can replace that. The filter leaves nothing to be looked up recursively.
 */
function sessionSection(session: Session): string {
  const { device, version, advertised, password, routerId, router } = session;
  const [family, table] = [`ipv${version}`, tableOf(session)];
  const options = [
    routerId !== null && `router id ${routerId};`,
    password !== undefined && `password "${password}";`,
    // With "graceful", a tunnel that is cut would keep its routes.
    session.bfd && 'bfd on;',
    // With a peer that offers this, as FRR does, BIRD would take silence for a restart and keep the routes.
    'long lived graceful restart off;',
  ];
  return `
# Connection ${session.connectionId}
${family} table ${table};
protocol static local${device} {
  ${family} { table ${table}; preference ${PREFERENCE.advertised}; };
  ${[...new Set(advertised.map(canonicalCidr))].map((cidr) => `route ${cidr} ${router ? `via ${router}` : 'unreachable'};`).join(' ')}
}
${deviceTable(session)}
protocol pipe pipe${device} { table ${table}; peer table master${version}; import none; export where source = RTS_BGP; }
protocol bgp ${protocolOf(session)} {
  debug { states };
  local ${session.localAddress} as ${session.local_asn};
  neighbor ${session.peerAddress} as ${session.peer_asn};
  direct; graceful restart on; hold time ${session.hold_time ?? DEFAULT_HOLD_SECONDS}; igp metric off;
  ${RETRY_TIMERS}
  ${options.filter(Boolean).join(' ')}
  ${family} {
    table ${table};
    next hop self; gateway recursive;
    import keep filtered;
    import limit ${session.max_prefixes} action block;
    receive limit ${receiveLimitOf(session)} action block;
    import filter {
      ${importRules(session).join('\n      ')}
    };
    export filter {
      ${exportRules(session).join('\n      ')}
    };
  };
}`;
}

/**
 * BIRD exports only the best route for a prefix to the kernel, and for a prefix that we advertise that is our own. So
 * where the peer may announce such a prefix too, its routes reach the kernel through a second table.
 */
function deviceTable(session: Session): string {
  const { device, version, advertised, bounds, local, draining } = session;
  const within = (cidrs: readonly string[], cidr: string): boolean =>
    cidrs.some((each) => contains(rangeOf(each), rangeOf(cidr)));
  const apart = advertised.some((cidr) => within(bounds, cidr) && !within(local, cidr));
  const table = apart ? `learned${device}` : tableOf(session);
  const copy = `ipv${version} table ${table};
protocol pipe copy${device} { table ${tableOf(session)}; peer table ${table}; import none; export where source = RTS_BGP; }
`;
  return `${apart ? copy : ''}protocol kernel kernel${device} {
  ${kernelSettings(TABLES.devices + device)}
  ipv${version} { table ${table}; import none; export ${draining ? 'none' : 'where source = RTS_BGP'}; };
}`;
}

function importRules({ bounds, local, peerAddress, priority, draining }: Session): string[] {
  const within = (cidrs: readonly string[]): string =>
    `net ~ [ ${[...new Set(cidrs.map(canonicalCidr))].map((cidr) => `${cidr}+`).join(', ')} ]`;
  const preference = PREFERENCE.usual + (priority === undefined ? 0 : MAX_PRIORITY + 1 - priority);
  return [
    `if ${within(local)} || !(${within(bounds)}) then reject;`,
    // A peer can name a next hop on any link of the gateway, and an internal peer a preference over other peers.
    `gw = ${peerAddress};`,
    'bgp_local_pref = 100;',
    `preference = ${draining ? PREFERENCE.draining : preference};`,
    `if ${GRACEFUL_SHUTDOWN} ~ bgp_community then preference = ${PREFERENCE.draining};`,
    'accept;',
  ];
}

/** Has the peer prefer the tunnel that we prefer. */
function exportRules({ local_asn, peer_asn, rank, draining }: Session): string[] {
  const steps = draining ? MAX_PREPENDS + 1 : Math.min(rank, MAX_PREPENDS);
  const lessPreferred =
    local_asn === peer_asn
      ? [`bgp_local_pref = ${100 - steps};`]
      : Array.from({ length: steps }, () => `bgp_path.prepend(${local_asn});`);
  return [
    'if source != RTS_STATIC then reject;',
    ...lessPreferred,
    ...(rank > 0 ? [`bgp_med = ${100 * rank};`] : []),
    ...(draining ? [`bgp_community.add(${GRACEFUL_SHUTDOWN});`] : []),
    'accept;',
  ];
}
