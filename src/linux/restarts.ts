/** Spaces out the starts of a daemon that keeps ending just after it has started. */
import type { ChildProcess } from 'node:child_process';
import { backoffMs } from '../runtime/backoff.js';
import { waitFor } from '../runtime/wait.js';

/** A daemon that has run for this long counts as started successfully. */
const STABLE_MS = 10_000;
const EXIT_TIMEOUT_MS = 10_000;

export class StartDelayed extends Error {
  override readonly name = 'StartDelayed';
  readonly waitMs: number;

  constructor(message: string, waitMs: number) {
    super(message);
    this.waitMs = waitMs;
  }
}

interface Instance {
  readonly pid: number | undefined;
  /** How it ended, once it has. */
  ended?: string;
  askedToEnd?: boolean;
}

export class Restarts {
  readonly #program: string;
  readonly #now: () => number;
  #instance: Instance | undefined;
  #failures = 0;
  #dueAt = 0;

  constructor(program: string, now: () => number = () => performance.now()) {
    this.#program = program;
    this.#now = now;
  }

  /** For a daemon that has just been started. */
  watch(child: ChildProcess): Readonly<Instance> {
    const instance: Instance = { pid: child.pid };
    const startedAt = this.#now();
    const onEnd = (how: string, orderly: boolean): void => {
      instance.ended = how;
      if (this.#instance !== instance) return;
      const failed = this.#now() - startedAt < STABLE_MS && !(instance.askedToEnd && orderly);
      this.#failures = failed ? this.#failures + 1 : 0;
      // After a single early exit, the next start is not delayed.
      this.#dueAt = this.#failures > 1 ? this.#now() + backoffMs(this.#failures - 1) : 0;
    };
    child
      .on('error', (error) => onEnd(error.message, false))
      .on('exit', (code, name) => onEnd(`status ${code ?? name}`, code === 0 || name === 'SIGTERM'));
    this.#instance = instance;
    return instance;
  }

  /** The daemon is about to be ended, which does not count as a failure. Returns its pid, if it still runs. */
  expectEnd(): number[] {
    const instance = this.#instance;
    if (!instance?.pid || instance.ended) return [];
    instance.askedToEnd = true;
    return [instance.pid];
  }

  /** Throws a `StartDelayed` if it is too early for the next start. */
  async checkDue(): Promise<void> {
    const instance = this.#instance;
    if (!instance) return;
    // A process is gone a moment before Node says how it ended.
    const ended = await waitFor(`the last ${this.#program} to end`, () => instance.ended, {
      timeoutMs: EXIT_TIMEOUT_MS,
      everyMs: 1,
    });
    const waitMs = this.#dueAt - this.#now();
    if (waitMs <= 0) return;
    const why = `${this.#program} has ended just after its start ${this.#failures} times in a row (${ended})`;
    throw new StartDelayed(`${why}; the next start is in ${(waitMs / 1000).toFixed(1)} s.`, waitMs);
  }

  forget(): void {
    [this.#instance, this.#failures, this.#dueAt] = [undefined, 0, 0];
  }
}
