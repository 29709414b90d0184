/**
 * The local and peer addresses that a connection joins. Pure.
 *
 * With NAT there are two views of them. The router sees the local side's `real` addresses and the peer's `shown` ones.
 * Inside the tunnel it is the reverse: the local side's `shown` addresses and the peer's `real` ones. Without NAT the
 * two views are equal.
 */
import type { TunnelSpec } from '../../contract/tunnel-spec.js';
import {
  type Cidr,
  type IpVersion,
  intersect,
  type Range,
  rangeOf,
  subtract,
  union,
  versionOf,
} from '../../model/addresses.js';
import { localView, type Translation } from '../../model/nat.js';
import { groupBy } from '../../runtime/group-by.js';

type Traffic = TunnelSpec['traffic'];

export interface Reach {
  readonly local: readonly Range[];
  readonly peer: readonly Range[];
}

/** Two CIDRs of one size. An address keeps its offset. */
export interface Mapping {
  readonly from: string;
  readonly to: string;
}

/** All the CIDRs of a connection are of one family. */
export function ipVersionOf({ peer_cidrs }: Traffic): IpVersion {
  return versionOf(peer_cidrs[0] ?? '');
}

export function translates({ local_nat = [], peer_nat = [] }: Traffic): boolean {
  return local_nat.length + peer_nat.length > 0;
}

/** What becomes of each side's addresses on the way from the tunnel to the router. */
export function inwardMappings({ local_nat = [], peer_nat = [] }: Traffic): Record<keyof Reach, Mapping[]> {
  return {
    local: local_nat.map(({ real, shown }) => ({ from: shown, to: real })),
    peer: peer_nat.map(({ real, shown }) => ({ from: real, to: shown })),
  };
}

export function reachAtRouter(traffic: Traffic): Reach {
  const { local_cidrs, peer_cidrs } = localView(traffic);
  return { local: sideOf(local_cidrs, 'real', traffic.local_nat), peer: sideOf(peer_cidrs, 'shown', traffic.peer_nat) };
}

export function reachInTunnel({ local_cidrs, peer_cidrs, local_nat, peer_nat }: Traffic): Reach {
  return { local: sideOf(local_cidrs, 'shown', local_nat), peer: sideOf(peer_cidrs, 'real', peer_nat) };
}

/**
 * One side's addresses in one view. Both CIDRs of each translation are first taken out of any wider CIDR, or one
 * address would stand for two machines.
 */
function sideOf(cidrs: readonly string[], end: keyof Translation, nat: readonly Translation[] = []): Range[] {
  const ends = nat.flatMap(({ real, shown }) => [real, shown]).map(rangeOf);
  return union([...subtract(cidrs.map(rangeOf), ends), ...nat.map((each) => rangeOf(each[end]))]);
}

/** Where several connections fit a packet, the longer prefix wins, so each length is ranked apart. */
export function peerCidrsByLength({ peer_cidrs }: Traffic): Map<number, Cidr[]> {
  return groupBy(peer_cidrs.map(rangeOf), ({ prefix }) => prefix);
}

/** What the router sees of `selectors`, split by the length of the peer CIDRs. `cidrs` are those of that length. */
export function reachByLength(traffic: Traffic, selectors: Reach): (Reach & { prefix: number; cidrs: Cidr[] })[] {
  return [...peerCidrsByLength(traffic)].map(([prefix, cidrs]) => ({
    ...seenAtRouter(traffic, { local: selectors.local, peer: intersect(cidrs, selectors.peer) }),
    prefix,
    cidrs,
  }));
}

/** A part of the selectors, as the router sees it. */
function seenAtRouter(traffic: Traffic, part: Reach): Reach {
  const [valid, mappings] = [reachInTunnel(traffic), inwardMappings(traffic)];
  const translate = (side: keyof Reach): Range[] => {
    const ranges = intersect(part[side], valid[side]);
    const moved = mappings[side].flatMap(({ from, to }) => {
      const offset = rangeOf(to).first - rangeOf(from).first;
      const inside = intersect(ranges, [rangeOf(from)]);
      return inside.map(({ version, first, last }) => ({ version, first: first + offset, last: last + offset }));
    });
    const sources = mappings[side].map(({ from }) => rangeOf(from));
    return union([...subtract(ranges, sources), ...moved]);
  };
  return { local: translate('local'), peer: translate('peer') };
}

/** The peers' addresses that a tunnel with a device has in common with any other. Only there is a choice to be made. */
export function contestedRanges(connections: readonly TunnelSpec[]): Range[] {
  if (connections.every(({ device }) => device === undefined)) return [];
  const peersOf = ({ traffic }: TunnelSpec): readonly Range[] => reachAtRouter(traffic).peer;
  const contested: Range[] = [];
  let taken = union(connections.filter(({ device }) => device === undefined).flatMap(peersOf));
  for (const peers of connections.filter(({ device }) => device !== undefined).map(peersOf)) {
    contested.push(...intersect(peers, taken));
    taken = union([...taken, ...peers]);
  }
  return union(contested);
}
