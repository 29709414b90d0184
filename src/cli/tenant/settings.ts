/** Turns the flags of `connect` and `set` into the API's fields. What no flag names is left out. */
import type { Client } from '../../client/api-client.js';
import { type LocalSubnet, newKey, type PolicyPlan, STRONG_V1_CIPHER } from '../../client/new-connection.js';
import { type Fields, isUnset } from '../../client/parts.js';
import { type Phases, PRESET_HOLD_SECONDS, PRESETS } from '../../client/presets.js';
import { canonicalAddress, canonicalCidr, isAddress, isCidr } from '../../model/addresses.js';
import { ANY_ADDRESS } from '../../model/connection-rules.js';
import { quote } from '../../model/errors.js';
import { translationText } from '../../model/nat.js';
import { addressOnLink } from '../../model/route-based.js';
import { ikePolicy, ipsecPolicy } from '../../model/vpn.js';
import { SetupError } from '../../runtime/failure.js';
import { readTextFile } from '../../runtime/text-file.js';
import { certificateSettingsOf } from './certificates.js';
import { findOne, onlyMatch } from './session.js';
import { NONE, type SettingFlags } from './setting-options.js';

export interface Settings {
  /** The connection's own fields. */
  readonly fields: Fields;
  /** As in `CertificateSettings`. */
  readonly certificate: Fields | undefined;
  readonly ikepolicy: PolicyPlan;
  readonly ipsecpolicy: PolicyPlan;
  readonly subnetIds: readonly string[] | undefined;
  readonly peerCidrs: readonly string[] | undefined;
}

/** `attached` are the router's subnets. `preset` gives the algorithms and lifetimes that no flag does. */
export async function settingsOf(
  api: Client,
  flags: SettingFlags,
  attached: readonly LocalSubnet[],
  preset: Phases | undefined = flags.preset && PRESETS[flags.preset],
): Promise<Settings> {
  const subnetId = (asked: string): string => {
    const found = attached.filter((each) => [each.id, each.name, each.cidr].includes(asked));
    return onlyMatch(found, "The router's subnet", asked).id;
  };
  const policies = policyFieldsOf(flags, preset);
  const { fields, certificate } = await certificateSettingsOf(api, flags);
  return {
    fields: { ...connectionFieldsOf(flags), ...given(fields) },
    certificate,
    ikepolicy: flags.ikePolicy === undefined ? policies.ike : (await findOne(api, ikePolicy, flags.ikePolicy)).id,
    ipsecpolicy:
      flags.ipsecPolicy === undefined ? policies.ipsec : (await findOne(api, ipsecPolicy, flags.ipsecPolicy)).id,
    subnetIds: flags.subnet && [...new Set(flags.subnet.map(subnetId))],
    peerCidrs: flags.peerCidr && cidrsOf('--peer-cidr', flags.peerCidr),
  };
}

function connectionFieldsOf(flags: SettingFlags): Fields {
  const keyFiles = [flags.pskFile, flags.nextPskFile, flags.ppkFile, flags.bgpPasswordFile];
  if (keyFiles.filter((file) => file === '-').length > 1) throw new SetupError('Only one key can come from stdin.');
  const dpd = given({ action: flags.dpdAction, interval: flags.dpdInterval, timeout: flags.dpdTimeout });
  return given({
    description: flags.description,
    peer_address: flags.peer,
    peer_id: flags.peerId,
    local_id: flags.localId,
    psk: readKey(flags.pskFile),
    next_psk: readKey(flags.nextPskFile),
    ppk: flags.dropPpk ? null : flags.newPpk ? newKey() : readKey(flags.ppkFile),
    ppk_id: flags.dropPpk ? null : flags.ppkId,
    extra_local_cidrs: listOf('--extra-local-cidr', flags.extraLocalCidr, cidrsOf),
    local_nat: listOf('--local-nat', flags.localNat, translationsOf),
    peer_nat: listOf('--peer-nat', flags.peerNat, translationsOf),
    priority: orNull(flags.priority),
    bandwidth_limit_mbps: orNull(flags.bandwidthLimit),
    ...routeFieldsOf(flags),
    gateway_index: flags.gatewayIndex && Number(flags.gatewayIndex),
    mtu: flags.mtu,
    initiator: flags.initiator ?? (flags.responseOnly || flags.peer === ANY_ADDRESS ? 'response-only' : undefined),
    dpd: Object.keys(dpd).length > 0 ? dpd : undefined,
    admin_state_up: flags.disable ? false : flags.enable,
  });
}

