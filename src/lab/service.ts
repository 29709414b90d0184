import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, closeSync, openSync, readFileSync } from 'node:fs';
import { terminate } from '../linux/processes.js';
import { SetupError } from '../runtime/failure.js';
import { waitFor } from '../runtime/wait.js';

export interface ServiceOptions {
  readonly name: string;
  readonly command: readonly [string, readonly string[]];
  readonly logPath: string;
  readonly cwd?: string;
  /** Added to the lab's own environment, or in its place with `inheritsEnv: false`. */
  readonly env?: NodeJS.ProcessEnv;
  readonly inheritsEnv?: boolean;
  /** What it logs once it is ready. */
  readonly ready: RegExp;
}

/** A process of the lab, which can be ended and started again. */
export class Service {
  readonly #options: ServiceOptions;
  #child: ChildProcess | undefined;
  #startedAt = 0;

  constructor(options: ServiceOptions) {
    this.#options = options;
    appendFileSync(options.logPath, '');
  }

  get pid(): number | undefined {
    return this.#child?.exitCode === null && this.#child.signalCode === null ? this.#child.pid : undefined;
  }

  /** The log of all its runs. */
  get log(): string {
    return readFileSync(this.#options.logPath, 'utf8');
  }

  /** The log of its latest run. */
  get said(): string {
    return this.log.slice(this.#startedAt);
  }

  /** Succeeds if it is already running. */
  async start(): Promise<void> {
    await this.launch();
    await this.says(this.#options.ready);
  }

  /** Does not wait until it is ready. */
  async launch(): Promise<void> {
    if (this.pid !== undefined) return;
    const { command, logPath, cwd, env, inheritsEnv = true } = this.#options;
    this.#startedAt = this.log.length;
    const output = openSync(logPath, 'a');
    // Detached, so that a Ctrl-C in the lab's shell is not for it.
    this.#child = spawn(...command, {
      cwd,
      env: { ...(inheritsEnv && process.env), ...env },
      stdio: ['ignore', output, output],
      detached: true,
    });
    closeSync(output);
    await once(this.#child, 'spawn');
  }

  /** Waits until the present run has written something that matches. */
  async says(pattern: RegExp): Promise<void> {
    const { name } = this.#options;
    const said = (): boolean => {
      const ended = this.pid === undefined;
      const text = this.said;
      if (pattern.test(text)) return true;
      if (ended) throw new SetupError(`The lab's ${name} ended: ${text.trim().slice(-2000)}`);
      return false;
    };
    await waitFor(`${name} to say ${pattern}`, said, { timeoutMs: 120_000 });
  }

  /** As a crash would. */
  async kill(): Promise<void> {
    const child = this.#child;
    if (this.pid !== undefined && child?.kill('SIGKILL')) await once(child, 'exit');
  }

  async stop(): Promise<void> {
    if (this.pid !== undefined) await terminate(this.pid, 10_000);
    await this.ended();
  }

  async ended(): Promise<void> {
    await waitFor(`${this.#options.name} to end`, () => this.pid === undefined, { timeoutMs: 30_000, everyMs: 5 });
  }
}
