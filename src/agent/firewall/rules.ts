/**
 * The nftables rules of a gateway's firewall. This module only computes them.
 *
 * Addresses can be forged, so a packet is first sorted by where it came from: a tunnel, an inside link, the router
 * itself, or outside, which is every other link. Then the four rules of docs/tunnels.md apply:
 *
 * 1. A packet enters a tunnel only from inside, from a local CIDR to a peer CIDR of one enabled connection.
 * 2. One from a tunnel is delivered only the other way round, and only to the inside.
 * 3. Anything else for a peer CIDR is dropped, and so is clear text from outside that claims to come from one.
 * 4. All other traffic is left as it is.
 *
 * Addresses are checked before routing, so that a packet that is dropped causes no ICMP error either. After routing,
 * only its way out is checked. The rules depend on the connections alone, never on the daemon, so they hold while a
 * connection is negotiating, and when the daemon is dead or still has SAs that it should not.
 */
import type { GatewaySpec } from '../../contract/gateway-spec.js';
import { peerAddressOf, type TunnelSpec } from '../../contract/tunnel-spec.js';
import type { Table } from '../../linux/nftables.js';
import { hostCidr, rangeOf, versionOf } from '../../model/addresses.js';
import { fitsTransportMode, gatewayFor } from '../../model/connection-rules.js';
import { METADATA, protectedRanges } from '../../model/protected-prefixes.js';
import type { NamespaceLayout } from '../datapath/datapath.js';
import { between, familyOf, rules } from './match.js';
import { BYPASS_MARK, CLEAR_MARK, exemptPrefixes } from './prefixes.js';

export const FIREWALL_TABLE = 'culvert_vpn';

/** Where strongSwan's user-space ESP reads and writes clear packets. */
const TUN_DEVICE = '"ipsec0"';
/** How a packet shows that it has come out of a tunnel, and that it is about to go into one. */
const FROM_TUNNEL = ['meta ipsec exists', `iifname ${TUN_DEVICE}`];
const TO_TUNNEL = ['rt ipsec exists', `oifname ${TUN_DEVICE}`];

/** An HA router's hosts elect its primary on this link. */
const HA_LINK = '"ha-*"';
const IKE_PORTS = '{ 500, 4500 }';
const IPSEC = 'meta l4proto { esp, ah }';
const NEIGHBOUR_DISCOVERY = 'icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert }';

/** What the tunnels themselves need, even if a peer CIDR covers the whole Internet. ICMP errors tell the path's MTU. */
const GATEWAY_SENDS = ['oifname "lo"', `oifname ${HA_LINK}`, IPSEC, `udp sport ${IKE_PORTS}`, NEIGHBOUR_DISCOVERY];
const GATEWAY_RECEIVES = [
  `iifname ${HA_LINK}`,
  IPSEC,
  `udp dport ${IKE_PORTS}`,
  NEIGHBOUR_DISCOVERY,
  'icmp type { destination-unreachable, time-exceeded, parameter-problem }',
  'icmpv6 type { destination-unreachable, packet-too-big, time-exceeded, parameter-problem }',
];

const DROP = 'counter drop';
const BOTH_MARKS = Number(BYPASS_MARK) | Number(CLEAR_MARK);
const mark = (bits: string | number): string => `meta mark set meta mark | ${bits}`;
/** Neutron's rules compare the whole lower half of the mark, so they must never see our bits. */
const UNMARK = `meta mark set meta mark & ${~BOTH_MARKS >>> 0}`;

const each = (conditions: readonly string[], action: string): string[] => conditions.map((when) => `${when} ${action}`);

