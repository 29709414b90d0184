/**
 * The nftables rules of a gateway's firewall. This module only computes them.
 *
 * Addresses can be forged, so a packet is first sorted by where it came from: a tunnel, an inside link, the router
 * itself, or outside, which is every other link. Then the four rules of docs/tunnels.md apply:
 *
 * 1. A packet enters a tunnel only from a local CIDR to a peer CIDR of one enabled connection. It must come from inside
 *    or from a tunnel, or be a reply from the Internet to a peer that may go there.
 * 2. One from a tunnel is accepted only the other way round. It goes to the inside, or on by rule 1, or with a local CIDR
 *    of /0 to the Internet.
 * 3. Anything else for a peer CIDR is dropped, and so is clear text from outside that claims to come from one.
 * 4. All other traffic is left as it is, except that of the inside addresses of route-based tunnels (`inside.ts`).
 *
 * Addresses are checked before routing, so that a packet that is dropped causes no ICMP error either. After routing,
 * only its way out is checked. The rules depend on the connections alone, never on the daemon, so they hold while a
 * connection is negotiating, and when the daemon is dead or still has SAs that it should not.
 *
 * With two gateways, "a tunnel" in the first rule may also be one of the other's (`twin.ts`).
 * Bandwidth limits then drop some of what these rules permit (`bandwidth.ts`).
 *
 * Most gateways only join their own subnets to peers, and their table has no rules for the rest.
 */
import type { GatewaySpec } from '../../contract/gateway-spec.js';
import { isEnabled, type TunnelSpec } from '../../contract/tunnel-spec.js';
import type { Table } from '../../linux/nftables.js';
import { intersect, type Range, rangeOf, versionOf } from '../../model/addresses.js';
import { LOCAL_SCOPE, METADATA, protectedRanges } from '../../model/protected-prefixes.js';
import type { NamespaceLayout } from '../datapath/datapath.js';
import { bandwidthChains } from './bandwidth.js';
import { exitAddressOf, exitRules, TRACK_EXIT } from './exit.js';
import { insideRules } from './inside.js';
import {
  anyDevice,
  BYPASS_AND_CLEAR,
  BYPASS_MARK,
  CLEAR_MARK,
  DEVICE_MARK,
  FIRST_DAEMON_PORT,
  hasMark,
  LAST_DAEMON_PORT,
  OUTBOUND_MARK,
  SHARED_TUN,
  setMark,
  TUNNEL_ZONE,
} from './marks.js';
import { between, DROP, each, familyOf, ICMP_ERRORS, IKE_PORTS, IPSEC, REDIRECTS, rules } from './match.js';
import { type Permit, permitOf } from './permits.js';
import { exemptPrefixes } from './prefixes.js';
import { contestedRanges, reachAtRouter } from './reach.js';
import { twinRules } from './twin.js';

export const FIREWALL_TABLE = 'culvert_vpn';

/** How a packet shows that it has come out of a tunnel without a device, and that it is about to go into one. */
export const FROM_TUNNEL = ['meta ipsec exists', `iifname "${SHARED_TUN}"`];
const TO_TUNNEL = ['rt ipsec exists', `oifname "${SHARED_TUN}"`];

/** An HA router's hosts elect its primary on this link. */
const HA_LINK = '"ha-*"';
const NEIGHBOUR_DISCOVERY = 'icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert }';

/** What the tunnels themselves need, even if a peer CIDR covers the whole Internet. ICMP errors tell the path's MTU. */
export const GATEWAY_SENDS = [
  'oifname "lo"',
  `oifname ${HA_LINK}`,
  IPSEC,
  `udp sport ${IKE_PORTS}`,
  NEIGHBOUR_DISCOVERY,
];
const GATEWAY_RECEIVES = [
  `iifname ${HA_LINK}`,
  IPSEC,
  `udp dport ${IKE_PORTS}`,
  NEIGHBOUR_DISCOVERY,
  ...Object.values(ICMP_ERRORS),
];

const mark = (bits: string | number): string => `meta mark set meta mark | ${bits}`;
/** Neutron's rules compare the whole lower half of the mark, so they must never see our bits. */
const UNMARK = `meta mark set meta mark & ${~BYPASS_AND_CLEAR >>> 0}`;

/**
 * Untracked packets are never translated. That exempts tunnels from any NAT rule, whoever wrote it, and also frees the
 * flows that were being translated before the connection was made.
 */
const UNTRACKED = 'notrack accept';

const onlyIf = (condition: boolean, ...chainRules: string[]): string[] => (condition ? chainRules : []);