function routeFieldsOf(flags: SettingFlags): Fields {
  const link = {
    local_inside_address: orNull(flags.localInside),
    peer_inside_address: orNull(flags.peerInside),
    peer_asn: orNull(flags.peerAsn),
  };
  const { local_inside_address: local, peer_inside_address: peer } = link;
  if (typeof local === 'string' && !(isCidr(local) && local.includes('/')))
    throw new SetupError(`--local-inside: ${quote(local)} is not an address with a length, such as 169.254.10.2/30.`);
  if (typeof peer === 'string' && !isAddress(peer))
    throw new SetupError(`--peer-inside: ${quote(peer)} is not an address without a length, such as 169.254.10.1.`);
  return {
    tunnel_type: flags.tunnelType ?? (Object.values(link).every(isUnset) ? undefined : 'route'),
    // In the form that the API gives back, so that the same flags find no difference.
    local_inside_address: local && addressOnLink.parse(local),
    peer_inside_address: peer && canonicalAddress(peer),
    peer_asn: link.peer_asn,
    local_asn: flags.localAsn,
    bgp_password: flags.dropBgpPassword ? null : readKey(flags.bgpPasswordFile),
    bfd: flags.bfd,
    bgp_max_prefixes: flags.bgpMaxPrefixes,
    bgp_hold_time: flags.bgpHoldTime ?? (flags.preset && link.peer_asn ? PRESET_HOLD_SECONDS[flags.preset] : undefined),
  };
}

/** The API takes a mode with IKEv2 too, and ignores it. `version` is the one that the policy will have. */
export function checkIkeMode({ ikeMode }: SettingFlags, version: unknown): void {
  if (ikeMode === 'aggressive' && version !== 'v1')
    throw new SetupError('--ike-mode aggressive exists only in IKEv1; add --ike-version v1, or leave it out.');
}

/** A flag for one phase overrides one for both, and that overrides the preset. */
function policyFieldsOf(flags: SettingFlags, preset: Phases | undefined): { ike: Fields; ipsec: Fields } {
  const presetCipher = flags.preset && flags.ikeVersion === 'v1' ? [STRONG_V1_CIPHER] : preset?.ikeEncryption;
  return {
    ike: given({
      ike_version: flags.ikeVersion ?? (preset && 'v2'),
      phase1_negotiation_mode: flags.ikeMode,
      additional_key_exchange: orNull(flags.additionalKeyExchange),
      ...phaseOf(
        flags.ikeEncryption ?? flags.encryption ?? presetCipher,
        flags.ikeHash ?? flags.hash ?? preset?.ikeHash,
        flags.ikeGroup ?? flags.group ?? preset?.ikeGroup,
        flags.ikeLifetime ?? preset?.ikeLifetime,
      ),
    }),
    ipsec: given({
      transform_protocol: flags.protocol ?? (preset && 'esp'),
      encapsulation_mode: flags.encapsulation ?? (preset && 'tunnel'),
      ...phaseOf(
        flags.ipsecEncryption ?? flags.encryption ?? preset?.ipsecEncryption,
        flags.ipsecHash ?? flags.hash ?? preset?.ipsecHash,
        flags.pfs ?? flags.group ?? preset?.pfs,
        flags.ipsecLifetime ?? preset?.ipsecLifetime,
      ),
    }),
  };
}

type List = readonly string[] | undefined;

/** The server checks the names, since a newer one may know more. */
function phaseOf(ciphers: List, hashes: List, groups: List, lifetime: number | undefined): Fields {
  const split = (main: string, extra: string, list: List): Fields | undefined => {
    const [first, ...others] = new Set(list);
    return list && { [main]: first, [extra]: others };
  };
  const groupNames = groups?.map((each) => (/^\d+$/.test(each) ? `group${each}` : each));
  return {
    ...split('encryption_algorithm', 'extra_encryption_algorithms', ciphers),
    ...split('auth_algorithm', 'extra_auth_algorithms', hashes),
    ...split('pfs', 'extra_pfs', groupNames),
    lifetime: lifetime === undefined ? undefined : { value: lifetime },
  };
}

function orNull<T>(value: T): T | null {
  return value === NONE ? null : value;
}

function given(fields: Fields): Fields {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined));
}

function listOf(flag: string, items: List, parse: (flag: string, items: readonly string[]) => string[]): List {
  return items && (items.join() === NONE ? [] : parse(flag, items));
}

function cidrsOf(flag: string, texts: readonly string[]): string[] {
  const faulty = texts.find((text) => !isCidr(text));
  if (faulty !== undefined) throw new SetupError(`${flag}: ${quote(faulty)} is not a CIDR, such as 10.2.0.0/24.`);
  return [...new Set(texts.map(canonicalCidr))];
}

function translationsOf(flag: string, texts: readonly string[]): string[] {
  return texts.map((text) => {
    const { data, error } = translationText.safeParse(text);
    if (data === undefined) throw new SetupError(`${flag}: cannot use ${quote(text)}: ${error?.issues[0]?.message}.`);
    return data;
  });
}

/** A byte order mark and trailing blank lines are not part of the key. */
function readKey(file: string | undefined): string | undefined {
  if (file === undefined) return undefined;
  const text = readTextFile(file, file === '-' ? 0 : file).replace(/[\r\n]\s*$/, '');
  const lines = text.split(/\r\n|\r|\n/).length;
  if (!text || lines > 1)
    throw new SetupError(`${file} must hold the key, on one line. It ${text ? `has ${lines} lines` : 'is empty'}.`);
  if (text !== text.trim()) throw new SetupError(`The key in ${file} starts or ends with a space; remove that.`);
  return text;
}
