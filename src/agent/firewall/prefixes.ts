/** The addresses that no tunnel may take. The firewall and the IKE stage must agree on them. */
import { hostCidr } from '../../model/addresses.js';
import { LOCAL_SCOPE } from '../../model/protected-prefixes.js';
import type { NamespaceLayout } from '../datapath/datapath.js';

/** These addresses never count as a peer's, even if a peer CIDR covers them. */
export function exemptPrefixes({ attached, outside }: Pick<NamespaceLayout, 'attached' | 'outside'>): string[] {
  return [...attached, ...outside.map(hostCidr), ...LOCAL_SCOPE];
}