export function firewallTable(
  layout: NamespaceLayout,
  { protected_prefixes, tunnels, twin }: Pick<GatewaySpec, 'protected_prefixes' | 'tunnels' | 'twin'>,
): Table {
  const peers = protectedRanges(protected_prefixes, exemptPrefixes(layout));
  const own = layout.outside.map(rangeOf);
  const inside = `{ ${[...layout.inside.toSorted(), 'lo'].map((name) => `"${name}"`).join(', ')} }`;
  const enabled = tunnels.filter(isEnabled);
  const devices = enabled.some(({ device }) => device !== undefined);
  const extended = devices || layout.twin !== undefined || reachesBeyondLans(enabled, peers);
  const contested = contestedRanges(enabled);
  const tracks = contested.length > 0;
  const fromTunnel = [...FROM_TUNNEL, ...onlyIf(devices, anyDevice('iif'))];

  const links = insideRules(enabled, layout);
  const pair = twinRules(layout, twin?.connections ?? []);
  const exiting = enabled.filter((each) => exitAddressOf(each, layout));
  const toTunnel = [...TO_TUNNEL, ...onlyIf(devices, anyDevice('oif'))];
  const exit = exitRules(exiting, { layout, peers, inside, toTunnel, tracked: tracks ? 'ct zone 0 ' : '' });
  const inbound = (connection: TunnelSpec): string[] =>
    extended ? [...onlyIf(exiting.includes(connection), `jump ${TRACK_EXIT}`), 'goto onward'] : [UNTRACKED];
  const outbound = extended ? 'goto admit' : UNTRACKED;
  // A packet that fits two connections' addresses reaches the Internet only if both allow that.
  const ordered = [...enabled.filter((each) => !exiting.includes(each)), ...exiting];
  const permits = ordered.flatMap((connection) => permitOf(connection, { peers, outbound, inbound }) ?? []);
  const permitted = (chain: Exclude<keyof Permit, 'chains'>): string[] =>
    permits.flatMap((permit) => permit[chain] ?? []);
  const translate = [
    ...(layout.foreign ? layout.outside.map(keepIkePorts) : []),
    // The first translation wins, and this one changes nothing.
    ...onlyIf(tracks, ...['ip', 'ip6'].map((family) => `ct zone ${TUNNEL_ZONE} snat ${family} to ${family} saddr`)),
    ...exit.translate,
    ...permitted('translate'),
  ];
  const translated = [...exit.translated, ...permitted('translated')];

  return {
    // Before connection tracking: the traffic of the tunnels.
    prerouting: {
      hook: 'type filter hook prerouting priority -300',
      rules: [
        ...links.prerouting,
        ...pair.prerouting,
        ...onlyIf(devices, `${anyDevice('iif')} goto from_devices`),
        ...each(FROM_TUNNEL, 'goto decrypted'),
        // No machine inside can pass for one peer towards another.
        ...onlyIf(extended, ...between(peers, peers, `iifname ${inside} ${DROP}`)),
        `iifname ${inside} goto classify`,
      ],
    },
    originated: {
      hook: 'type route hook output priority -300',
      rules: [
        ...links.originated,
        ...pair.originated,
        ...permitted('originated'),
        ...onlyIf(extended, ...REDIRECTS.map((redirect) => `${redirect} oifname "${SHARED_TUN}" ${DROP}`)),
        ...onlyIf(devices, ...REDIRECTS.map((redirect) => `${redirect} ${anyDevice('oif')} ${DROP}`)),
        ...rules('daddr', [...layout.attached, METADATA].map(rangeOf), mark(BYPASS_MARK)),
        // If a peer CIDR covers a peer's own address, the daemon's route for that CIDR may not lead there.
        ...[IPSEC, `udp sport ${IKE_PORTS}`].flatMap((protocol) =>
          rules('daddr', peers, `${protocol} ${mark(BYPASS_MARK)}`),
        ),
        ...each(GATEWAY_SENDS, 'accept'),
        'goto classify',
      ],
    },
    classify: { rules: rules('daddr', peers, 'goto to_peers') },
    to_peers: { rules: [...permitted('outbound'), ...pair.toPeers, DROP] },
    decrypted: { rules: [...rules('saddr', peers, 'jump from_peers'), DROP] },
    from_peers: { rules: permitted('inbound') },
    ...(extended && onwardChains(peers, contested)),

    // After destination NAT, when a packet's true destination is known: all other traffic.
    after_dnat: {
      hook: 'type filter hook prerouting priority -90',
      rules: [
        // A decrypted packet starts with the mark of the ESP that it came in.
        ...onlyIf(extended, ...fromTunnel.flatMap((from) => rules('daddr', peers, `${from} ${UNMARK} accept`))),
        ...each(fromTunnel, `${UNMARK} ${mark(BYPASS_MARK)} accept`),
        `iifname != ${inside} jump from_outside`,
        ...rules('daddr', peers, extended ? `${setMark(OUTBOUND_MARK, OUTBOUND_MARK)} accept` : 'accept'),
        mark(BYPASS_AND_CLEAR),
      ],
    },
    from_outside: {
      rules: [
        `iifname ${HA_LINK} return`,
        ...exit.fromOutside,
        ...rules('daddr', peers, DROP),
        // These are checked in `input`, where fragments have been put together.
        ...rules('daddr', own, 'return'),
        ...rules('daddr', [rangeOf('fe80::/10'), rangeOf('ff02::/16')], 'return'),
        ...rules('saddr', peers, DROP),
      ],
    },

    // After routing.
    forward: {
      hook: 'type filter hook forward priority -10',
      rules: [
        UNMARK,
        ...onlyIf(extended, setMark(0, OUTBOUND_MARK)),
        ...each(fromTunnel, 'goto to_inside'),
        ...rules('daddr', peers, `iifname ${inside} goto to_tunnel`),
        ...exit.forward,
        ...rules('daddr', peers, DROP),
        ...(layout.tunnelsOnly ? [DROP] : each(toTunnel, DROP)),
      ],
    },
    to_inside: {
      rules: [
        ...onlyIf(extended, ...rules('daddr', peers, 'goto to_tunnel')),
        `oifname ${inside} accept`,
        ...exit.toInside,
        DROP,
      ],
    },
    to_tunnel: {
      // A packet for a device is checked in `leaving`. Here, the router's own still shows the link of its first route.
      rules: [
        ...pair.toTunnel,
        ...each([...onlyIf(devices, hasMark(DEVICE_MARK)), ...TO_TUNNEL], 'accept'),
        ...permitted('beforeNat'),
        DROP,
      ],
    },
    output: {
      hook: 'type filter hook output priority -10',
      rules: [...links.output, ...each(GATEWAY_SENDS, 'accept'), ...rules('daddr', peers, 'goto to_tunnel')],
    },
    input: {
      hook: 'type filter hook input priority -10',
      rules: [
        UNMARK,
        ...pair.input,
        ...links.input,
        ...each([...fromTunnel, `iifname ${inside}`, ...GATEWAY_RECEIVES], 'accept'),
        ...onlyIf(devices, `udp dport ${FIRST_DAEMON_PORT}-${LAST_DAEMON_PORT} ct state untracked accept`),
        ...rules('saddr', peers, DROP),
      ],
    },
    // The kernel compares a packet for the router itself with its IPsec policies only after all filters.
    accepted: { hook: 'type filter hook input priority 200', rules: [`meta ipsec missing ${mark(CLEAR_MARK)}`] },

    ...(translate.length > 0 && { translate: { hook: 'type nat hook postrouting priority 90', rules: translate } }),
    ...(translated.length > 0 && {
      translated: { hook: 'type filter hook postrouting priority 110', rules: translated },
    }),
    ...exit.chains,
    ...pair.chains,
    ...(devices && {
      from_devices: { rules: [...permitted('fromDevice'), DROP] },
      leaving: {
        hook: 'type filter hook postrouting priority 200',
        rules: [
          ...links.leaving,
          ...pair.leaving,
          `${anyDevice('oif')} goto to_devices`,
          `${hasMark(DEVICE_MARK)} ${DROP}`,
        ],
      },
      to_devices: { rules: [...permitted('toDevice'), DROP] },
      ...Object.fromEntries(permits.flatMap(({ chains = {} }) => Object.entries(chains))),
    }),
    ...bandwidthChains(enabled, { peers, fromTunnel: FROM_TUNNEL }),
  };
}

