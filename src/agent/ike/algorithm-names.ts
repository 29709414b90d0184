/** Turns the algorithms in a daemon's log into the API's names for them. */
import { GROUP_NAMES } from '../../ipsec/render/strongswan.js';

const GROUPS = new Map(Object.entries(GROUP_NAMES).map(([group, name]) => [name, group]));

/** From charon's text, such as `ESP:AES_CBC_128/HMAC_SHA1_96/NO_EXT_SEQ, ESP:...`. What the API lacks keeps the daemon's name. */
export function algorithmsIn(proposals: string): string[] {
  const names = proposals.split(/[,/]/).map((name) => name.trim().replace(/^(IKE|ESP|AH):/, ''));
  return [...new Set(names.filter((name) => !/EXT_SEQ$|NONE$/.test(name)).map(apiName))];
}

export function apiName(name: string): string {
  const [, mode, icv, size] = /^AES_(CBC|CTR|GCM|CCM)(?:_(8|12|16))?_(128|192|256)$/.exec(name) ?? [];
  if (mode) return ['aes', size, mode !== 'CBC' && mode.toLowerCase(), icv].filter(Boolean).join('-');
  const [, sha1, sha2, mac] =
    /^(?:PRF_)?(?:HMAC_(?:(SHA1)|SHA2_(\d+))|AES(?:128)?_(XCBC|CMAC))(?:_\d+)?$/.exec(name) ?? [];
  if (sha1 || sha2 || mac) return mac ? `aes-${mac.toLowerCase()}` : `sha${sha2 ?? 1}`;
  const group = name
    .toLowerCase()
    .replace(/^(modp_\d+)_/, '$1s')
    .replaceAll('_', '');
  return GROUPS.get(group) ?? (name === '3DES_CBC' ? '3des' : name);
}
