/** Reads the policies of connections. */
import type { ExtraAlgorithms, Group, Pfs } from '../../model/algorithms.js';
import type { Policies } from '../../model/engines.js';
import { splitList } from '../store/lists.js';
import type { Row } from '../store/tables.js';

export interface PolicyRows {
  readonly ikepolicy: Row<'ikepolicies'>;
  readonly ipsecpolicy: Row<'ipsecpolicies'>;
}

export function extrasOf<Exchange extends Pfs>(
  row: Row<'ikepolicies' | 'ipsecpolicies'> & { readonly pfs: Exchange },
): ExtraAlgorithms<Exchange> {
  return {
    extra_encryption_algorithms: splitList(row.extra_encryption_algorithms),
    extra_auth_algorithms: splitList(row.extra_auth_algorithms),
    extra_pfs: splitList(row.extra_pfs),
  };
}

export function policiesOfRows({ ikepolicy, ipsecpolicy }: PolicyRows): Policies {
  return {
    ikepolicy: { ...ikepolicy, ...extrasOf<Group>(ikepolicy) },
    ipsecpolicy: { ...ipsecpolicy, ...extrasOf<Pfs>(ipsecpolicy) },
  };
}
