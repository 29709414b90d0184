/** The VRRP link between the two hosts of an HA router. Each router has its own /29 on a network that all share. */
import { formatAddress, rangeOf } from './addresses.js';

const POOL = rangeOf('169.254.192.0/18');
const PREFIX = 29;
const SIZE = 1n << BigInt(32 - PREFIX);

export const MAX_HA_ROUTERS = Number((POOL.last - POOL.first + 1n) / SIZE);

export interface HaLink {
  readonly own: string;
  readonly peer: string;
  /** The virtual address, which the primary holds. */
  readonly token: string;
  readonly prefix: number;
}

export function haLink(index: number, slot: number): HaLink {
  const address = (host: number): string => formatAddress(4, POOL.first + BigInt(index) * SIZE + BigInt(host));
  return { own: address(1 + slot), peer: address(2 - slot), token: address(3), prefix: PREFIX };
}
