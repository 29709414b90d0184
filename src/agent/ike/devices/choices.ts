/**
 * Decides which device each packet is marked for, given the tunnels' paths in their order of preference. Pure.
 *
 * Usually the first path that fits a packet carries it. There are two exceptions, for route-based tunnels with an equal
 * peer CIDR, and only for the sources that all of them may carry:
 *
 * - If they have BGP, BIRD's common table chooses, by the longest learned prefix. It is not used under a wider CIDR of
 *   another BGP tunnel, whose peer could take the traffic by announcing a longer prefix. Nor is it used within a
 *   narrower CIDR of one that may not carry the source, whose routes would attract a packet that is then dropped.
 * - If they have the same priority, they share the flows (ECMP).
 */
import { bgpOf, type TunnelSpec } from '../../../contract/tunnel-spec.js';
import { type Cidr, contains, intersect, type Range, rangeOf, subtract } from '../../../model/addresses.js';
import { localView } from '../../../model/nat.js';
import { groupBy } from '../../../runtime/group-by.js';
import { type Reach, reachAtRouter } from '../../firewall/reach.js';
import type { Tunnel } from '../engine.js';

/** In place of a device's number: whichever device BIRD's common table has for the destination. */
export const ANY_BGP_DEVICE = 0;

/** Addresses, as the router sees them, that one tunnel can carry. */
export interface Path extends Reach {
  readonly tunnel: Tunnel;
  /** The length of the peer CIDRs that `peer` is from. */
  readonly prefix: number;
}

export interface Choice extends Reach {
  /** None for a tunnel that has no device. Several share the flows. */
  readonly devices: readonly number[];
}

export function choiceOf({ tunnel: { connection }, local, peer }: Path): Choice {
  return { local, peer, devices: connection.device === undefined ? [] : [connection.device] };
}

/** `up` are the paths that can carry traffic now, and `connections` are all that the gateway runs. */
export function choicesAmong(up: readonly Path[], connections: readonly TunnelSpec[]): Choice[] {
  const withBgp = connections.filter(bgpOf).map((connection) => ({
    cidrs: peerCidrsOf(connection),
    local: reachAtRouter(connection.traffic).local,
  }));
  const parts = up.flatMap(partsOf);
  const together = new Map<Path, Choice[]>();
  const add = (
    first: Part | undefined,
    locals: readonly (readonly Range[])[],
    devices: readonly number[],
    narrower: readonly Reach[] = [],
  ): void => {
    const local = locals.length > 1 ? locals.reduce((a, b) => intersect(a, b)) : [];
    if (!first || local.length === 0) return;
    const reaches = narrower.reduce<Reach[]>(keepWithin, [{ local, peer: [first.cidr] }]);
    together.set(first.path, [...(together.get(first.path) ?? []), ...reaches.map((each) => ({ ...each, devices }))]);
  };
  const bgpParts = parts.filter(({ path }) => bgpOf(path.tunnel.connection));
  for (const [first] of groupBy(bgpParts, ({ key }) => key).values()) {
    const covering = withBgp.filter(({ cidrs }) => cidrs.some((cidr) => contains(cidr, first.cidr)));
    if (!covering.every(({ cidrs }) => cidrs.some((cidr) => keyOf(cidr) === first.key))) continue;
    const locals = covering.map(({ local }) => local);
    const narrower = withBgp.map(({ cidrs, local }) => ({
      local,
      peer: cidrs.filter((cidr) => contains(first.cidr, cidr)),
    }));
    add(first, locals, [ANY_BGP_DEVICE], narrower);
  }
  const kindOf = ({ key, path: { tunnel } }: Part): string =>
    `${key} ${tunnel.connection.priority} ${bgpOf(tunnel.connection) !== undefined}`;
  for (const equals of groupBy(parts, kindOf).values()) {
    const [locals, devices] = [
      equals.map(({ path }) => path.local),
      equals.flatMap(({ path }) => choiceOf(path).devices),
    ];
    add(equals[0], locals, [...new Set(devices)]);
  }
  return up.flatMap((path) => [...(together.get(path) ?? []), choiceOf(path)]);
}

/** Where the peer addresses are `other`'s too, leaves only the sources that it may carry. */
function keepWithin(reaches: readonly Reach[], other: Reach): Reach[] {
  return reaches.flatMap((reach) => {
    const { local, peer } = reach;
    if (subtract(local, other.local).length === 0) return reach;
    return [
      { local, peer: subtract(peer, other.peer) },
      { local: intersect(local, other.local), peer: intersect(peer, other.peer) },
    ].filter((each) => each.local.length > 0 && each.peer.length > 0);
  });
}

/** One whole peer CIDR within a path. */
interface Part {
  readonly path: Path;
  readonly cidr: Cidr;
  readonly key: string;
}

/** Only a route-based tunnel has any. A CIDR that its peer has narrowed is left out. */
function partsOf(path: Path): Part[] {
  const { connection } = path.tunnel;
  if (connection.traffic.type !== 'route') return [];
  return peerCidrsOf(connection)
    .filter((cidr) => cidr.prefix === path.prefix && path.peer.some((range) => contains(range, cidr)))
    .map((cidr) => ({ path, cidr, key: keyOf(cidr) }));
}

const peerCidrsOf = ({ traffic }: TunnelSpec): Cidr[] => localView(traffic).peer_cidrs.map(rangeOf);
const keyOf = ({ version, first, prefix }: Cidr): string => `${version} ${first}/${prefix}`;
