import { channel } from 'node:diagnostics_channel';
import { backoffMs } from './backoff.js';
import { messageOf } from './failure.js';
import type { Log } from './log.js';

export interface LoopRun {
  readonly task: string;
  readonly seconds: number;
  readonly failed: boolean;
}

/** Gets a `LoopRun` after each run of any loop. */
export const loopRuns = channel('culvert:loop');

export interface LoopOptions {
  /** Completes "Could not ..." in the log. */
  readonly task: string;
  readonly log: Log;
  /** The longest pause between two runs. Without it the loop runs only when woken. */
  readonly everyMs?: number;
  /** The longest pause after a failure. */
  readonly retryMs?: number;
  readonly run: () => Promise<void>;
}

/**
 * Runs one task on a timer and on wake-ups, never twice at once. A wake-up carries no payload, and one
 * that arrives during a run causes exactly one more. A run that fails is repeated with back-off.
 */
export class Loop {
  readonly #options: LoopOptions;
  #running: Promise<void> | undefined;
  #timer: { readonly handle: NodeJS.Timeout; readonly dueAt: number } | undefined;
  readonly #waiting: (() => void)[] = [];
  #wanted = false;
  #stopped = false;
  #failures = 0;

  constructor(options: LoopOptions) {
    this.#options = options;
  }

  wake(): void {
    if (this.#stopped) return;
    this.#wanted = true;
    this.#running ??= this.#drain();
  }

  /** Resolves when a run that starts from now on has ended, well or not, or when the loop has stopped. */
  runAgain(): Promise<void> {
    if (this.#stopped) return Promise.resolve();
    this.wake();
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  /** Runs after `delayMs` at the latest. Any earlier run cancels this, so a task asks anew each time. */
  wakeWithin(delayMs: number): void {
    const dueAt = performance.now() + delayMs;
    if (this.#stopped || (this.#timer && this.#timer.dueAt <= dueAt)) return;
    this.#cancelTimer();
    // Node runs a timer at once if its delay does not fit in 32 bits.
    this.#timer = { handle: setTimeout(() => this.wake(), Math.min(delayMs, 2 ** 31 - 1)), dueAt };
  }

  /** Resolves once the run in progress, if any, has ended. */
  async stop(): Promise<void> {
    this.#stopped = true;
    this.#cancelTimer();
    await this.#running;
    for (const resolve of this.#waiting.splice(0)) resolve();
  }

  async #drain(): Promise<void> {
    // Lets wake-ups of the same tick share one run, and `#running` be set before the task can call wake().
    await Promise.resolve();
    while (this.#wanted && !this.#stopped) {
      this.#wanted = false;
      this.#cancelTimer();
      const waiting = this.#waiting.splice(0);
      await this.#runOnce();
      for (const resolve of waiting) resolve();
    }
    this.#running = undefined;
  }

  async #runOnce(): Promise<void> {
    const { task, log, everyMs, retryMs, run } = this.#options;
    const startedAt = performance.now();
    try {
      await run();
      this.#failures = 0;
    } catch (error) {
      this.#failures += 1;
      // A failure that lasts is logged ever more rarely.
      const level = Number.isInteger(Math.log2(this.#failures)) ? 'warn' : 'debug';
      log[level]({ failures: this.#failures }, `Could not ${task}: ${messageOf(error)}`);
      this.wakeWithin(backoffMs(this.#failures, retryMs));
    }
    const seconds = (performance.now() - startedAt) / 1000;
    loopRuns.publish({ task, seconds, failed: this.#failures > 0 } satisfies LoopRun);
    if (everyMs !== undefined) this.wakeWithin(everyMs);
  }

  #cancelTimer(): void {
    clearTimeout(this.#timer?.handle);
    this.#timer = undefined;
  }
}
