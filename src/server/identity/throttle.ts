/**
 * Slows the guessing of passwords. Failures are counted for an account at an address and, more leniently, for the
 * account and for the address alone. Those two limits do not apply to a pair that has logged in before, so that an
 * attacker cannot lock a user out. An account is whatever name was tried, so a limit does not reveal whether it exists.
 */
import ipaddr from 'ipaddr.js';
import { RecentMap } from '../../runtime/recent-map.js';
import { IdentityError } from './errors.js';

const WINDOW_MS = 60_000;
/** Each limit is a leaky bucket: it allows a burst of this many failures, and as many more in each window. */
const FAILURES = { pair: 10, account: 60, address: 60 };
const MAX_ENTRIES = 20_000;

export interface Attempt {
  readonly account: string;
  readonly address: string;
}

export class Throttle {
  /** When each bucket will be empty. */
  readonly #clearAt = new RecentMap<number>(MAX_ENTRIES);
  readonly #known = new RecentMap<true>(MAX_ENTRIES);
  readonly #now: () => number;

  constructor(now: () => number) {
    this.#now = now;
  }

  check(attempt: Attempt): void {
    const all = countsOf(attempt);
    const now = this.#now();
    const counts = this.#known.has(all[0].key) ? [all[0]] : all;
    const waitMs = Math.max(
      ...counts.map(({ key, stepMs }) => (this.#clearAt.get(key) ?? 0) + stepMs - WINDOW_MS - now),
    );
    if (waitMs > 0) throw new IdentityError(429, 'Too many logins have failed; try again later.', waitMs);
  }

  failed(attempt: Attempt): void {
    const now = this.#now();
    for (const { key, stepMs } of countsOf(attempt)) {
      this.#clearAt.set(key, Math.max(this.#clearAt.get(key) ?? 0, now) + stepMs);
    }
  }

  succeeded(attempt: Attempt): void {
    this.#known.set(countsOf(attempt)[0].key, true);
  }
}

function countsOf({ account, address }: Attempt) {
  const source = sourceOf(address);
  const count = (kind: keyof typeof FAILURES, of: string) => ({
    key: `${kind} ${of}`,
    stepMs: WINDOW_MS / FAILURES[kind],
  });
  return [count('pair', `${source} ${account}`), count('account', account), count('address', source)] as const;
}

/** Whoever has one IPv6 address has its whole /64. */
export function sourceOf(address: string): string {
  return ipaddr.isValid(address) ? ipaddr.process(address).toByteArray().slice(0, 8).join('.') : 'unknown';
}
