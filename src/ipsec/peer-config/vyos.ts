/**
 * Commands for a VyOS peer. VyOS passes identities and keys to strongSwan unchanged, so text that its shell cannot
 * quote is written in strongSwan's hex or base64 encoding.
 */
import { type Cipher, isAead } from '../../model/algorithms.js';
import { ApiError } from '../../model/errors.js';
import { type ConfigFile, type FarEnd, isAggressive, isTransport, linesOf, NO_KEY, pairsOf } from './far-end.js';
import { readableIdentity, readableKey } from './strongswan.js';

const MAX_SECONDS = 86_400;

export function vyosFiles(far: FarEnd): ConfigFile[] {
  const { label, ikepolicy: ike, ipsecpolicy: ipsec, dpd, psk } = far;
  if (ipsec.transform_protocol !== 'esp') throw new ApiError('HTTPBadRequest', 'VyOS has no AH; use esp.');
  const [ownId, remoteId] = [far.ownId, far.remoteId].map(readableIdentity);
  const under = (node: string, ...settings: (string | false | null)[]): string[] =>
    settings.filter(Boolean).map((setting) => `set vpn ipsec ${node} ${label} ${setting}`);
  const tunnels = isTransport(far)
    ? [`tunnel 1 esp-group '${label}'`]
    : pairsOf(far).flatMap(([own, remote], index) => [
        `tunnel ${index + 1} local prefix '${own}'`,
        `tunnel ${index + 1} remote prefix '${remote}'`,
      ]);
  const content = linesOf(
    '# For VyOS 1.4. Paste this in configuration mode, then commit and save.',
    '# Exempt the remote prefixes from any source NAT rule.',
    psk === null && `# ${NO_KEY}\n# set vpn ipsec authentication psk ${label} secret 'KEY'`,
    ...under('authentication psk', `id '${ownId}'`, `id '${remoteId}'`, psk && `secret '${readableKey(psk)}'`),
    ...under(
      'ike-group',
      `key-exchange 'ike${ike.ike_version}'`,
      isAggressive(far) && "mode 'aggressive'",
      ike.ike_version === 'v2' && 'disable-mobike',
      `lifetime '${seconds(ike.lifetime_value)}'`,
      `proposal 1 encryption '${cipherName(ike.encryption_algorithm)}'`,
      `proposal 1 hash '${hashName(ike.auth_algorithm)}'`,
      isAead(ike.encryption_algorithm) && `proposal 1 prf 'prf${hashName(ike.auth_algorithm)}'`,
      `proposal 1 dh-group '${ike.pfs.replace('group', '')}'`,
      far.mustInitiate && "close-action 'start'",
      dpd && `dead-peer-detection action '${far.mustInitiate ? 'restart' : 'clear'}'`,
      dpd && `dead-peer-detection interval '${seconds(dpd.interval)}'`,
      dpd && ike.ike_version === 'v1' && `dead-peer-detection timeout '${seconds(dpd.timeout)}'`,
    ),
    ...under(
      'esp-group',
      `mode '${ipsec.encapsulation_mode}'`,
      `lifetime '${seconds(ipsec.lifetime_value)}'`,
      `pfs 'dh-${ipsec.pfs}'`,
      `proposal 1 encryption '${cipherName(ipsec.encryption_algorithm)}'`,
      `proposal 1 hash '${hashName(ipsec.auth_algorithm)}'`,
    ),
    ...under(
      'site-to-site peer',
      "authentication mode 'pre-shared-secret'",
      `authentication local-id '${ownId}'`,
      `authentication remote-id '${remoteId}'`,
      "connection-type 'initiate'",
      `ike-group '${label}'`,
      `default-esp-group '${label}'`,
      "local-address 'any'",
      `remote-address '${far.remoteAddress}'`,
      ...tunnels,
    ),
  );
  return [{ name: `${label}.vyos`, content }];
}

const seconds = (value: number): number => Math.min(Math.max(value, 2), MAX_SECONDS);
const hashName = (hash: string): string => hash.replace('-', '');

/** VyOS gives the length of a cipher's ICV in bits. */
function cipherName(cipher: Cipher): string {
  const [name, size = '', mode = '', icv] = cipher.split('-');
  return `${name}${size}${mode}${icv ? 8 * Number(icv) : ''}`;
}
