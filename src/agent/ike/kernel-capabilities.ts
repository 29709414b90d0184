/** Finds out which IPsec algorithms and protocols the running kernel supports. */
import { refusedSas } from '../../linux/kernel.js';
import { CIPHERS, type Cipher, HASHES, type Hash } from '../../model/algorithms.js';

const key = (bytes: number): string =>
  `0x${Buffer.from(Array.from({ length: bytes }, (_, index) => 2 * index + 1)).toString('hex')}`;

const INTEGRITY: Readonly<Record<Hash, string>> = {
  sha1: `hmac(sha1) ${key(20)} 96`,
  sha256: `hmac(sha256) ${key(32)} 128`,
  sha384: `hmac(sha384) ${key(48)} 192`,
  sha512: `hmac(sha512) ${key(64)} 256`,
  'aes-xcbc': `xcbc(aes) ${key(16)} 96`,
  'aes-cmac': `cmac(aes) ${key(16)} 96`,
};

/** A kernel that has a mode of AES has it in every size. */
function encryption(cipher: Cipher): string {
  if (cipher.includes('gcm')) return `aead rfc4106(gcm(aes)) ${key(20)} 128`;
  if (cipher.includes('ccm')) return `aead rfc4309(ccm(aes)) ${key(19)} 128`;
  if (cipher.includes('ctr')) return `enc rfc3686(ctr(aes)) ${key(20)}`;
  return cipher === '3des' ? `enc cbc(des3_ede) ${key(24)}` : `enc cbc(aes) ${key(16)}`;
}

/**
 * The values of an IPsec policy that this kernel cannot run. It loads modules on demand, so only adding an SA tells.
 */
export async function unsupportedByKernel(): Promise<string[]> {
  const trials: (readonly [string, string])[] = [
    ...CIPHERS.map((cipher) => [cipher, `proto esp ${encryption(cipher)}`] as const),
    ...HASHES.map((hash) => [hash, `proto esp ${encryption('aes-128')} auth-trunc ${INTEGRITY[hash]}`] as const),
    ['ah', `proto ah auth-trunc ${INTEGRITY.sha256}`],
  ];
  const refused = await refusedSas([...new Set(trials.map(([, sa]) => sa))]);
  return [...trials.filter(([, sa]) => refused.includes(sa)).map(([value]) => value), 'ah-esp'];
}
