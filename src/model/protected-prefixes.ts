/** The addresses whose traffic is encrypted or dropped: a router's peer CIDRs, less what is local to the router. */
import { type Range, rangeOf, subtract } from './addresses.js';

export const METADATA = '169.254.169.254/32';

/** The metadata service, and what does not cross a router: DHCP, multicast and IPv6's link-local addresses. */
export const LOCAL_SCOPE = [
  METADATA,
  '0.0.0.0/32',
  '224.0.0.0/4',
  '255.255.255.255/32',
  '::/128',
  'fe80::/10',
  'ff00::/8',
] as const;

/** `local` are the router's attached subnets and its own addresses. */
export function protectedRanges(peerCidrs: readonly string[], local: readonly string[]): Range[] {
  return subtract(peerCidrs.map(rangeOf), [...local, ...LOCAL_SCOPE].map(rangeOf));
}
