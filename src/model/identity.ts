import { canonicalAddress, isAddress, rangeOf } from './addresses.js';

/** An IKE identity. Peers compare the type as well as the value. */
export type Identity =
  | { readonly type: 'address' | 'fqdn' | 'email' | 'dn'; readonly value: string }
  | { readonly type: 'keyid'; readonly hex: string };

/** Types a `peer_id` or `local_id` by its form, as the usual IKE daemons do. */
export function identityOf(text: string): Identity {
  if (isAddress(text)) return { type: 'address', value: canonicalAddress(text) };
  const hex = /^(?:@|keyid:)#((?:[\da-f]{2})+)$/i.exec(text)?.[1];
  if (hex) return { type: 'keyid', hex: hex.toLowerCase() };
  if (/^keyid:./i.test(text)) return keyId(text.slice('keyid:'.length));
  if (/^\/?[a-z][a-z\d]* *=/i.test(text)) return { type: 'dn', value: text };
  if (/^@@./.test(text)) return { type: 'email', value: text.slice(2) };
  if (/^@./.test(text)) return { type: 'fqdn', value: text.slice(1) };
  if (text.includes('@')) return { type: 'email', value: text };
  return /[:=]/.test(text) ? keyId(text) : { type: 'fqdn', value: text };
}

/** Whether some daemon would read the text as "anyone", or as a pattern. */
export function isWildcard(text: string): boolean {
  return text.includes('*') || /^%any6?$/.test(text) || (isAddress(text) && rangeOf(text).first === 0n);
}

function keyId(text: string): Identity {
  return { type: 'keyid', hex: Buffer.from(text).toString('hex') };
}
