/**
 * The firewall that makes tunnels fail closed. It depends only on which connections exist, not on the
 * daemon, so it holds while a connection is disabled or negotiating, and when the daemon is dead.
 */
import type { DesiredConnection, DesiredService } from '../contract/desired.js';
import type { Table } from '../linux/nftables.js';
import { contains, type IpVersion, rangeOf, versionOf } from '../model/addresses.js';
import { fitsTransportMode, gatewayFor } from '../model/connection-rules.js';
import { BYPASS_MARK } from './firewall/prefixes.js';
import type { Site } from './hosts/host.js';

export const GUARD_TABLE = 'culvert_vpn';

/** Where strongSwan's user-space ESP takes and gives plain text. */
const TUN_DEVICE = '"ipsec0"';

/** How a packet shows that it has come out of a tunnel, or is about to go into one. */
const ENCRYPTED = {
  in: ['meta ipsec exists', `iifname ${TUN_DEVICE}`],
  out: ['rt ipsec exists', `oifname ${TUN_DEVICE}`],
} as const;

/** The most that the outer IPv6, UDP and ESP headers, padding and a SHA-512 checksum add. */
const ESP_OVERHEAD = 121;
const TCP_IP_HEADERS = { 4: 40, 6: 60 } as const;
const MIN_MSS = 536;

export function guardTable(site: Site, services: readonly DesiredService[]): Table {
  const peers = services.flatMap((service) => service.ipsec_site_connections.flatMap((each) => each.peer_cidrs));
  const running = services
    .filter((service) => service.admin_state_up)
    .map((service) => ({ service, connections: service.ipsec_site_connections.filter((each) => each.admin_state_up) }));
  const enabled = running.flatMap(({ connections }) => connections);
  const transports = running.flatMap(({ service, connections }) =>
    connections.flatMap((each) => transport(service, each)),
  );
  const forTransports = (chain: keyof Transport): string[] => transports.flatMap((each) => each[chain]);
  const inside = [...site.inside, 'lo']
    .sort()
    .map((name) => `"${name}"`)
    .join(', ');
  return {
    prerouting: { hook: 'type filter hook prerouting priority -300', rules: ['jump classify'] },
    originated: { hook: 'type route hook output priority -300', rules: ['jump classify'] },
    // Untracked packets are never translated. That exempts tunnels from any NAT rule, whoever wrote it,
    // and also frees the flows that were being translated before the connection was made.
    classify: {
      rules: [
        ...rules('daddr', site.attached, `meta mark set meta mark | ${BYPASS_MARK}`),
        ...rules('daddr', site.outside, 'return'),
        ...forTransports('tracked'),
        ...rules('daddr', peers, 'notrack'),
        ...rules('saddr', peers, 'notrack'),
      ],
    },
    forward: {
      hook: 'type filter hook forward priority -10',
      rules: [
        'jump from_peers',
        'jump to_peers',
        ...(site.tunnelsOnly
          ? [
              ...[...ENCRYPTED.in, ...ENCRYPTED.out, ...forTransports('outbound')].map((each) => `${each} accept`),
              'counter drop',
            ]
          : []),
      ],
    },
    input: { hook: 'type filter hook input priority -10', rules: rules('daddr', site.attached, 'jump from_peers') },
    output: {
      hook: 'type filter hook output priority -10',
      rules: [
        // What carries the tunnels, or elects an HA router's primary, must pass even if a peer CIDR covers the whole Internet.
        'oifname "lo" accept',
        'meta l4proto { esp, ah } accept',
        'udp sport { 500, 4500 } accept',
        'oifname "ha-*" accept',
        'icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, mld-listener-report, mld2-listener-report } accept',
        'jump to_peers',
      ],
    },
    to_peers: {
      rules: [
        ...rules('daddr', site.attached, 'return'),
        ...enabled.flatMap((each) => pass(each, 'out')),
        ...forTransports('outbound').map((each) => `${each} return`),
        ...rules('daddr', peers, 'counter drop'),
      ],
    },
    from_peers: {
      rules: [
        `iifname { ${inside} } return`,
        ...enabled.flatMap((each) => pass(each, 'in')),
        ...rules('saddr', peers, 'counter drop'),
      ],
    },
    ...(transports.length > 0 && {
      translate: { hook: 'type nat hook postrouting priority 90', rules: forTransports('translated') },
      translated: { hook: 'type filter hook postrouting priority 110', rules: forTransports('checked') },
    }),
  };
}

type Transport = Record<'tracked' | 'outbound' | 'translated' | 'checked', string[]>;

/**
 * Transport mode protects only packets between the two gateways, so those of the local subnets are given the gateway's
 * address. They meet the policy only after that, and so are checked after that.
 */
function transport(service: DesiredService, connection: DesiredConnection): Transport[] {
  if (connection.ipsecpolicy.encapsulation_mode !== 'transport' || !fitsTransportMode(connection)) return [];
  const gateway = gatewayFor(service, connection.peer_address);
  if (!gateway) return [];
  const version = versionOf(gateway);
  const toPeer = match(version, 'daddr', connection.peer_cidrs);
  const outbound = `${match(version, 'saddr', connection.local_cidrs)} ${toPeer}`;
  return [
    {
      tracked: [`${toPeer} return`, `${match(version, 'saddr', connection.peer_cidrs)} return`],
      outbound: [outbound],
      translated: [`${outbound} snat ${version === 4 ? 'ip' : 'ip6'} to ${gateway}`],
      checked: [
        `${toPeer} rt ipsec exists accept`,
        `${toPeer} ct status snat counter drop`,
        `${outbound} counter drop`,
      ],
    },
  ];
}

/** Lets a connection's packets through if they are encrypted outside, and keeps its TCP within its MTU. */
function pass(connection: DesiredConnection, direction: 'in' | 'out'): string[] {
  const { local_cidrs: local, peer_cidrs: peer, mtu } = connection;
  const version = versionOf(local[0] ?? '');
  const [from, to] = direction === 'out' ? [local, peer] : [peer, local];
  const selected = `${match(version, 'saddr', from)} ${match(version, 'daddr', to)}`;
  const mss = Math.min(Math.max(mtu - ESP_OVERHEAD - TCP_IP_HEADERS[version], MIN_MSS), 0xffff);
  return [
    `${selected} tcp flags & syn == syn tcp option maxseg size > ${mss} tcp option maxseg size set ${mss}`,
    ...ENCRYPTED[direction].map((condition) => `${selected} ${condition} return`),
  ];
}

/** One rule for each family that `cidrs` has. */
function rules(field: 'saddr' | 'daddr', cidrs: readonly string[], action: string): string[] {
  return ([4, 6] as const).flatMap((version) => {
    const ofFamily = cidrs.filter((cidr) => versionOf(cidr) === version);
    return ofFamily.length > 0 ? `${match(version, field, ofFamily)} ${action}` : [];
  });
}

function match(version: IpVersion, field: 'saddr' | 'daddr', cidrs: readonly string[]): string {
  return `${version === 4 ? 'ip' : 'ip6'} ${field} { ${outermost(cidrs).join(', ')} }`;
}

/** nft refuses a set in which one element holds another. */
function outermost(cidrs: readonly string[]): string[] {
  const sorted = cidrs
    .map((cidr) => ({ cidr, range: rangeOf(cidr) }))
    .sort((a, b) => Number(a.range.first - b.range.first) || a.range.prefix - b.range.prefix);
  const kept: typeof sorted = [];
  for (const each of sorted) {
    const last = kept.at(-1);
    if (!last || !contains(last.range, each.range)) kept.push(each);
  }
  return kept.map(({ cidr }) => cidr);
}
