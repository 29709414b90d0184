/** A plain-text list of the settings, for whoever configures a device that has no format of its own here. */
import { isAead, offerOf, type Pfs } from '../../model/algorithms.js';
import { ANY_ADDRESS } from '../../model/connection-rules.js';
import type { Identity } from '../../model/identity.js';
import { quoted } from '../../model/printable.js';
import {
  type ConfigFile,
  type FarEnd,
  isAggressive,
  isPlain,
  isTransport,
  linesOf,
  NO_KEY,
  notesOf,
} from './far-end.js';

const ID_TYPES = {
  address: 'IP address',
  fqdn: 'FQDN',
  email: 'e-mail address',
  dn: 'distinguished name',
  keyid: 'key ID, in hex',
} as const;

export function sheetFiles(far: FarEnd): ConfigFile[] {
  const { ikepolicy: ike, ipsecpolicy: ipsec, dpd, psk, nextPsk } = far;
  const [phase1, phase2] = [offerOf(ike), offerOf(ipsec)];
  const hasChoices = [phase1, phase2].some((offer) => Object.values(offer).some(({ length }) => length > 1));
  const notes = notesOf(far);
  const row = (name: string, value: string): string => `  ${name.padEnd(22)}${value}`;
  const ah = ipsec.transform_protocol === 'ah';
  const mode = ike.ike_version === 'v2' ? '' : isAggressive(far) ? ', aggressive mode' : ', main mode';
  const content = linesOf(
    `Settings for the far end of the IPsec tunnel ${far.label}`,
    'A value in double quotes is written as a JSON string.',
    hasChoices && 'Of several algorithms the first is preferred. Any combination works, so one of each kind is enough.',
    '\nYour device',
    row('Public address', far.ownAddress === ANY_ADDRESS ? 'any' : far.ownAddress),
    row('Identity', describe(far.ownId)),
    !isTransport(far) && row('Subnets', far.ownCidrs.join(', ')),
    row(
      'Starts the tunnel',
      far.mustInitiate
        ? 'yes, and again after any failure; the gateway only answers'
        : 'optional; the gateway does too',
    ),
    '\nThe gateway',
    row('Address', far.remoteAddress),
    row('Identity', describe(far.remoteId)),
    !isTransport(far) && row('Subnets', far.remoteCidrs.join(', ')),
    '\nIKE (phase 1)',
    row('Version', `IKE${ike.ike_version}${mode}`),
    row('Pre-shared key', psk === null ? NO_KEY : text(psk)),
    nextPsk !== undefined && row('Next pre-shared key', text(nextPsk)),
    row('Encryption', phase1.ciphers.join(', ')),
    row(phase1.ciphers.every(isAead) ? 'PRF' : 'Integrity and PRF', phase1.hashes.join(', ')),
    row('Diffie-Hellman group', groupNumbers(phase1.groups)),
    row('Lifetime', `${ike.lifetime_value} s`),
    row('Dead peer detection', dpd ? `probe after ${dpd.interval} s, give up after ${dpd.timeout} s` : 'off'),
    '\nIPsec (phase 2)',
    row('Protocol', `${ipsec.transform_protocol.toUpperCase()}, ${ipsec.encapsulation_mode} mode, policy-based`),
    !ah && row('Encryption', phase2.ciphers.join(', ')),
    (ah || !phase2.ciphers.every(isAead)) && row('Integrity', phase2.hashes.join(', ')),
    row('PFS group', groupNumbers(phase2.groups)),
    row('Lifetime', `${ipsec.lifetime_value} s`),
    '\nThe path',
    row('Firewall', `allow UDP 500 and 4500, and IP protocol ${ah ? '51 (AH)' : '50 (ESP)'}, to and from the gateway`),
    row('MTU', String(far.mtu)),
    notes.length > 0 && '\nNotes',
    ...notes.map((note) => `  ${note}`),
  );
  return [{ name: `${far.label}.txt`, content }];
}

const text = (value: string): string => (isPlain(value) ? value : quoted(value));

const groupNumbers = (groups: readonly Pfs[]): string => groups.map((each) => each.replace('group', '')).join(', ');

function describe(identity: Identity): string {
  const value = identity.type === 'keyid' ? identity.hex : identity.value;
  return `${identity.type === 'address' ? value : text(value)} (${ID_TYPES[identity.type]})`;
}
