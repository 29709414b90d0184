import { Refusal } from './refusal.js';

interface Waiter {
  resolve(): void;
  reject(refusal: Refusal): void;
}

/** A bounded queue in which sources take turns, so that one that floods it delays and loses only its own work. */
export class Turns {
  /** No line is empty, and the first is next. */
  readonly #lines = new Map<string, Waiter[]>();
  readonly #maxWaiting: number;
  #free: number;

  constructor(atOnce: number, maxWaiting: number) {
    this.#free = atOnce;
    this.#maxWaiting = maxWaiting;
  }

  async take<T>(source: string, work: () => Promise<T>): Promise<T> {
    if (this.#free > 0) this.#free--;
    else await new Promise<void>((resolve, reject) => this.#join(source, { resolve, reject }));
    try {
      return await work();
    } finally {
      this.#passOn();
    }
  }

  #join(source: string, waiter: Waiter): void {
    const own = this.#lines.get(source) ?? [];
    own.push(waiter);
    const lines = [...this.#lines.set(source, own).values()];
    if (lines.flat().length <= this.#maxWaiting) return;
    const longest = lines.reduce((most, line) => (line.length > most.length ? line : most), own);
    longest.pop()?.reject(new Refusal(503, 'Too many passwords are being checked; try again shortly.', 1000));
    if (own.length === 0) this.#lines.delete(source);
  }

  #passOn(): void {
    const [first] = this.#lines;
    if (!first) {
      this.#free++;
      return;
    }
    const [source, line] = first;
    this.#lines.delete(source);
    line.shift()?.resolve();
    if (line.length > 0) this.#lines.set(source, line);
  }
}
