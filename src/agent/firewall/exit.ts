/**
 * The rules by which a peer reaches the Internet, if its connection has a local CIDR of /0. This module only computes
 * them.
 *
 * Such a flow is tracked, marked, and always leaves from the gateway's address. Only what connection tracking knows as
 * a reply to a marked flow comes back in from outside, and only while a connection still allows it.
 */
import type { TunnelSpec } from '../../contract/tunnel-spec.js';
import type { Table } from '../../linux/nftables.js';
import { type Range, rangeOf, versionOf } from '../../model/addresses.js';
import { localView } from '../../model/nat.js';
import type { NamespaceLayout } from '../datapath/datapath.js';
import { EXIT_MARK, hasMark, OUTBOUND_MARK, setMark } from './marks.js';
import { between, DROP, each, familyOf, IKE_PORTS, IPSEC, rules } from './match.js';
import { pass } from './permits.js';
import { exemptPrefixes } from './prefixes.js';
import { reachAtRouter } from './reach.js';

const LINK_LOCAL = rangeOf('169.254.0.0/16');
const EXITED = hasMark(EXIT_MARK, 'ct mark');
const REPLY = `${EXITED} ct direction reply ct status snat`;

/** The address that the connection's peer has on the Internet. Undefined if it may not go there, or cannot. */
export function exitAddressOf({ traffic, local }: TunnelSpec, { outside }: NamespaceLayout): string | undefined {
  const everything = localView(traffic).local_cidrs.find((cidr) => cidr.endsWith('/0'));
  const address = everything && (versionOf(everything) === 4 ? local.external_v4_ip : local.external_v6_ip);
  return address && outside.includes(address) ? address : undefined;
}

export interface ExitContext {
  readonly layout: NamespaceLayout;
  /** The protected addresses. */
  readonly peers: readonly Range[];
  /** The set of the inside links. */
  readonly inside: string;
  /** How a packet shows that it is about to go into a tunnel. */
  readonly toTunnel: readonly string[];
  /** What else must hold of a tracked packet from a tunnel for it to leave. */
  readonly tracked: string;
}

/** By the firewall's chain that they belong in. */
export type ExitRules = Record<'fromOutside' | 'forward' | 'toInside' | 'translate' | 'translated', string[]> & {
  readonly chains: Table;
};

/** A permitted packet from such a peer jumps to this chain, which leaves it tracked if it is for the Internet. */
export const TRACK_EXIT = 'track_exit';

/** `connections` are those that have an exit address. */
export function exitRules(connections: readonly TunnelSpec[], context: ExitContext): ExitRules {
  if (connections.length === 0)
    return { fromOutside: [], forward: [], toInside: [], translate: [], translated: [], chains: {} };
  const { layout, peers, inside, toTunnel, tracked } = context;
  const exits = connections.map((connection) => ({ connection, ...reachAtRouter(connection.traffic) }));
  const addresses = new Set(connections.flatMap((connection) => exitAddressOf(connection, layout) ?? []));
  const ours = [...peers, ...exemptPrefixes(layout).map(rangeOf)];
  const leaving = `${tracked}ct direction original goto to_internet`;
  const returning = `${setMark(OUTBOUND_MARK, OUTBOUND_MARK)} accept`;
  return {
    fromOutside: rules('daddr', peers, `${REPLY} goto from_internet`),
    forward: rules('daddr', peers, `${REPLY} goto to_tunnel`),
    toInside: exits.flatMap(({ local, peer }) => between(peer, local, leaving)),
    // A peer must get neither the gateway's IKE ports nor its ESP, or it could take what other peers send there.
    translate: [...addresses].flatMap((address) => {
      const version = versionOf(address);
      const [selected, snat] = [`meta nfproto ipv${version} ${EXITED}`, `snat ${familyOf(version)} to`];
      const host = version === 4 ? address : `[${address}]`;
      return [`${selected} udp sport ${IKE_PORTS} ${snat} ${host}:49152-65535`, `${selected} ${snat} ${address}`];
    }),
    translated: rules('saddr', peers, `${EXITED} ct direction original ${DROP}`),
    chains: {
      [TRACK_EXIT]: {
        rules: [
          ...rules('daddr', ours, 'return'),
          `fib daddr oifname ${inside} return`,
          ...rules('daddr', [LINK_LOCAL], DROP),
          `${IPSEC} ${DROP}`,
          'accept',
        ],
      },
      to_internet: { rules: [...each(toTunnel, DROP), `${setMark(EXIT_MARK, EXIT_MARK, 'ct mark')} accept`] },
      from_internet: {
        rules: [
          // An ICMP error can have any source.
          ...rules('saddr', ours, DROP),
          ...exits.flatMap(({ connection, local, peer }) => pass(connection, local, peer, returning)),
          DROP,
        ],
      },
    },
  };
}
