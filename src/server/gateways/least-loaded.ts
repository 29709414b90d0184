/**
 * Finds the best host for a gateway without reading every agent and counting every placement.
 *
 * A server remembers how many routers each host had. It looks at the hosts in that order, a few at a time, and counts
 * their routers anew. It stops once no host that is left can be better. So a host is never chosen by an old count.
 * One that has lost routers may be passed over until all are counted again.
 */
import type { Reader } from '../core/context.js';
import { loadsOf } from '../queries/placements.js';
import type { Store } from '../store/store.js';
import { type Agent, agentsOn } from './agents.js';

/** How many hosts are looked at first. Each further step takes twice as many. */
export const FIRST_STEP = 16;
export const RECOUNT_MS = 10_000;

export interface Choice {
  readonly hosts: readonly string[];
  /** It counts as having fewer routers than any other. */
  readonly preferred: string | undefined;
  /** The lowest penalty wins, and the load only breaks ties. It is 0 at best, and undefined for an ineligible host. */
  readonly penaltyOf: (agent: Agent) => number | undefined;
}

const remembered = new WeakMap<Store, { readonly loads: Map<string | null, number>; readonly at: number }>();

export async function leastLoaded(
  reader: Reader,
  { hosts, preferred, penaltyOf }: Choice,
): Promise<string | undefined> {
  const { context, db } = reader;
  const loads = hosts.length > FIRST_STEP ? await recentLoads(reader) : new Map<string | null, number>();
  const rankOf = (host: string): number => (host === preferred ? -1 : (loads.get(host) ?? 0));
  const left = hosts.toSorted((a, b) => rankOf(a) - rankOf(b));
  const seen: { readonly host: string; readonly penalty: number; readonly rank: number }[] = [];
  for (let step = FIRST_STEP; left.length > 0; step *= 2) {
    const some = left.splice(0, step);
    const counted = await loadsOf(db, some);
    for (const host of some) loads.set(host, counted.get(host) ?? 0);
    for (const agent of await agentsOn(context, db, some)) {
      const penalty = penaltyOf(agent);
      if (penalty !== undefined) seen.push({ host: agent.host, penalty, rank: rankOf(agent.host) });
    }
    const [best] = seen.sort((a, b) => a.penalty - b.penalty || a.rank - b.rank);
    if (best?.penalty === 0 && left.every((host) => rankOf(host) >= best.rank)) break;
  }
  return seen[0]?.host;
}

async function recentLoads({ context, db }: Reader): Promise<Map<string | null, number>> {
  const [known, now] = [remembered.get(context.store), context.now()];
  if (known && Math.abs(now - known.at) < RECOUNT_MS) return known.loads;
  const loads = await loadsOf(db);
  remembered.set(context.store, { loads, at: now });
  return loads;
}
