/** Which BGP sessions a gateway is to have, and with what settings. Pure. */
import type { GatewaySpec } from '../../contract/gateway-spec.js';
import { type BgpSpec, insideOf } from '../../contract/tunnel-spec.js';
import { contains, type IpVersion, intersect, rangeOf, versionOf } from '../../model/addresses.js';
import type { Rejection } from '../../model/bgp.js';
import { LOCAL_SCOPE } from '../../model/protected-prefixes.js';
import { ownAddressOf } from '../../model/route-based.js';
import type { NamespaceLayout } from '../datapath/datapath.js';
import { reachAtRouter } from '../firewall/reach.js';

/**
 * The steps by which a session is taken out of use: first both ends prefer any other path (RFC 8326), and then it is
 * closed. The tunnel carries traffic throughout.
 */
export type WithdrawalStep = 'draining' | 'closed';

export interface Session extends BgpSpec {
  readonly connectionId: string;
  readonly device: number;
  readonly version: IpVersion;
  readonly localAddress: string;
  readonly peerAddress: string;
  /** Null if the gateway has no IPv4 address. */
  readonly routerId: string | null;
  /** A prefix is accepted if it is within one of `bounds`, and within none of `local`. */
  readonly bounds: readonly string[];
  readonly local: readonly string[];
  readonly advertised: readonly string[];
  /** For one of two gateways: the router's address. Nothing is advertised while the link to it is down. */
  readonly router: string | undefined;
  readonly priority: number | undefined;
  /** How many better priorities there are among the sessions that have a peer CIDR in common with it. */
  readonly rank: number;
  readonly draining: boolean;
  /** Whether a connection without BGP has some of its peer CIDRs too, and takes over when it has no routes. */
  readonly besideStatic: boolean;
}

/** `tunnels` are those that the gateway runs. */
export function sessionsOf(
  { tunnels: running, routing }: Pick<GatewaySpec, 'tunnels' | 'routing'>,
  { attached }: Pick<NamespaceLayout, 'attached'>,
  withdrawals: ReadonlyMap<string, WithdrawalStep>,
): Session[] {
  const reaches = running.map((tunnel) => ({ tunnel, peer: reachAtRouter(tunnel.traffic).peer }));
  return reaches.flatMap(({ tunnel, peer }): Session[] => {
    const { id, device, traffic, priority } = tunnel;
    const inside = insideOf(tunnel);
    if (!inside?.bgp || device === undefined || withdrawals.get(id) === 'closed') return [];
    const version = versionOf(inside.peer);
    const overlapping = reaches.flatMap((each) => (intersect(each.peer, peer).length > 0 ? each.tunnel : []));
    const priorities = new Set(overlapping.flatMap((each) => (insideOf(each)?.bgp && each.priority) || []));
    return [
      {
        ...inside.bgp,
        connectionId: id,
        device,
        version,
        localAddress: ownAddressOf(inside.local),
        peerAddress: inside.peer,
        routerId: tunnel.local.external_v4_ip,
        bounds: traffic.peer_cidrs,
        local: [...attached, ...LOCAL_SCOPE].filter((cidr) => versionOf(cidr) === version),
        advertised: traffic.local_cidrs,
        router: routing.twin?.addresses.find(({ router }) => versionOf(router) === version)?.router,
        priority,
        rank: [...priorities].filter((each) => priority === undefined || each < priority).length,
        draining: withdrawals.has(id),
        besideStatic: overlapping.some((each) => !insideOf(each)?.bgp),
      },
    ];
  });
}

/** Gives the reason for each prefix that the session has rejected. */
export function rejectionsOf({ bounds, local }: Session, prefixes: readonly string[]): Record<string, Rejection> {
  const [allowed, ours] = [bounds.map(rangeOf), local.map(rangeOf)];
  const reasonOf = (prefix: string): Rejection => {
    const range = rangeOf(prefix);
    if (ours.some((each) => contains(each, range))) return 'local';
    return allowed.some((each) => contains(each, range)) ? 'too_many' : 'outside_peer_cidrs';
  };
  return Object.fromEntries(prefixes.map((prefix) => [prefix, reasonOf(prefix)]));
}
