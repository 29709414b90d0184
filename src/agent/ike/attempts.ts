import { backoffMs } from '../../runtime/backoff.js';

/**
 * A peer that has made an IKE SA is about to ask for its children. Libreswan 4 loses the answer to such a request, and
 * a minute with it, if ours for the same child crosses it.
 */
const PEERS_TURN_MS = 2000;

/** When a tunnel that lacks SAs is next asked for. */
export class Attempts {
  /** Failures from before this time say nothing about the tunnel as it is now. */
  soundAt: number;
  dueAt: number;
  #failures = 0;
  #ikeSas: readonly string[] | undefined;

  constructor(now: number) {
    this.soundAt = now;
    this.dueAt = now;
  }

  /** `ikeSas` are those with the tunnel's peer that it may have started. */
  see(ikeSas: readonly string[], now: number): void {
    const earlier = this.#ikeSas ?? ikeSas;
    this.#ikeSas = ikeSas;
    if (ikeSas.some((id) => !earlier.includes(id))) this.dueAt = now + PEERS_TURN_MS;
  }

  succeeded(now: number): void {
    this.#failures = 0;
    this.soundAt = now;
    this.dueAt = Math.min(this.dueAt, now + backoffMs(1));
  }

  made(now: number): void {
    this.#failures += 1;
    this.dueAt = now + backoffMs(this.#failures);
  }
}