export function firewallTable(
  layout: NamespaceLayout,
  { protected_prefixes, tunnels }: Pick<GatewaySpec, 'protected_prefixes' | 'tunnels'>,
): Table {
  const peers = protectedRanges(protected_prefixes, exemptPrefixes(layout));
  const own = layout.outside.map(rangeOf);
  const inside = `{ ${[...layout.inside.toSorted(), 'lo'].map((name) => `"${name}"`).join(', ')} }`;
  const permits = tunnels.flatMap((tunnel) => permitOf(tunnel) ?? []);
  const permitted = (chain: keyof Permit): string[] => permits.flatMap((permit) => permit[chain] ?? []);
  const translate = [...(layout.foreign ? layout.outside.map(keepIkePorts) : []), ...permitted('translate')];
  const translated = permitted('translated');

  return {
    // Before connection tracking: the traffic of the tunnels.
    prerouting: {
      hook: 'type filter hook prerouting priority -300',
      rules: [...each(FROM_TUNNEL, 'goto decrypted'), `iifname ${inside} goto classify`],
    },
    originated: {
      hook: 'type route hook output priority -300',
      rules: [
        ...rules('daddr', [...layout.attached, METADATA].map(rangeOf), mark(BYPASS_MARK)),
        // If a peer CIDR covers a peer's own address, the daemon's route for that CIDR may not lead there.
        ...[IPSEC, `udp sport ${IKE_PORTS}`].flatMap((carrier) =>
          rules('daddr', peers, `${carrier} ${mark(BYPASS_MARK)}`),
        ),
        ...each(GATEWAY_SENDS, 'accept'),
        'goto classify',
      ],
    },
    classify: { rules: rules('daddr', peers, 'goto to_peers') },
    to_peers: { rules: [...permitted('outbound'), DROP] },
    decrypted: { rules: [...rules('saddr', peers, 'jump from_peers'), DROP] },
    from_peers: { rules: permitted('inbound') },

    // After destination NAT, when a packet's true destination is known: all other traffic.
    after_dnat: {
      hook: 'type filter hook prerouting priority -90',
      rules: [
        // A decrypted packet starts with the mark of the ESP that it came in.
        ...each(FROM_TUNNEL, `${UNMARK} ${mark(BYPASS_MARK)} accept`),
        `iifname != ${inside} jump from_outside`,
        ...rules('daddr', peers, 'accept'),
        mark(BOTH_MARKS),
      ],
    },
    from_outside: {
      rules: [
        `iifname ${HA_LINK} return`,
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
        ...each(FROM_TUNNEL, 'goto to_inside'),
        ...rules('daddr', peers, `iifname ${inside} goto to_tunnel`),
        ...rules('daddr', peers, DROP),
        ...(layout.tunnelsOnly ? [DROP] : each(TO_TUNNEL, DROP)),
      ],
    },
    to_inside: { rules: [`oifname ${inside} accept`, DROP] },
    to_tunnel: { rules: [...each(TO_TUNNEL, 'accept'), ...permitted('beforeNat'), DROP] },
    output: {
      hook: 'type filter hook output priority -10',
      rules: [...each(GATEWAY_SENDS, 'accept'), ...rules('daddr', peers, 'goto to_tunnel')],
    },
    input: {
      hook: 'type filter hook input priority -10',
      rules: [
        UNMARK,
        ...each([...FROM_TUNNEL, `iifname ${inside}`, ...GATEWAY_RECEIVES], 'accept'),
        ...rules('saddr', peers, DROP),
      ],
    },
    // The kernel compares a packet for the router itself with its IPsec policies only after all filters.
    accepted: { hook: 'type filter hook input priority 200', rules: [`meta ipsec missing ${mark(CLEAR_MARK)}`] },

    ...(translate.length > 0 && { translate: { hook: 'type nat hook postrouting priority 90', rules: translate } }),
    ...(translated.length > 0 && {
      translated: { hook: 'type filter hook postrouting priority 110', rules: translated },
    }),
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

/** What one enabled connection adds to the chains. */
interface Permit {
  readonly outbound: readonly string[];
  readonly inbound: readonly string[];
  readonly beforeNat?: readonly string[];
  readonly translate?: readonly string[];
  readonly translated?: readonly string[];
}

function permitOf(connection: TunnelSpec): Permit | undefined {
  if (!connection.admin_state_up || !connection.service_admin_state_up) return undefined;
  if (connection.child.mode === 'tunnel') return tunnelMode(connection);
  const peer = peerAddressOf(connection);
  const gateway = fitsTransportMode(peer, connection.traffic.peer_cidrs) ? gatewayFor(connection.local, peer) : null;
  return gateway ? transportMode(connection, gateway) : undefined;
}

/**
 * Untracked packets are never translated. That exempts tunnels from any NAT rule, whoever wrote it, and also frees the
 * flows that were being translated before the connection was made.
 */
function tunnelMode(connection: TunnelSpec): Permit {
  const { local_cidrs: local, peer_cidrs: peer } = connection.traffic;
  return {
    outbound: pass(connection, local, peer, 'notrack accept'),
    inbound: pass(connection, peer, local, 'notrack accept'),
  };
}

/**
 * Transport mode protects only packets between the two gateways, so those of the local subnets are given the gateway's
 * address. They meet the policy only after that, and so are checked after that.
 */
function transportMode(connection: TunnelSpec, gateway: string): Permit {
  const { local_cidrs: local, peer_cidrs: peer } = connection.traffic;
  const version = versionOf(gateway);
  const toPeer = (action: string): string[] => rules('daddr', peer.map(rangeOf), action);
  const outbound = between(version, local, peer);
  return {
    outbound: pass(connection, local, peer, 'accept'),
    inbound: pass(connection, peer, [hostCidr(gateway)], 'accept'),
    beforeNat: [`${outbound} accept`],
    translate: [`${outbound} snat ${familyOf(version)} to ${gateway}`],
    translated: [
      ...toPeer('rt ipsec exists accept'),
      ...toPeer(`ct status snat ct original ${familyOf(version)} saddr != ${gateway} ${DROP}`),
      `${outbound} ${DROP}`,
    ],
  };
}

/** The most that the outer IPv6, UDP and ESP headers, padding and a SHA-512 checksum add. */
const ESP_OVERHEAD = 121;
const TCP_IP_HEADERS = { 4: 40, 6: 60 } as const;
const MIN_MSS = 536;

/** Lets one direction of a connection through, and keeps its TCP within its MTU. */
function pass({ mtu }: TunnelSpec, from: readonly string[], to: readonly string[], action: string): string[] {
  const version = versionOf(from[0] ?? '');
  const selected = between(version, from, to);
  const mss = Math.min(Math.max(mtu - ESP_OVERHEAD - TCP_IP_HEADERS[version], MIN_MSS), 0xffff);
  return [
    `${selected} tcp flags & syn == syn tcp option maxseg size > ${mss} tcp option maxseg size set ${mss}`,
    `${selected} ${action}`,
  ];
}
