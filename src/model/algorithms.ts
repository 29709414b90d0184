import { ApiError } from './errors.js';

const AES_SIZES = [128, 192, 256] as const;
const AES_MODES = ['', '-ctr', '-ccm-8', '-ccm-12', '-ccm-16', '-gcm-8', '-gcm-12', '-gcm-16'] as const;

export const CIPHERS = [
  '3des',
  ...AES_MODES.flatMap((mode) => AES_SIZES.map((size) => `aes-${size}${mode}` as const)),
] as const;

export const HASHES = ['sha1', 'sha256', 'sha384', 'sha512', 'aes-xcbc', 'aes-cmac'] as const;

const GROUP_NUMBERS = [2, 5, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31] as const;
export const GROUPS = GROUP_NUMBERS.map((number) => `group${number}` as const);

export type Cipher = (typeof CIPHERS)[number];
export type Hash = (typeof HASHES)[number];
export type Group = (typeof GROUPS)[number];
export type Algorithm = Cipher | Hash | Group;

export interface Proposal {
  readonly encryption_algorithm: Cipher;
  readonly auth_algorithm: Hash;
  readonly pfs: Group;
}

/** Refused unless the operator allows them. */
export const WEAK_ALGORITHMS: readonly Algorithm[] = ['sha1', '3des'];

/** Whether the cipher authenticates as well, and so needs no hash for integrity. */
export function isAead(cipher: Cipher): boolean {
  return /-(ccm|gcm)-/.test(cipher);
}

export function checkAllowed(proposal: Partial<Proposal>, forbidden: readonly Algorithm[]): void {
  for (const field of ['encryption_algorithm', 'auth_algorithm', 'pfs'] as const) {
    const value = proposal[field];
    if (value && forbidden.includes(value)) {
      throw new ApiError('HTTPBadRequest', `Invalid ${field}: this cloud does not allow ${value}.`);
    }
  }
}
