/**
 * Renders policies and identities in strongSwan's syntax. Each policy gives exactly one proposal. SA names are digests
 * of this text, so a change to what a value renders as renegotiates tunnels.
 */
import { type Cipher, type Group, type Hash, isAead, type Proposal } from '../../model/algorithms.js';
import type { Identity } from '../../model/identity.js';

/** Up to this many pairs of subnets, IKEv2 also has one SA for each, for peers that take only one pair at a time. */
export const MAX_SINGLE_PAIRS = 64;

const GROUP_NAMES: Record<Group, string> = {
  group2: 'modp1024',
  group5: 'modp1536',
  group14: 'modp2048',
  group15: 'modp3072',
  group16: 'modp4096',
  group17: 'modp6144',
  group18: 'modp8192',
  group19: 'ecp256',
  group20: 'ecp384',
  group21: 'ecp521',
  group22: 'modp1024s160',
  group23: 'modp2048s224',
  group24: 'modp2048s256',
  group25: 'ecp192',
  group26: 'ecp224',
  group27: 'ecp224bp',
  group28: 'ecp256bp',
  group29: 'ecp384bp',
  group30: 'ecp512bp',
  group31: 'curve25519',
};

const nameOf = (algorithm: Cipher | Hash): string => algorithm.replaceAll('-', '');

/** With an AEAD cipher, the hash is used only as the PRF. */
export function ikeProposal({ encryption_algorithm: cipher, auth_algorithm: hash, pfs }: Proposal): string {
  return `${nameOf(cipher)}-${isAead(cipher) ? 'prf' : ''}${nameOf(hash)}-${GROUP_NAMES[pfs]}`;
}

export function espProposal({ encryption_algorithm: cipher, auth_algorithm: hash, pfs }: Proposal): string {
  return [nameOf(cipher), ...(isAead(cipher) ? [] : [nameOf(hash)]), GROUP_NAMES[pfs]].join('-');
}

export function ahProposal({ auth_algorithm: hash, pfs }: Proposal): string {
  return `${nameOf(hash)}-${GROUP_NAMES[pfs]}`;
}

/** Every identity but an address is given as a type and hex bytes, so that the daemon does not guess its type. */
export function identityText(identity: Identity): string {
  if (identity.type === 'keyid') return `keyid:#${identity.hex}`;
  if (identity.type === 'dn') return `asn1dn:#${identity.hex}`;
  if (identity.type === 'address') return identity.value;
  return `${identity.type}:#${Buffer.from(identity.value).toString('hex')}`;
}
