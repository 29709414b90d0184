/** Policies, identities and keys in Libreswan's spelling. Each policy gives exactly one proposal. */
import { type Cipher, type Group, type Hash, isAead, type Proposal } from '../../model/algorithms.js';
import type { Policies } from '../../model/engines.js';
import { type Identity, isPortable } from '../../model/identity.js';

/** The daemon takes no longer one. */
export const MAX_LIFETIME_SECONDS = 86_400;

const ICV_LETTERS: Readonly<Record<string, string>> = { 8: 'a', 12: 'b', 16: 'c' };

/** Without its key size. */
export function cipherFamily(cipher: Cipher): string {
  const [name = '', , mode, icv] = cipher.split('-');
  if (mode === 'ctr') return 'aesctr';
  return mode && icv ? `aes_${mode}_${ICV_LETTERS[icv]}` : name;
}

const cipherName = (cipher: Cipher): string => `${cipherFamily(cipher)}${cipher.split('-')[1] ?? ''}`;
export const hashName = (hash: Hash): string => hash.replace('-', '_');
export const groupName = (group: Group): string => group.replace('group', 'dh');

/** With a cipher that authenticates, the hash serves only to derive keys. */
export function ikeProposal({ encryption_algorithm: cipher, auth_algorithm: hash, pfs }: Proposal): string {
  return `${cipherName(cipher)}-${hashName(hash)};${groupName(pfs)}`;
}

/** Without a group, the IKE SA's is used. That is the only way to some groups in IKEv1. */
export function childProposal({ ikepolicy, ipsecpolicy }: Policies): string {
  const { encryption_algorithm: cipher, auth_algorithm: hash, pfs, transform_protocol: protocol } = ipsecpolicy;
  const algorithms =
    protocol === 'ah' ? [hashName(hash)] : [cipherName(cipher), ...(isAead(cipher) ? [] : [hashName(hash)])];
  const implied = ikepolicy.ike_version === 'v1' && ikepolicy.pfs === pfs;
  return `${algorithms.join('-')}${implied ? '' : `;${groupName(pfs)}`}`;
}

/** Neither of the daemon's files has a way to escape a quote or the end of a line. */
export function canRender(identity: Identity): boolean {
  return isPortable(identity) && ('hex' in identity || !/\p{Cc}/u.test(identity.value));
}

/** One quoted word, for both files. */
export function identityWord(identity: Identity): string {
  if (!canRender(identity)) throw new Error('Libreswan cannot be given this identity.');
  if ('hex' in identity) return `"@${identity.type === 'dn' ? '~' : '#'}${identity.hex}"`;
  return `"${identity.type === 'fqdn' ? '@' : ''}${identity.value}"`;
}

/** An entry of the secrets file. Its lines are short enough for the daemon, and indented ones continue it. */
export function secretEntry(localId: Identity, peerId: Identity, psk: string): string {
  return `${identityWord(localId)}\n\t${identityWord(peerId)}\n\t: PSK 0s${Buffer.from(psk).toString('base64')}\n`;
}
