import type { Identity } from '../../model/identity.js';
import { childProposals, identityText, ikeProposals, MAX_SINGLE_PAIRS } from '../render/strongswan.js';
import {
  type ConfigFile,
  type FarEnd,
  isAggressive,
  isPlain,
  isTransport,
  linesOf,
  NO_KEY,
  pairsOf,
} from './far-end.js';

/** The identity as plain text where that is safe, and otherwise in hex. */
export function readableIdentity(identity: Identity): string {
  if (identity.type === 'fqdn' && /^[\w.-]+$/.test(identity.value)) return `@${identity.value}`;
  return identity.type === 'email' && /^[\w.+-]+@[\w.-]+$/.test(identity.value)
    ? identity.value
    : identityText(identity);
}

export function readableKey(psk: string): string {
  return isPlain(psk) ? psk : `0s${Buffer.from(psk).toString('base64')}`;
}

export function strongswanFiles(far: FarEnd): ConfigFile[] {
  const { label, ikepolicy: ike, dpd, psk } = far;
  const [ownId, remoteId] = [far.ownId, far.remoteId].map(readableIdentity);
  // Both engines accept one child SA for each subnet pair. Above MAX_SINGLE_PAIRS, a strongSwan gateway does so only in
  // IKEv1.
  const pairs = pairsOf(far);
  const asOne = ike.ike_version === 'v2' && pairs.length > MAX_SINGLE_PAIRS;
  const selectors = asOne ? [[far.ownCidrs.join(', '), far.remoteCidrs.join(', ')] as const] : pairs;
  const content = linesOf(
    '# For strongSwan 5.9 or later. Save as a file of /etc/swanctl/conf.d, readable only by root, and run:',
    '#   swanctl --load-all',
    isAggressive(far) &&
      '# To answer in aggressive mode, charon needs i_dont_care_about_security_and_use_aggressive_mode_psk = yes.',
    'connections {',
    `  ${label} {`,
    `    version = ${ike.ike_version.slice(1)}`,
    isAggressive(far) && '    aggressive = yes',
    `    remote_addrs = ${far.remoteAddress}`,
    `    proposals = ${ikeProposals(far).join(', ')}`,
    `    rekey_time = ${rekeyTime(ike.lifetime_value)}s`,
    dpd && `    dpd_delay = ${dpd.interval}s`,
    dpd && ike.ike_version === 'v1' && `    dpd_timeout = ${dpd.timeout}s`,
    '    keyingtries = 0',
    '    mobike = no',
    `    local {\n      auth = psk\n      id = "${ownId}"\n    }`,
    `    remote {\n      auth = psk\n      id = "${remoteId}"\n    }`,
    '    children {',
    ...selectors.map(([own, remote], index) => child(far, `${label}-${index + 1}`, own, remote)),
    '    }',
    '  }',
    '}',
    '',
    'secrets {',
    `  ike-${label} {`,
    `    id-own = "${ownId}"`,
    `    id-remote = "${remoteId}"`,
    psk === null ? `    # ${NO_KEY}\n    # secret = "KEY"` : `    secret = "${readableKey(psk)}"`,
    '  }',
    '}',
  );
  return [{ name: `${label}.conf`, content }];
}

function child(far: FarEnd, name: string, own: string, remote: string): string {
  const { ipsecpolicy: ipsec } = far;
  return linesOf(
    `      ${name} {`,
    isTransport(far) ? '        mode = transport' : `        local_ts = ${own}\n        remote_ts = ${remote}`,
    `        ${ipsec.transform_protocol === 'ah' ? 'ah' : 'esp'}_proposals = ${childProposals(far).join(', ')}`,
    `        rekey_time = ${rekeyTime(ipsec.lifetime_value)}s`,
    '        start_action = start',
    // A gateway that initiates restarts the tunnel itself, and attempts from both ends would only collide.
    far.mustInitiate && '        dpd_action = restart\n        close_action = start',
    '      }',
  ).trimEnd();
}

/** The rekey time for a lifetime: strongSwan ends an SA 10% after its rekey time. */
function rekeyTime(lifetime: number): number {
  return Math.floor(lifetime / 1.1);
}
