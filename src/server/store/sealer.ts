import { createCipheriv, createDecipheriv, createHash, randomBytes } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { SetupError, unlessMissing } from '../../runtime/failure.js';
import { readOrCreatePrivateFile } from '../../runtime/private-file.js';
import type { Store } from './store.js';

const CIPHER = 'aes-256-gcm';
const KEY_BYTES = 32;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

/**
 * Encrypts pre-shared keys for the database, as `<key id>:<base64 of nonce, tag and ciphertext>`.
 * The row's id is authenticated too, so a value copied to another row does not open.
 */
export class Sealer {
  readonly #key: Buffer;
  readonly #prefix: string;

  constructor(key: Buffer) {
    this.#key = key;
    this.#prefix = `${createHash('sha256').update(key).digest('hex').slice(0, 8)}:`;
  }

  /** Reads the key file, or makes it if the database holds nothing that needs an older one. */
  static async open(path: string, store: Store): Promise<Sealer> {
    const sample = await store.read((db) =>
      db.selectFrom('ipsec_site_connections').select('sealed_psk').limit(1).executeTakeFirst(),
    );
    const text = sample
      ? await unlessMissing(readFile(path, 'utf8'))
      : await readOrCreatePrivateFile(path, () => `${randomBytes(KEY_BYTES).toString('base64')}\n`);
    const key = Buffer.from(text ?? '', 'base64');
    const sealer = new Sealer(key);
    if (sample && !sample.sealed_psk.startsWith(sealer.#prefix)) {
      throw new SetupError(`${path} is missing, or is not the key that encrypted this database's PSKs. Restore it.`);
    }
    if (key.length !== KEY_BYTES) throw new SetupError(`${path} must hold ${KEY_BYTES} random bytes, in base64.`);
    return sealer;
  }

  seal(rowId: string, secret: string): string {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, this.#key, nonce).setAAD(Buffer.from(rowId));
    const body = Buffer.concat([cipher.update(secret, 'utf8'), cipher.final()]);
    return this.#prefix + Buffer.concat([nonce, cipher.getAuthTag(), body]).toString('base64');
  }

  unseal(rowId: string, sealed: string): string {
    const bytes = Buffer.from(sealed.slice(this.#prefix.length), 'base64');
    const decipher = createDecipheriv(CIPHER, this.#key, bytes.subarray(0, NONCE_BYTES), { authTagLength: TAG_BYTES });
    decipher.setAAD(Buffer.from(rowId)).setAuthTag(bytes.subarray(NONCE_BYTES, NONCE_BYTES + TAG_BYTES));
    return Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES + TAG_BYTES)), decipher.final()]).toString('utf8');
  }
}
