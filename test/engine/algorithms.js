// The API's algorithms as the far end is given them, and as it reports them. The agent's own tables are not used.

/** For each group: how strongSwan's files spell it, and the names that the daemons print. */
const GROUPS = {
  group2: ['modp1024', /MODP_?1024$/],
  group5: ['modp1536', /MODP_?1536$/],
  group14: ['modp2048', /MODP_?2048$/],
  group15: ['modp3072', /MODP_?3072$/],
  group16: ['modp4096', /MODP_?4096$/],
  group17: ['modp6144', /MODP_?6144$/],
  group18: ['modp8192', /MODP_?8192$/],
  group19: ['ecp256', /(ECP_256|DH19)$/],
  group20: ['ecp384', /(ECP_384|DH20)$/],
  group21: ['ecp521', /(ECP_521|DH21)$/],
  group22: ['modp1024s160', /(MODP_1024_160|DH22)$/],
  group23: ['modp2048s224', /(MODP_2048_224|DH23)$/],
  group24: ['modp2048s256', /(MODP_2048_256|DH24)$/],
  group25: ['ecp192', /ECP_192$/],
  group26: ['ecp224', /ECP_224$/],
  group27: ['ecp224bp', /ECP_224_BP$/],
  group28: ['ecp256bp', /ECP_256_BP$/],
  group29: ['ecp384bp', /ECP_384_BP$/],
  group30: ['ecp512bp', /ECP_512_BP$/],
  group31: ['curve25519', /(CURVE_25519|DH31)$/],
};

export const USUAL = { encryption_algorithm: 'aes-256', auth_algorithm: 'sha256', pfs: 'group14' };

const authenticates = (cipher) => /gcm|ccm/.test(cipher);
const word = (value) => value.replaceAll('-', '');

/** The far end's settings for a pair of policies. */
export function farSettings(ikePolicy = {}, ipsecPolicy = {}) {
  const [ike, ipsec] = [ikePolicy, ipsecPolicy].map((policy) => ({ ...USUAL, ...policy }));
  const [ikeGroup, group] = [ike, ipsec].map(({ pfs }) => GROUPS[pfs][0]);
  const prf = authenticates(ike.encryption_algorithm) ? 'prf' : '';
  const integrity = authenticates(ipsec.encryption_algorithm) ? '' : `-${word(ipsec.auth_algorithm)}`;
  return {
    version: ike.ike_version === 'v1' ? 1 : 2,
    aggressive: ike.phase1_negotiation_mode === 'aggressive',
    ike: `${word(ike.encryption_algorithm)}-${prf}${word(ike.auth_algorithm)}-${ikeGroup}`,
    mode: ipsec.encapsulation_mode ?? 'tunnel',
    ...(ipsec.transform_protocol === 'ah'
      ? { ah: `${word(ipsec.auth_algorithm)}-${group}` }
      : { esp: `${word(ipsec.encryption_algorithm)}${integrity}-${group}` }),
  };
}

/** A daemon's account of an SA, such as `AES_GCM_16_128-NONE-MODP2048`, in the API's words. What it lacks is undefined. */
export function inApiWords(text) {
  const [, mode, icv, size] = /AES_(CBC|CTR|GCM|CCM)(?:_(8|12|16))?_(128|192|256)/.exec(text) ?? [];
  const aes = mode && ['aes', size, mode !== 'CBC' && mode.toLowerCase(), icv].filter(Boolean).join('-');
  const [, sha, mac] = /HMAC_(SHA1|SHA2_\d+)|(XCBC|CMAC)/.exec(text) ?? [];
  return {
    encryption_algorithm: /3DES/.test(text) ? '3des' : aes,
    auth_algorithm: sha?.toLowerCase().replace('2_', '') ?? (mac && `aes-${mac.toLowerCase()}`),
    pfs: Object.keys(GROUPS).find((group) => GROUPS[group][1].test(text)),
  };
}

/** What the far end must report for a pair of policies. */
export function expected(ikePolicy = {}, ipsecPolicy = {}) {
  const [ike, ipsec] = [ikePolicy, ipsecPolicy].map((policy) => ({ ...USUAL, ...policy }));
  const protocol = ipsec.transform_protocol ?? 'esp';
  const unused =
    protocol === 'ah' ? 'encryption_algorithm' : authenticates(ipsec.encryption_algorithm) && 'auth_algorithm';
  const proposalText = (policy, without) =>
    Object.fromEntries(Object.keys(USUAL).map((field) => [field, field === without ? undefined : policy[field]]));
  return {
    version: ike.ike_version === 'v1' ? 1 : 2,
    ike: proposalText(ike),
    child: proposalText(ipsec, unused),
    protocol,
    mode: ipsec.encapsulation_mode ?? 'tunnel',
  };
}
