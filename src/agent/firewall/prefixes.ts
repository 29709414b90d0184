/** Which addresses belong to peers, and which never do, whatever a peer CIDR covers. */
import { hostCidr } from '../../model/addresses.js';
import type { Site } from '../hosts/host.js';

/** The firewall gives this bit to clear packets that are no tunnel's, which then pass the daemon's routes and policies. */
export const BYPASS_MARK = '0x4000';

/** The metadata service, and what does not cross a router: DHCP, multicast and IPv6's link-local addresses. */
const LOCAL_SCOPE = [
  '0.0.0.0/32',
  '169.254.169.254/32',
  '224.0.0.0/4',
  '255.255.255.255/32',
  '::/128',
  'fe80::/10',
  'ff00::/8',
];

/** These are no part of any peer CIDR. */
export function exemptPrefixes({ attached, outside }: Pick<Site, 'attached' | 'outside'>): string[] {
  return [...attached, ...outside.map(hostCidr), ...LOCAL_SCOPE];
}
