/**
 * Make before break: how long the SAs of a tunnel's earlier settings outlast a change.
 *
 * They stay until the new SAs are up or have been refused. The firewall has the new CIDRs at once, so an old SA carries
 * nothing that was withdrawn. A replaced key or algorithm is in use for `LIMIT_MS` at most.
 */

const LIMIT_MS = 5000;
/** For the packets that are on their way in an old SA when the new one is up. */
const LINGER_MS = 250;

export class Replacement {
  #endsAt: number;

  constructor(changedAt: number) {
    this.#endsAt = changedAt + LIMIT_MS;
  }

  /** When the old SAs are to be closed. */
  get endsAt(): number {
    return this.#endsAt;
  }

  succeeded(now: number): void {
    this.#endsAt = Math.min(this.#endsAt, now + LINGER_MS);
  }

  failed(now: number): void {
    this.#endsAt = Math.min(this.#endsAt, now);
  }
}
