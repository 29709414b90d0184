/** A plain-text list of the settings, for whoever configures a device that has no format of its own here. */
import { isAead } from '../../model/algorithms.js';
import type { Identity } from '../../model/identity.js';
import { quoted } from '../../model/printable.js';
import { type ConfigFile, type FarEnd, isAggressive, isPlain, isTransport, linesOf, NO_KEY } from './far-end.js';

const ID_TYPES = {
  address: 'IP address',
  fqdn: 'FQDN',
  email: 'e-mail address',
  dn: 'distinguished name',
  keyid: 'key ID, in hex',
} as const;

export function sheetFiles(far: FarEnd): ConfigFile[] {
  const { ikepolicy: ike, ipsecpolicy: ipsec, dpd, psk } = far;
  const row = (name: string, value: string): string => `  ${name.padEnd(22)}${value}`;
  const ah = ipsec.transform_protocol === 'ah';
  const mode = ike.ike_version === 'v2' ? '' : isAggressive(far) ? ', aggressive mode' : ', main mode';
  const content = linesOf(
    `Settings for the far end of the IPsec tunnel ${far.label}`,
    'A value in double quotes is written as a JSON string.',
    '\nYour device',
    row('Public address', far.ownAddress),
    row('Identity', describe(far.ownId)),
    !isTransport(far) && row('Subnets', far.ownCidrs.join(', ')),
    row('Starts the tunnel', far.mustInitiate ? 'yes; the gateway only answers' : 'optional; the gateway does too'),
    '\nThe gateway',
    row('Address', far.remoteAddress),
    row('Identity', describe(far.remoteId)),
    !isTransport(far) && row('Subnets', far.remoteCidrs.join(', ')),
    '\nIKE (phase 1)',
    row('Version', `IKE${ike.ike_version}${mode}`),
    row('Pre-shared key', psk === null ? NO_KEY : text(psk)),
    row('Encryption', ike.encryption_algorithm),
    row(isAead(ike.encryption_algorithm) ? 'PRF' : 'Integrity and PRF', ike.auth_algorithm),
    row('Diffie-Hellman group', ike.pfs.replace('group', '')),
    row('Lifetime', `${ike.lifetime_value} s`),
    row('Dead peer detection', dpd ? `probe after ${dpd.interval} s, give up after ${dpd.timeout} s` : 'off'),
    '\nIPsec (phase 2)',
    row('Protocol', `${ipsec.transform_protocol.toUpperCase()}, ${ipsec.encapsulation_mode} mode, policy-based`),
    !ah && row('Encryption', ipsec.encryption_algorithm),
    (ah || !isAead(ipsec.encryption_algorithm)) && row('Integrity', ipsec.auth_algorithm),
    row('PFS group', ipsec.pfs.replace('group', '')),
    row('Lifetime', `${ipsec.lifetime_value} s`),
    '\nThe path',
    row('Firewall', `allow UDP 500 and 4500, and IP protocol ${ah ? '51 (AH)' : '50 (ESP)'}, to and from the gateway`),
    row('MTU', String(far.mtu)),
  );
  return [{ name: `${far.label}.txt`, content }];
}

const text = (value: string): string => (isPlain(value) ? value : quoted(value));

function describe(identity: Identity): string {
  const value = identity.type === 'keyid' ? identity.hex : identity.value;
  return `${identity.type === 'address' ? value : text(value)} (${ID_TYPES[identity.type]})`;
}
