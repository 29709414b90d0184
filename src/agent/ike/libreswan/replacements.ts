/**
 * Make before break, as far as pluto allows it. It does no I/O.
 *
 * The daemon installs a subnet pair for one conn at a time, and puts a new child on any IKE SA that has the same
 * identities. So only a change of subnets can be made before the old SAs are closed: a conn stays while the pairs that
 * take over its traffic are negotiated on the same IKE SA.
 */
import { overlaps, rangeOf } from '../../../model/addresses.js';
import { Replacement } from '../replacement.js';
import { peerOfConn, selectorsOfConn } from '../sa-names.js';
import type { Pair, Plan, PlannedTunnel } from './plan.js';

interface Change {
  /** The pairs that the connection had before. */
  readonly old: readonly Pair[];
  readonly replacement: Replacement;
}

export class Replacements {
  /** These two are by connection id. */
  #pairs = new Map<string, readonly Pair[]>();
  #changes = new Map<string, Change>();

  /** The conns that are not in the plan, and that stay for now. */
  get kept(): Set<string> {
    return new Set([...this.#changes.values()].flatMap(({ old }) => old.map(({ conn }) => conn)));
  }

  keptOf(connectionId: string): readonly Pair[] {
    return this.#changes.get(connectionId)?.old ?? [];
  }

  get endsAt(): number {
    return Math.min(...[...this.#changes.values()].map(({ replacement }) => replacement.endsAt));
  }

  has({ connection }: PlannedTunnel): boolean {
    return this.#changes.has(connection.id);
  }

  /** `isRefused` says whether the peer has refused some of a tunnel's missing pairs. */
  update(
    plan: Plan,
    carrying: ReadonlySet<string>,
    isRefused: (tunnel: PlannedTunnel, missing: readonly Pair[]) => boolean,
    now: number,
  ): void {
    const [pairs, changes] = [this.#pairs, this.#changes];
    this.#pairs = new Map(plan.tunnels.map((tunnel) => [tunnel.connection.id, tunnel.pairs]));
    this.#changes = new Map();
    const selectors = new Set([...plan.conns.keys()].map(selectorsOfConn));
    for (const tunnel of plan.tunnels) {
      const { id } = tunnel.connection;
      const earlier = changes.get(id);
      const outdated = [...(earlier?.old ?? []), ...(pairs.get(id) ?? [])].filter(
        ({ conn }) => carrying.has(conn) && peerOfConn(conn) === tunnel.peer && !selectors.has(selectorsOfConn(conn)),
      );
      if (outdated.length === 0) continue;
      const missing = tunnel.pairs.filter(({ conn }) => !carrying.has(conn));
      // No time is left for packets on their way: while both SAs are up, the kernel takes only the narrower one's.
      const old = outdated.filter((pair) => missing.some((each) => sharesTraffic(pair, each)));
      // One change after another does not keep the oldest SAs for longer.
      const replacement = earlier?.replacement ?? new Replacement(now);
      if (isRefused(tunnel, missing)) replacement.failed(now);
      if (old.length > 0 && replacement.endsAt > now) this.#changes.set(id, { old, replacement });
    }
  }
}

function sharesTraffic(a: Pair, b: Pair): boolean {
  return overlaps(rangeOf(a.local), rangeOf(b.local)) && overlaps(rangeOf(a.peer), rangeOf(b.peer));
}
