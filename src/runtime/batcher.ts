interface Request<T, Result> {
  readonly items: readonly T[];
  readonly resolve: (result: Result) => void;
  readonly reject: (error: unknown) => void;
}

/**
 * Collects the requests that arrive while one batch runs into the next batch. A lone request runs without delay. If a
 * batch fails, `retry` says whether its requests are tried one by one or all fail.
 */
export class Batcher<T, Result = unknown> {
  readonly #work: (items: T[]) => Promise<Result>;
  readonly #retry: (error: unknown) => boolean;
  readonly #maxRequests: number;
  #waiting: Request<T, Result>[] = [];
  #busy = false;

  /** A batch has at most `maxRequests` requests. */
  constructor(
    work: (items: T[]) => Promise<Result>,
    retry: (error: unknown) => boolean,
    maxRequests = Number.POSITIVE_INFINITY,
  ) {
    this.#maxRequests = maxRequests;
    this.#work = work;
    this.#retry = retry;
  }

  /** Gives the result of the whole batch, which is begun after this call. */
  run(items: readonly T[]): Promise<Result | undefined> {
    if (items.length === 0) return Promise.resolve(undefined);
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

  async #attempt(requests: Request<T, Result>[]): Promise<void> {
    while (requests.length > 0) {
      const batch = requests.splice(0, this.#maxRequests);
      try {
        const result = await this.#work(batch.flatMap(({ items }) => items));
        for (const { resolve } of batch) resolve(result);
      } catch (error) {
        // The requests that did not fit in the batch fail too. They would meet the same outage, one timeout each.
        if (!this.#retry(error)) for (const { reject } of [...batch, ...requests.splice(0)]) reject(error);
        else if (batch.length === 1) batch[0]?.reject(error);
        else for (const request of batch) await this.#attempt([request]);
      }
    }
  }
}
