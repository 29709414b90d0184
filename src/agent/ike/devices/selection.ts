/**
 * Decides which tunnel carries what, on a gateway where some have a device of their own. It does no I/O.
 *
 * The narrower peer CIDR comes first, then the lower priority, then the older connection. That order holds first among
 * the SAs that are up. After them come all the subnets of every tunnel, so that an SA carries traffic from the moment
 * that it is installed, even while no agent runs.
 */
import { EVERYTHING, intersect, type Range, rangeOf, versionOf } from '../../../model/addresses.js';
import { groupBy } from '../../../runtime/group-by.js';
import { contestedRanges, type Reach, reachByLength } from '../../firewall/reach.js';
import type { ActiveSa, Tunnel } from '../engine.js';
import { keyOfActiveSa, Readiness } from '../readiness.js';
import { type Choice, choicesAmong, type Path } from './choices.js';

export interface Selection {
  /** The paths that have an SA, where another tunnel has the same addresses. The first that fits a packet carries it. */
  readonly up: readonly Path[];
  /** The paths of `up` as devices, with the choices that route-based tunnels share put before them. */
  readonly choices: readonly Choice[];
  /** The paths by the tunnels' CIDRs, with or without an SA, for packets that fit none of the above. */
  readonly configured: readonly Path[];
  /** The ids of the connections that leave some of what they could carry to one with a lower priority. */
  readonly standby: ReadonlySet<string>;
  /** The ids of those that leave some to an older connection to another peer, where neither has a priority. */
  readonly shadowed: ReadonlySet<string>;
  readonly recheckInMs: number;
}

export class Selector {
  readonly #readiness = new Readiness();

  /** `tunnels` are oldest first. `activeSas` are the SAs that may take traffic. */
  select(tunnels: readonly Tunnel[], activeSas: readonly ActiveSa[], now: number): Selection {
    const connections = tunnels.map(({ connection }) => connection);
    const contested = contestedRanges(connections);
    const whole = tunnels.flatMap((tunnel) => pathsOf(tunnel, cidrsOf(tunnel)));
    const isContested = ({ peer }: Path): boolean => intersect(peer, contested).length > 0;
    const overlapping = new Set(whole.filter(isContested).map(({ tunnel }) => tunnel));

    const byConnection = groupBy(activeSas, ({ connectionId }) => connectionId);
    const sasOf = ({ connection }: Tunnel): ActiveSa[] => byConnection.get(connection.id) ?? [];
    const { isReady, recheckInMs } = this.#readiness.update(connections, [...overlapping].flatMap(sasOf), now);
    const [ready, held]: [Path[], Path[]] = [[], []];
    for (const tunnel of overlapping)
      for (const [sa] of groupBy(sasOf(tunnel), keyOfActiveSa).values())
        (isReady(sa) ? ready : held).push(...pathsOf(tunnel, sa));

    const up = [...inOrder(ready), ...inOrder(held)];
    const needed = whole.filter((path) => path.tunnel.connection.device !== undefined || isContested(path));
    const choices = choicesAmong(up, connections);
    return { up, choices, configured: inOrder(needed), ...overruled(inOrder([...ready, ...held])), recheckInMs };
  }
}

function cidrsOf({ connection: { traffic } }: Tunnel): Reach {
  return { local: traffic.local_cidrs.map(rangeOf), peer: traffic.peer_cidrs.map(rangeOf) };
}

/** One path for each length of the peer CIDRs. */
function pathsOf(tunnel: Tunnel, selectors: Reach): Path[] {
  const { traffic, child } = tunnel.connection;
  // In transport mode the selectors have the gateway's address, which packets get only after routing.
  const anySource = [rangeOf(EVERYTHING[versionOf(tunnel.localAddress)])];
  return reachByLength(traffic, selectors).flatMap(({ prefix, local, peer }) => {
    if (local.length === 0 || peer.length === 0) return [];
    return { tunnel, prefix, local: child.mode === 'transport' ? anySource : local, peer };
  });
}

/** Equals keep their order. */
function inOrder(paths: readonly Path[]): Path[] {
  const rankOf = ({ tunnel }: Path): number => tunnel.connection.priority ?? Number.MAX_SAFE_INTEGER;
  return paths.toSorted((a, b) => b.prefix - a.prefix || rankOf(a) - rankOf(b));
}

function overruled(paths: readonly Path[]): Pick<Selection, 'standby' | 'shadowed'> {
  const [standby, shadowed] = [new Set<string>(), new Set<string>()];
  const meet = (a: readonly Range[], b: readonly Range[]): boolean => intersect(a, b).length > 0;
  for (const [index, { tunnel, prefix, local, peer }] of paths.entries()) {
    const winner = paths
      .slice(0, index)
      .find((each) => each.prefix === prefix && meet(each.peer, peer) && meet(each.local, local))?.tunnel;
    if (!winner || winner === tunnel) continue;
    const { id, device } = tunnel.connection;
    // Among tunnels without a device, the daemon decides.
    if (device === undefined && winner.connection.device === undefined) continue;
    const routed = [winner, tunnel].every(({ connection }) => connection.traffic.type === 'route');
    if (routed && winner.connection.priority === tunnel.connection.priority) continue;
    if (winner.connection.priority !== undefined) standby.add(id);
    else if (winner.peerAddress !== tunnel.peerAddress) shadowed.add(id);
  }
  return { standby, shadowed };
}
