/** The times during which something was so. */
export class Periods {
  #periods = [];

  get isOpen() {
    return this.#periods.at(-1)?.to === Number.POSITIVE_INFINITY;
  }

  open() {
    if (!this.isOpen) this.#periods.push({ from: Date.now(), to: Number.POSITIVE_INFINITY });
  }

  close() {
    if (this.isOpen) this.#periods.at(-1).to = Date.now();
  }

  /** Whether it was so all the time from `start` to `end`. */
  covers(start, end) {
    return this.#periods.some(({ from, to }) => from < start && end < to);
  }

  /** Whether it was so at any moment from `start` to `end`. */
  touches(start, end) {
    return this.#periods.some(({ from, to }) => from <= end && start <= to);
  }
}
