/**
 * Decides what a gateway offers to its twin, and which packets it tries to pass there. Pure.
 *
 * The order among the connections of both gateways is the usual one: the narrower peer CIDR, then the lower priority.
 * Of equals, a gateway prefers its own. Whether one of the twin's connections is up is left to the kernel: the twin
 * announces by BGP what each can carry, and a packet takes the first that has a route. So the death of the twin, or of one
 * of its tunnels, needs no agent. BGP connections with the same peer CIDR are compared by their routes (`best-path.ts`).
 */
import type { GatewaySpec } from '../../../contract/gateway-spec.js';
import type { TwinLink } from '../../../contract/routing-spec.js';
import { bgpOf, type TunnelSpec } from '../../../contract/tunnel-spec.js';
import { cidrsOf, EVERYTHING, rangeOf, union, versionOf } from '../../../model/addresses.js';
import { groupBy } from '../../../runtime/group-by.js';
import { type Reach, reachByLength } from '../../firewall/reach.js';
import { trafficOfTwin } from '../../firewall/twin.js';
import type { ActiveSa } from '../../ike/engine.js';
import { type Ranked, withBestPathGroups } from './best-path.js';
import {
  type BestPathGroup,
  type ConnectionRef,
  type Device,
  nameOf,
  type TwinConnection,
  type TwinPath,
  tagsOf,
} from './egress.js';

export interface TwinPlan {
  readonly link: TwinLink;
  /** Whether the router sends to the shared address yet. */
  readonly shared: boolean;
  /** The first that fits a packet, and has a route for it, carries it. */
  readonly paths: readonly TwinPath[];
  /** The twin's connections. */
  readonly theirs: readonly TwinConnection[];
  readonly groups: readonly BestPathGroup[];
  /** Our connections with BGP whose routes are offered to the twin. */
  readonly learning: readonly (ConnectionRef & Device)[];
  /** Our other connections that are up, with the prefixes that their SAs cover. */
  readonly reaching: readonly (ConnectionRef & { readonly prefixes: readonly string[] })[];
}

/** `usable` are the SAs that may take traffic, and `learning` the ids of the connections whose BGP routes may. */
export function planTwin(
  { routing: { twin: link }, twin, tunnels }: GatewaySpec,
  usable: readonly ActiveSa[],
  learning: ReadonlySet<string>,
): TwinPlan | undefined {
  if (!link || !twin) return undefined;
  const byConnection = groupBy(usable, ({ connectionId }) => connectionId);
  const own = tunnels.map((tunnel) => ({
    tunnel,
    paths: (byConnection.get(tunnel.id) ?? []).flatMap((sa) =>
      pathsOf(tunnel, isTransport(tunnel) ? { ...ALL, peer: sa.peer } : sa, egressOf(tunnel), learning.has(tunnel.id)),
    ),
  }));
  const versions = link.addresses.map(({ own }) => versionOf(own));
  const tags = tagsOf(twin.connections.map(({ id }) => id));
  const others = twin.connections.flatMap((each) => {
    const connection = { ...each, traffic: trafficOfTwin(each) };
    const [name, tag] = [nameOf(connection), tags.get(each.id)];
    return tag && versions.includes(name.version) ? { ...connection, egress: { ...name, tag } } : [];
  });
  const ranked = [
    ...own.flatMap(({ paths }) => paths),
    ...others.flatMap((each) => pathsOf(each, ALL, each.egress, each.bgp)),
  ];
  const { paths, groups } = withBestPathGroups(ranked.toSorted((a, b) => b.prefix - a.prefix || a.rank - b.rank));
  const offered = own.filter(({ tunnel }) => versions.includes(nameOf(tunnel).version));
  return {
    link,
    shared: twin.routes_shared,
    paths,
    groups,
    theirs: others.map(({ egress }) => egress),
    learning: offered.flatMap(({ tunnel }) =>
      learning.has(tunnel.id) && tunnel.device !== undefined ? { ...nameOf(tunnel), device: tunnel.device } : [],
    ),
    reaching: offered.flatMap(({ tunnel, paths }) => {
      const prefixes = union(paths.flatMap(({ peer }) => peer)).flatMap((range) => [...cidrsOf(range)]);
      return bgpOf(tunnel) || prefixes.length === 0 ? [] : { ...nameOf(tunnel), prefixes };
    }),
  };
}

type Connection = Pick<TunnelSpec, 'id' | 'traffic' | 'priority'>;

const EVERY_ADDRESS = Object.values(EVERYTHING).map(rangeOf);
const ALL: Reach = { local: EVERY_ADDRESS, peer: EVERY_ADDRESS };

const isTransport = ({ child }: TunnelSpec): boolean => child.mode === 'transport';

function egressOf(tunnel: TunnelSpec): Ranked['egress'] {
  const { device } = tunnel;
  return bgpOf(tunnel) && device !== undefined ? { device, version: nameOf(tunnel).version } : 'own';
}

/** One for each length of the peer CIDRs, within `selectors`. */
function pathsOf({ traffic, priority }: Connection, selectors: Reach, egress: Ranked['egress'], bgp = false): Ranked[] {
  const rank = priority ?? Number.MAX_SAFE_INTEGER;
  return reachByLength(traffic, selectors).map((reach) => ({ ...reach, egress, bgp, rank }));
}
