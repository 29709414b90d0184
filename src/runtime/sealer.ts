import { createCipheriv, createDecipheriv, createHash, randomBytes } from 'node:crypto';
import { SetupError } from './failure.js';

const CIPHER = 'aes-256-gcm';
const KEY_BYTES = 32;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

export function newKey(): string {
  return `${randomBytes(KEY_BYTES).toString('base64')}\n`;
}

/**
 * Encrypts what holds pre-shared keys before it is stored, as `<key id>:<base64 of nonce, tag and ciphertext>`.
 * The row's id is authenticated too, so a value copied to another row does not open.
 */
export class Sealer {
  /** Names the key without giving it away. */
  readonly keyId: string;
  readonly #key: Buffer;

  /** `key` is the text of the key file `path`. */
  constructor(key: string, path: string) {
    this.#key = Buffer.from(key, 'base64');
    if (this.#key.length !== KEY_BYTES) throw new SetupError(`${path} must hold ${KEY_BYTES} random bytes, in base64.`);
    this.keyId = createHash('sha256').update(this.#key).digest('hex').slice(0, 8);
  }

  seal(rowId: string, secret: string): string {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, this.#key, nonce).setAAD(Buffer.from(rowId));
    const body = Buffer.concat([cipher.update(secret, 'utf8'), cipher.final()]);
    return `${this.keyId}:${Buffer.concat([nonce, cipher.getAuthTag(), body]).toString('base64')}`;
  }

  unseal(rowId: string, sealed: string): string {
    const bytes = Buffer.from(sealed.slice(this.keyId.length + 1), 'base64');
    const decipher = createDecipheriv(CIPHER, this.#key, bytes.subarray(0, NONCE_BYTES), { authTagLength: TAG_BYTES });
    decipher.setAAD(Buffer.from(rowId)).setAuthTag(bytes.subarray(NONCE_BYTES, NONCE_BYTES + TAG_BYTES));
    return Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES + TAG_BYTES)), decipher.final()]).toString('utf8');
  }
}
