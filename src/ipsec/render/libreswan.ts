/**
 * Renders policies, identities and keys in Libreswan's syntax. Each policy gives exactly one proposal. SA names are
 * digests of this text, so a change to what a value renders as renegotiates tunnels.
 */
import { type Cipher, type Group, type Hash, isAead, NO_PFS, type Proposal } from '../../model/algorithms.js';
import type { Policies } from '../../model/engines.js';
import { type Identity, isPortable } from '../../model/identity.js';

/** The longest lifetime that the daemon accepts. */
export const MAX_LIFETIME_SECONDS = 86_400;

const ICV_LETTERS: Readonly<Record<string, string>> = { 8: 'a', 12: 'b', 16: 'c' };

/** The cipher's name without its key size. */
export function cipherFamily(cipher: Cipher): string {
  const [name = '', , mode, icv] = cipher.split('-');
  if (mode === 'ctr') return 'aesctr';
  return mode && icv ? `aes_${mode}_${ICV_LETTERS[icv]}` : name;
}

const cipherName = (cipher: Cipher): string => `${cipherFamily(cipher)}${cipher.split('-')[1] ?? ''}`;
export const hashName = (hash: Hash): string => hash.replace('-', '_');
export const groupName = (group: Group): string => group.replace('group', 'dh');

/** With an AEAD cipher, the hash is used only as the PRF. */
export function ikeProposal({ encryption_algorithm: cipher, auth_algorithm: hash, pfs }: Proposal): string {
  return `${cipherName(cipher)}-${hashName(hash)};${groupName(pfs)}`;
}

/** A proposal without a group uses the IKE SA's. In IKEv1 some groups can be had only in that way. */
export function childProposal({ ikepolicy, ipsecpolicy }: Policies): string {
  const { encryption_algorithm: cipher, auth_algorithm: hash, pfs, transform_protocol: protocol } = ipsecpolicy;
  const algorithms =
    protocol === 'ah' ? [hashName(hash)] : [cipherName(cipher), ...(isAead(cipher) ? [] : [hashName(hash)])];
  const implied = ikepolicy.ike_version === 'v1' && ikepolicy.pfs === pfs;
  return `${algorithms.join('-')}${implied || pfs === NO_PFS ? '' : `;${groupName(pfs)}`}`;
}

/** Neither of the daemon's files has a way to escape a quote or the end of a line. */
export function canRender(identity: Identity): boolean {
  return isPortable(identity) && ('hex' in identity || !/\p{Cc}/u.test(identity.value));
}

/** The identity as one quoted word, for both ipsec.conf and the secrets file. */
export function identityWord(identity: Identity): string {
  if (!canRender(identity)) throw new Error('Libreswan cannot be given this identity.');
  if ('hex' in identity) return `"@${identity.type === 'dn' ? '~' : '#'}${identity.hex}"`;
  return `"${identity.type === 'fqdn' ? '@' : ''}${identity.value}"`;
}

/** An entry of the secrets file. Its lines are short enough for the daemon, and indented ones continue it. */
export function secretEntry(localId: Identity, peerId: Identity, psk: string): string {
  return `${identityWord(localId)}\n\t${identityWord(peerId)}\n\t: PSK 0s${Buffer.from(psk).toString('base64')}\n`;
}
