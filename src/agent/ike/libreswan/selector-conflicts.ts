/**
 * Conns that want the same pair of subnets while none has it up. The daemon lets one that is down stand in the way of
 * the others: version 4 with the trap that it keeps, and version 5 also with every attempt that it makes. Pure.
 */
import { groupBy } from '../../../runtime/group-by.js';
import { type Plan, selectorsOf } from './plan.js';
import type { Sa } from './sas.js';

const TURN_MS = 8000;

export interface Contest {
  /** Those that must have no trap. */
  readonly unrouted: ReadonlySet<string>;
  /** Those that must make no attempt until then. */
  readonly resting: ReadonlySet<string>;
  readonly until: number;
}

export function contest(plan: Plan, sas: readonly Sa[], majorVersion: number, now: number): Contest {
  const groups = [...groupBy([...plan.conns.keys()], selectorsOf).values()].filter((conns) => conns.length > 1);
  const never = Number.POSITIVE_INFINITY;
  if (majorVersion < 5 || groups.length === 0)
    return { unrouted: new Set(groups.flat()), resting: new Set(), until: never };
  const turn = Math.floor(now / TURN_MS);
  const resting = groups.flatMap((conns) => conns.filter((_, index) => index !== turn % conns.length));
  // There `unroute` also ends the conn's IKE SA, with the neighbours on it.
  const parents = new Set(sas.filter(({ carrying }) => carrying).map(({ parent }) => parent));
  const hosts = new Set(sas.filter(({ id }) => parents.has(id)).map(({ conn }) => conn));
  return {
    unrouted: new Set(resting.filter((conn) => !hosts.has(conn))),
    resting: new Set(resting),
    until: (turn + 1) * TURN_MS,
  };
}
