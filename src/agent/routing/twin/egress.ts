/**
 * Where one of two gateways can send a packet, and the number that stands for each such egress.
 *
 * An egress is a tunnel of its own, a connection of its twin, or a best-path group (`best-path.ts`). Each that depends
 * on routes has a tag, which goes into the packet's mark and selects a routing table. Tags are local to one gateway.
 */
import type { TunnelSpec } from '../../../contract/tunnel-spec.js';
import type { IpVersion } from '../../../model/addresses.js';
import { groupBy } from '../../../runtime/group-by.js';
import { ipVersionOf, type Reach } from '../../firewall/reach.js';

/** The twin's connections have tags below these. Best-path groups and devices each have a block of `BLOCK` tags. */
export const FIRST_GROUP_TAG = 0x6000;
export const FIRST_DEVICE_TAG = 0x7000;
export const BLOCK = 0x1000;

export interface TwinPath extends Reach {
  /** `own` always carries the packet. Any other egress carries it only if its routing table has a route for it. */
  readonly egress: 'own' | Device | TwinConnection | BestPathGroup;
}

/** The device of one of the gateway's own connections with BGP. */
export interface Device {
  readonly device: number;
  readonly version: IpVersion;
}

/** A connection, as the two gateways name it to each other. */
export interface ConnectionRef {
  readonly id: string;
  readonly version: IpVersion;
}

/** Stands for a mark and a routing table. Only this gateway knows it. */
export interface Tag {
  readonly tag: number;
  readonly version: IpVersion;
}

/** One of the twin's connections. */
export type TwinConnection = ConnectionRef & Tag;

/** BGP connections of both gateways whose routes meet in one table. */
export interface BestPathGroup extends Tag {
  readonly own: readonly Device[];
  readonly theirs: readonly TwinConnection[];
}

export function nameOf({ id, traffic }: Pick<TunnelSpec, 'id' | 'traffic'>): ConnectionRef {
  return { id, version: ipVersionOf(traffic) };
}

const MAX_TAG = FIRST_GROUP_TAG - 1;

/** Not unique: two connections can have the same hash. */
export function hashOf(id: string): number {
  return 1 + (Number.parseInt(id.slice(0, 8), 16) % MAX_TAG);
}

/**
 * Gives each of the twin's connections a tag of its own, for as many as there are tags. It is the hash of the id, so
 * that it stays when other connections come and go. If an earlier connection has that, it is the next that is free.
 */
export function tagsOf(ids: readonly string[]): Map<string, number> {
  const byHash = [...groupBy(ids.slice(0, MAX_TAG), (id) => `${hashOf(id)}`).values()];
  const tags = new Map<string, number>();
  const taken = new Set<number>();
  for (const id of [...byHash.flatMap((same) => same.slice(0, 1)), ...byHash.flatMap((same) => same.slice(1))]) {
    let tag = hashOf(id);
    while (taken.has(tag)) tag = 1 + (tag % MAX_TAG);
    taken.add(tag);
    tags.set(id, tag);
  }
  return tags;
}
