/**
 * The rules for the links inside route-based tunnels. This module only computes them.
 *
 * The two inside addresses talk only to each other, by their own tunnel, and only BGP, BFD and ICMP. No LAN, no other
 * peer and nothing outside can use either address, or reach BIRD at another.
 */
import { insideOf, type TunnelSpec } from '../../contract/tunnel-spec.js';
import { overlaps, rangeOf, versionOf } from '../../model/addresses.js';
import { cidrsOfLink, ownAddressOf } from '../../model/route-based.js';
import type { NamespaceLayout } from '../datapath/datapath.js';
import { anyDevice, BYPASS_AND_CLEAR, DEVICE_MARK, groupOfDevice, setMark } from './marks.js';
import { DROP, each, familyOf, rules } from './match.js';

const BGP = 'tcp dport 179';
const BFD = 'udp dport 3784';
/** BIRD listens there too, though no session uses it. */
const MULTIHOP_BFD = 'udp dport 4784';
/** What answers a connection that the gateway has opened. It cannot open one itself. */
const FROM_BGP = 'tcp sport 179 tcp flags & (syn | ack) != syn';
/**
 * BIRD's sockets outlast a deleted connection's rules, and in IPv6 even its address. What they still send would take any
 * other route. A reset has no socket behind it.
 */
const LEFT_OVER = 'tcp sport 179 tcp flags & rst == 0';
const ICMP = 'meta l4proto { icmp, icmpv6 }';

/** By the firewall's chain that they come first in. */
export type InsideRules = Record<'prerouting' | 'input' | 'originated' | 'output' | 'leaving', string[]>;

/** The subnet that the tunnel's inside network overlaps: one that was attached later, or the link of an HA router. */
export function subnetOverInside(connection: TunnelSpec, { attached, vrrpLink }: NamespaceLayout): string | undefined {
  const inside = insideOf(connection);
  if (!inside) return undefined;
  const subnets = [...attached, ...(vrrpLink ? [vrrpLink] : [])];
  return subnets.find((cidr) => cidrsOfLink(inside).some((own) => overlaps(rangeOf(cidr), rangeOf(own))));
}

export function insideRules(connections: readonly TunnelSpec[], layout: NamespaceLayout): InsideRules {
  const links = connections.flatMap((connection) => {
    const { device } = connection;
    const inside = insideOf(connection);
    if (!inside || device === undefined || subnetOverInside(connection, layout)) return [];
    const [own, family] = [ownAddressOf(inside.local), familyOf(versionOf(inside.peer))];
    return {
      ...inside,
      own,
      inward: `iifgroup ${groupOfDevice(device)} ${family} saddr ${inside.peer} ${family} daddr ${own}`,
      outward: `${family} saddr ${own} ${family} daddr ${inside.peer}`,
      group: groupOfDevice(device),
    };
  });
  const addresses = links.flatMap(({ own, peer }) => [own, peer]).map(rangeOf);
  const others = (link: 'iif' | 'oif'): string[] =>
    (['saddr', 'daddr'] as const).flatMap((field) => rules(field, addresses, `${link}name != "lo" ${DROP}`));
  const own = links.map((link) => rangeOf(link.own));
  const toTwin = (layout.twin?.addresses ?? []).map(({ own, other }) => {
    const family = familyOf(versionOf(own));
    return `${family} saddr ${own} ${family} daddr ${other}`;
  });
  const listening = [...rules('daddr', own, `${anyDevice('iif')} accept`), ...each([BGP, BFD, MULTIHOP_BFD], DROP)];
  // These marks keep the routes and the IPsec policies of a tunnel with a wide peer CIDR from taking the packet.
  const direct = setMark(BYPASS_AND_CLEAR, BYPASS_AND_CLEAR);
  return {
    prerouting: [
      ...links.flatMap(({ inward, bgp }) =>
        [ICMP, ...(bgp ? [BGP, FROM_BGP] : []), ...(bgp?.bfd ? [BFD] : [])].map(
          (allowed) => `${inward} ${allowed} ${setMark(DEVICE_MARK, DEVICE_MARK)} notrack accept`,
        ),
      ),
      ...others('iif'),
    ],
    input: layout.twin || links.some(({ bgp }) => bgp) ? listening : [],
    originated: links.map(({ outward }) => `${outward} ${direct} notrack accept`),
    output: [
      ...each([...links.map(({ outward }) => outward), ...toTwin], 'accept'),
      ...(layout.foreign ? [] : [`${LEFT_OVER} ${DROP}`]),
    ],
    leaving: [
      // From an xfrm interface the packet passes this hook once more, still in clear and with the route of its SA.
      ...links.flatMap(({ outward, group }) => each([`oifgroup ${group}`, 'rt ipsec exists'], `${outward} accept`)),
      ...others('oif'),
    ],
  };
}
