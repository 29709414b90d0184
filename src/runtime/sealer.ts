import { createCipheriv, createDecipheriv, createHash, randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { messageOf, SetupError } from './failure.js';

const CIPHER = 'aes-256-gcm';
const KEY_BYTES = 32;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

export function newKey(): string {
  return `${randomBytes(KEY_BYTES).toString('base64')}\n`;
}

/** The keys of a key file by their ids, oldest first. An id names a key without giving it away. */
export function parseKeys(text: string, path: string): Map<string, Buffer> {
  const keys = text
    .trim()
    .split(/\s+/)
    .map((line) => Buffer.from(line, 'base64'));
  if (keys.some((key) => key.length !== KEY_BYTES)) {
    throw new SetupError(`${path} must hold ${KEY_BYTES} random bytes on each line, in base64.`);
  }
  return new Map(keys.map((key) => [createHash('sha256').update(key).digest('hex').slice(0, 8), key]));
}

export function formatKeys(keys: Iterable<Buffer>): string {
  return [...keys].map((key) => `${key.toString('base64')}\n`).join('');
}

export function keyIdOf(sealed: string): string {
  return sealed.slice(0, sealed.indexOf(':'));
}

export class MissingKey extends SetupError {
  override readonly name = 'MissingKey';
}

/**
 * Encrypts what holds pre-shared keys before it is stored, as `<key id>:<base64 of nonce, tag and ciphertext>`. The
 * row's id is authenticated too, so a value copied to another row cannot be decrypted.
 *
 * When it needs a key that it does not have, it reads the key file again. That is how a running server picks up a key
 * rotation.
 */
export class Sealer {
  /** The newest key of the file when it was first read. */
  readonly keyId: string;
  readonly #keys: Map<string, Buffer>;
  readonly #path: string;

  /** `text` is that of the key file `path`. */
  constructor(text: string, path: string) {
    this.#keys = parseKeys(text, path);
    this.#path = path;
    this.keyId = [...this.#keys.keys()].at(-1) ?? '';
  }

  holds(keyId: string): boolean {
    return this.#keys.has(keyId);
  }

  seal(rowId: string, secret: string, keyId: string = this.keyId): string {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, this.#key(keyId), nonce).setAAD(Buffer.from(rowId));
    const body = Buffer.concat([cipher.update(secret, 'utf8'), cipher.final()]);
    return `${keyId}:${Buffer.concat([nonce, cipher.getAuthTag(), body]).toString('base64')}`;
  }

  unseal(rowId: string, sealed: string): string {
    const keyId = keyIdOf(sealed);
    const bytes = Buffer.from(sealed.slice(keyId.length + 1), 'base64');
    const nonce = bytes.subarray(0, NONCE_BYTES);
    const decipher = createDecipheriv(CIPHER, this.#key(keyId), nonce, { authTagLength: TAG_BYTES });
    decipher.setAAD(Buffer.from(rowId)).setAuthTag(bytes.subarray(NONCE_BYTES, NONCE_BYTES + TAG_BYTES));
    return Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES + TAG_BYTES)), decipher.final()]).toString('utf8');
  }

  #key(keyId: string): Buffer {
    if (!this.holds(keyId)) {
      try {
        for (const [id, key] of parseKeys(readFileSync(this.#path, 'utf8'), this.#path)) this.#keys.set(id, key);
      } catch (error) {
        throw new MissingKey(`Cannot look for the key ${keyId}: ${messageOf(error)}`);
      }
    }
    const key = this.#keys.get(keyId);
    if (!key) throw new MissingKey(`${this.#path} lacks the key ${keyId}. Copy the file from where it was rotated.`);
    return key;
  }
}
