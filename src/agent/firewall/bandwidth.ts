/**
 * The chains that hold connections to their bandwidth limits. This module only computes them.
 *
 * They have hooks of their own, after the firewall's, and only drop. So a limit can let nothing through, and only what
 * the firewall permits uses it up. They see packets in clear, with the addresses that the router sees.
 *
 * Each direction of a connection has a token bucket, which the kernel sizes for one second of traffic. That is enough
 * for TCP to reach the rate. The buckets are named objects, or each reload of the table would fill them.
 *
 * A tunnel with a device is known by that, and any other by its addresses. If several fit a packet, it counts for the
 * one with the narrowest peer CIDR, as that one carries it while it is up. Of equals, the lowest limit holds.
 */
import { insideOf, type TunnelSpec } from '../../contract/tunnel-spec.js';
import type { Chain, Table } from '../../linux/nftables.js';
import { intersect, type Range, rangeOf } from '../../model/addresses.js';
import { MAX_BANDWIDTH_MBPS } from '../../model/bandwidth.js';
import { ownAddressOf } from '../../model/route-based.js';
import { anyDevice, DEVICE_MARK, groupOfDevice, hasMark } from './marks.js';
import { between, each, rules } from './match.js';
import { peerCidrsByLength, type Reach, reachAtRouter } from './reach.js';

export type Direction = 'in' | 'out';

const DIRECTIONS = ['in', 'out'] as const;
const BYTES_PER_MEGABIT = 125_000;

/** The name of the chain that polices one direction of a connection, and of its counter of dropped packets. */
export const policerOf = (id: string, direction: Direction): string => `limit_${direction}_${id}`;

export interface BandwidthContext {
  /** The protected addresses. */
  readonly peers: readonly Range[];
  /** How a packet shows that it has come out of a tunnel without a device. */
  readonly fromTunnel: readonly string[];
}

/** `connections` are the enabled ones. There are no chains unless one has a limit. */
export function bandwidthChains(connections: readonly TunnelSpec[], { peers, fromTunnel }: BandwidthContext): Table {
  const limited = connections.filter(isLimited);
  if (limited.length === 0) return {};
  const byDevice = (link: 'iif' | 'oif', direction: Direction): string[] =>
    limited.flatMap(({ id, device }) =>
      device === undefined ? [] : `${link}group ${groupOfDevice(device)} goto ${policerOf(id, direction)}`,
    );
  const parts = partsInOrder(connections, peers);
  const action = (connection: TunnelSpec, direction: Direction): string =>
    isLimited(connection) ? `goto ${policerOf(connection.id, direction)}` : 'return';
  const insideAddresses = connections.flatMap((connection) => insideOf(connection)?.local ?? []).map(ownAddressOf);
  return {
    limit_forward: { hook: 'type filter hook forward priority 10', rules: ['jump limit_in', 'goto limit_out'] },
    limit_input: {
      hook: 'type filter hook input priority 10',
      // These are BGP and BFD, which must outlast a flood.
      rules: [...rules('daddr', insideAddresses.map(rangeOf), 'meta l4proto { tcp, udp } accept'), 'goto limit_in'],
    },
    limit_in: {
      rules: [...byDevice('iif', 'in'), `${anyDevice('iif')} return`, ...each(fromTunnel, 'goto limit_in_by_address')],
    },
    limit_in_by_address: {
      rules: parts.flatMap(({ connection, local, peer }) => between(peer, local, action(connection, 'in'))),
    },
    limit_out: {
      rules: [
        ...byDevice('oif', 'out'),
        // What is passed to a twin gateway has this mark too, and is counted there.
        `${hasMark(DEVICE_MARK)} return`,
        ...parts.flatMap(({ connection, local, peer }) => between(local, peer, action(connection, 'out'))),
      ],
    },
    ...Object.fromEntries(limited.flatMap((connection) => DIRECTIONS.map((way) => policer(connection, way)))),
  };
}

type Limited = TunnelSpec & { readonly bandwidth_limit_mbps: number };

function isLimited(connection: TunnelSpec): connection is Limited {
  return connection.bandwidth_limit_mbps !== undefined;
}

function policer({ id, bandwidth_limit_mbps: mbps }: Limited, direction: Direction): [string, Chain] {
  const name = policerOf(id, direction);
  // The kernel cannot change a bucket's rate, so another rate gets another name.
  const bucket = `${name}_${mbps}`;
  const objects = {
    [`limit ${bucket}`]: `rate over ${mbps * BYTES_PER_MEGABIT} bytes/second;`,
    [`counter ${name}`]: '',
  };
  return [name, { objects, rules: [`limit name "${bucket}" counter name "${name}" drop`] }];
}

/** What a connection without a device carries to its peer CIDRs of one length. */
interface Part extends Reach {
  readonly connection: TunnelSpec;
  readonly prefix: number;
}

/** The first that fits a packet is the one that it counts for. */
function partsInOrder(connections: readonly TunnelSpec[], peers: readonly Range[]): Part[] {
  const limitOf = ({ connection }: Part): number => connection.bandwidth_limit_mbps ?? MAX_BANDWIDTH_MBPS + 1;
  const parts = connections
    .filter(({ device }) => device === undefined)
    .flatMap((connection) => {
      const local = localRangesOf(connection);
      return [...peerCidrsByLength(connection.traffic)].map(([prefix, cidrs]) => {
        return { connection, prefix, local, peer: intersect(cidrs, peers) };
      });
    })
    .sort((a, b) => b.prefix - a.prefix || limitOf(a) - limitOf(b));
  return parts.slice(0, parts.findLastIndex(({ connection }) => isLimited(connection)) + 1);
}

/** In transport mode the peer can also send to the gateway's own address. */
function localRangesOf({ traffic, child, local }: TunnelSpec): Range[] {
  const own = child.mode === 'transport' ? [local.external_v4_ip, local.external_v6_ip] : [];
  return [...reachAtRouter(traffic).local, ...own.flatMap((address) => (address ? rangeOf(address) : []))];
}

/** The other connections whose traffic the limits cannot tell from this one's, where that makes a difference. */
export function confusableWith(connection: TunnelSpec, enabled: readonly TunnelSpec[]): TunnelSpec[] {
  if (connection.device !== undefined) return [];
  const own = reachAtRouter(connection.traffic);
  return enabled.filter((other) => {
    if (other.id === connection.id || other.device !== undefined || ![connection, other].some(isLimited)) return false;
    const { local, peer } = reachAtRouter(other.traffic);
    return intersect(local, own.local).length > 0 && intersect(peer, own.peer).length > 0;
  });
}