/** Whether a local CIDR has addresses that cannot be delivered to the inside. */
function reachesBeyondLans(connections: readonly TunnelSpec[], peers: readonly Range[]): boolean {
  const locals = connections.flatMap(({ traffic }) => reachAtRouter(traffic).local);
  return intersect(locals, [...peers, ...LOCAL_SCOPE.map(rangeOf)]).length > 0;
}

/**
 * `onward` is for a packet that its tunnel may deliver, and `admit` for any packet of a tunnel that has passed. Where
 * several tunnels lead to an address, flows are tracked, so that each can be answered by the tunnel that it came by.
 */
function onwardChains(peers: readonly Range[], contested: readonly Range[]): Table {
  const track = `ct zone set ${TUNNEL_ZONE} accept`;
  return {
    onward: {
      rules: [
        ...rules('daddr', LOCAL_SCOPE.map(rangeOf), DROP),
        ...rules('daddr', peers, 'goto to_peers'),
        'goto admit',
      ],
    },
    admit: { rules: [...rules('saddr', contested, track), ...rules('daddr', contested, track), UNTRACKED] },
  };
}

/**
 * Neutron's SNAT gives even the router's own packets random ports. The first translation wins, and this one changes
 * nothing.
 */
function keepIkePorts(address: string): string {
  const family = familyOf(versionOf(address));
  return `${family} saddr ${address} udp sport ${IKE_PORTS} snat ${family} to ${address}`;
}
