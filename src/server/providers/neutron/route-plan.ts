/**
 * Plans the extra routes that send a router's protected prefixes to its gateways. It does no I/O.
 *
 * Beside Neutron only routes can steer traffic. OVN takes the longest prefix, and shares flows between static routes of
 * equal length. So the default route, the external subnet or a tenant's route can each take a peer's traffic out in
 * clear. Such a competing route is beaten by routes to its two halves. Only a route to a single address cannot be
 * beaten.
 */
import { type Cidr, contains, formatAddress, rangeOf } from '../../../model/addresses.js';

/** Neutron routes these to the external gateway, even if the tenant has added a default route of its own. */
export const DEFAULT_ROUTES = ['0.0.0.0/0', '::/0'];

/** The prefixes of a router that do not lead to the tunnels. */
export interface OtherRoutes {
  /** The subnets of its interfaces, which are no part of any peer CIDR. */
  readonly attached: readonly string[];
  /** Its external subnets, and the destinations of its tenant's routes. */
  readonly competing: readonly string[];
}

/** The destinations that should lead to the tunnels, in the order of `peers`. */
export function planRoutes(peers: readonly string[], other: OtherRoutes): string[] {
  const { attached, competing } = parse(other);
  const taken = new Set(competing.map(format));
  const routesTo = (cidr: Cidr): Cidr[] => {
    if (attached.some((subnet) => contains(subnet, cidr))) return [];
    if (!taken.has(format(cidr))) return [cidr];
    // An equal route would win only some of the flows, but those would be encrypted.
    return isSingleAddress(cidr) ? [cidr] : halvesOf(cidr).flatMap(routesTo);
  };
  const planned = peers.map(rangeOf).flatMap((peer) => {
    const inside = competing.filter((cidr) => contains(peer, cidr) && !isSingleAddress(cidr));
    return [peer, ...inside].flatMap(routesTo);
  });
  return [...new Set(planned.map(format))];
}

/** The peer CIDRs that have an address which the router does not send to the tunnels, with these routes to them. */
export function unroutedPeers(peers: readonly string[], toTunnels: readonly string[], other: OtherRoutes): string[] {
  const { attached, competing } = parse(other);
  // Of two prefixes of one length the later decides, as sharing flows with a competitor is a leak.
  const table = [
    ...toTunnels.map((cidr) => ({ cidr: rangeOf(cidr), leaks: false })),
    ...competing.map((cidr) => ({ cidr, leaks: true })),
  ].sort((a, b) => a.cidr.prefix - b.cidr.prefix);
  const leaks = (cidr: Cidr): boolean => {
    if (attached.some((subnet) => contains(subnet, cidr))) return false;
    const divides = (inner: Cidr): boolean => inner.prefix > cidr.prefix && contains(cidr, inner);
    if (attached.some(divides) || table.some((route) => divides(route.cidr))) return halvesOf(cidr).some(leaks);
    return table.findLast((route) => contains(route.cidr, cidr))?.leaks ?? true;
  };
  return peers.filter((peer) => leaks(rangeOf(peer)));
}

export function isSingleAddress({ first, last }: Cidr): boolean {
  return first === last;
}

function parse({ attached, competing }: OtherRoutes): Record<keyof OtherRoutes, Cidr[]> {
  return { attached: attached.map(rangeOf), competing: [...DEFAULT_ROUTES, ...competing].map(rangeOf) };
}

function halvesOf({ version, prefix, first, last }: Cidr): Cidr[] {
  const middle = (first + last) / 2n;
  return [
    { version, prefix: prefix + 1, first, last: middle },
    { version, prefix: prefix + 1, first: middle + 1n, last },
  ];
}

function format({ version, first, prefix }: Cidr): string {
  return `${formatAddress(version, first)}/${prefix}`;
}
