interface Request<T> {
  readonly items: readonly T[];
  readonly resolve: () => void;
  readonly reject: (error: unknown) => void;
}

/**
 * Joins the requests that arrive while a batch is being done into the next one, so a lone request waits for nothing.
 * If a batch fails, `retry` says whether its requests are tried one by one or all fail.
 */
export class Batcher<T> {
  readonly #work: (items: T[]) => Promise<unknown>;
  readonly #retry: (error: unknown) => boolean;
  #waiting: Request<T>[] = [];
  #busy = false;

  constructor(work: (items: T[]) => Promise<unknown>, retry: (error: unknown) => boolean) {
    this.#work = work;
    this.#retry = retry;
  }

  run(items: readonly T[]): Promise<void> {
    if (items.length === 0) return Promise.resolve();
    return new Promise((resolve, reject) => {
      this.#waiting.push({ items, resolve, reject });
      if (!this.#busy) void this.#drain();
    });
  }

  async #drain(): Promise<void> {
    this.#busy = true;
    while (this.#waiting.length > 0) {
      await new Promise(setImmediate);
      await this.#attempt(this.#waiting.splice(0));
    }
    this.#busy = false;
  }

  async #attempt(requests: readonly Request<T>[]): Promise<void> {
    try {
      await this.#work(requests.flatMap(({ items }) => items));
      for (const { resolve } of requests) resolve();
    } catch (error) {
      const alone = requests.length > 1 && this.#retry(error);
      for (const request of requests) {
        if (alone) await this.#attempt([request]);
        else request.reject(error);
      }
    }
  }
}
