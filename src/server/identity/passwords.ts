/** Passwords and the secrets of application credentials, under scrypt. */
import { randomBytes, scrypt, timingSafeEqual } from 'node:crypto';
import { sourceOf } from './throttle.js';
import { Turns } from './turns.js';

const BLOCK_SIZE = 8;
const KEY_BYTES = 32;
/** Half of Node's thread pool, which files and DNS need too. It also bounds the memory. */
const AT_ONCE = 2;
const MAX_WAITING = 100;

/** Hex, because a secret that starts with a dash would be read as a flag. */
export function newSecret(): string {
  return randomBytes(32).toString('hex');
}

export class Passwords {
  readonly #rounds: number;
  readonly #turns = new Turns(AT_ONCE, MAX_WAITING);

  constructor(rounds: number) {
    this.#rounds = rounds;
  }

  hash(password: string, address?: string): Promise<string> {
    return this.inTurn(async () => {
      const salt = randomBytes(16).toString('base64');
      return ['scrypt', this.#rounds, salt, (await derive(password, salt, this.#rounds)).toString('base64')].join('$');
    }, address);
  }

  /** To be called `inTurn`. Takes as long without a hash, so the time does not tell whether an account exists. */
  async matches(password: string, hash: string | null | undefined): Promise<boolean> {
    const [, rounds = this.#rounds, salt = '', key] = hash?.split('$') ?? [];
    const derived = await derive(password, salt, Number(rounds));
    return key !== undefined && timingSafeEqual(derived, Buffer.from(key, 'base64'));
  }

  /** `address` is that of the client that the work is for. */
  inTurn<T>(work: () => Promise<T>, address = ''): Promise<T> {
    return this.#turns.take(sourceOf(address), work);
  }
}

function derive(password: string, salt: string, rounds: number): Promise<Buffer> {
  const cost = { N: 2 ** rounds, r: BLOCK_SIZE, p: 1, maxmem: 256 * BLOCK_SIZE * 2 ** rounds };
  return new Promise((resolve, reject) =>
    scrypt(password.normalize('NFC'), salt, KEY_BYTES, cost, (error, key) => (error ? reject(error) : resolve(key))),
  );
}
