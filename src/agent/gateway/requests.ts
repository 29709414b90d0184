import type { IkeInput, OnRestarted } from '../ike/stage.js';

/** What one pass of the pipeline is asked to do besides applying the spec. */
export type PassRequests = Omit<IkeInput, 'links'>;

/** Collects requests for the next pass. Those that a failed pass has not carried out are kept for the one after it. */
export class PendingRequests {
  #verify = true;
  #maintain = true;
  readonly #resets = new Set<string>();
  readonly #restarts = new Set<OnRestarted>();
  /** How many callers are waiting for detailed counters and SAs. */
  #detailWaiters = 0;

  /** Whether a pass has yet to verify the host's state. That is so at first, and after a failure. */
  get verifying(): boolean {
    return this.#verify;
  }

  verify(): void {
    this.#verify = true;
  }

  /** For a gateway that has been adopted. */
  skipVerification(): void {
    this.#verify = false;
  }

  maintain(): void {
    this.#maintain = true;
  }

  reset(connectionId: string): void {
    this.#resets.add(connectionId);
  }

  /**
   * Asks the next pass, and no later one, to restart the IKE daemon. Returns a function that withdraws the request if
   * that pass has not started yet.
   */
  restart(onRestarted: OnRestarted): () => void {
    this.#restarts.add(onRestarted);
    return () => this.#restarts.delete(onRestarted);
  }

  /** Every pass that starts before `wait` has ended collects details. */
  async withDetails(wait: () => Promise<void>): Promise<void> {
    this.#detailWaiters += 1;
    await wait().finally(() => {
      this.#detailWaiters -= 1;
    });
  }

  /** For a pass that is starting. */
  take(): PassRequests {
    const [verify, maintain, resets] = [this.#verify, this.#maintain, new Set(this.#resets)];
    this.#verify = false;
    this.#maintain = false;
    this.#resets.clear();
    const restarts = [...this.#restarts];
    this.#restarts.clear();
    return { verify, maintain, resets, restarts, detailed: this.#detailWaiters > 0 };
  }

  /** For a pass that has failed. The host's state is then unknown, so the next pass verifies it. */
  putBack({ maintain, resets }: PassRequests): void {
    this.#verify = true;
    this.#maintain ||= maintain;
    for (const id of resets) this.#resets.add(id);
  }
}
