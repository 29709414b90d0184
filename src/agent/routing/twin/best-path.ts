/**
 * Groups the BGP connections of the two gateways that have a peer CIDR in common. Pure.
 *
 * As on one gateway, the longest learned prefix wins among them, then the priority, and then the peer's AS path and
 * MED. BIRD can compare routes only within one table, so each group gets a table. It is looked up before those of its
 * members, for the sources that all of them may carry.
 */
import { type Cidr, intersect } from '../../../model/addresses.js';
import { groupBy } from '../../../runtime/group-by.js';
import {
  type BestPathGroup,
  BLOCK,
  type Device,
  FIRST_GROUP_TAG,
  type TwinConnection,
  type TwinPath,
} from './egress.js';

/** What one connection can carry of its peer `cidrs`, which all have the length `prefix`. */
export interface Ranked extends TwinPath {
  readonly egress: 'own' | Device | TwinConnection;
  readonly bgp: boolean;
  readonly cidrs: readonly Cidr[];
  readonly prefix: number;
  readonly rank: number;
}

/** `ranked` are in their order of preference, and so are the paths that this gives. */
export function withBestPathGroups(ranked: readonly Ranked[]): { paths: TwinPath[]; groups: BestPathGroup[] } {
  const parts = ranked.flatMap((path) => path.cidrs.map((cidr) => ({ path, cidr })));
  const byMembers = new Map<string, BestPathGroup>();
  const before = new Map<Ranked | undefined, TwinPath[]>();
  for (const same of groupBy(parts, ({ cidr }) => `${cidr.version} ${cidr.first}/${cidr.prefix}`).values()) {
    const peer = same.slice(0, 1).map(({ cidr }) => cidr);
    for (const run of runsWithBgp(same.map(({ path }) => path))) {
      const egresses = [...new Map(run.map(({ egress }) => [JSON.stringify(egress), egress])).values()];
      const own = egresses.flatMap((egress) => (egress !== 'own' && 'device' in egress ? egress : []));
      const theirs = egresses.flatMap((egress) => (egress !== 'own' && 'tag' in egress ? egress : []));
      if (!own[0] || theirs.length === 0 || byMembers.size === BLOCK) continue;
      const key = JSON.stringify([own, theirs]);
      const egress = byMembers.get(key) ?? {
        tag: FIRST_GROUP_TAG + byMembers.size,
        version: own[0].version,
        own,
        theirs,
      };
      byMembers.set(key, egress);
      const local = run.map((each) => each.local).reduce((a, b) => intersect(a, b));
      before.set(run[0], [...(before.get(run[0]) ?? []), { local, peer, egress }]);
    }
  }
  return { paths: ranked.flatMap((path) => [...(before.get(path) ?? []), path]), groups: [...byMembers.values()] };
}

/** A connection without BGP keeps its place between those before it and those after it. */
function runsWithBgp(paths: readonly Ranked[]): Ranked[][] {
  const runs: Ranked[][] = [[]];
  for (const path of paths) {
    if (path.bgp) runs.at(-1)?.push(path);
    else runs.push([]);
  }
  return runs;
}
