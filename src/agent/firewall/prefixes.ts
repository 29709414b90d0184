/** What the firewall and the IKE daemons must agree on, so that no tunnel takes a packet that is not its own. */
import { hostCidr } from '../../model/addresses.js';
import { LOCAL_SCOPE } from '../../model/protected-prefixes.js';
import type { NamespaceLayout } from '../datapath/datapath.js';

/**
 * A packet with this bit in its mark is routed by the main table, past the daemon's routes. Decrypted ones have it too.
 */
export const BYPASS_MARK = '0x4000';

/** A packet with this bit passes the kernel's IPsec policies. Only clear packets that are for no peer have it. */
export const CLEAR_MARK = '0x2000';

/** These addresses never count as a peer's, even if a peer CIDR covers them. */
export function exemptPrefixes({ attached, outside }: Pick<NamespaceLayout, 'attached' | 'outside'>): string[] {
  return [...attached, ...outside.map(hostCidr), ...LOCAL_SCOPE];
}
