import { type ChildProcess, spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { pathOf } from './programs.js';
import { commandLine } from './run.js';

/** Says when a namespace's links or addresses change. It ends with this process, however that ends. */
export class LinkMonitor {
  readonly #child: ChildProcess;
  #running = true;

  /** `onChange` is given any address that was removed, and is called once more if the monitor ends by itself. */
  constructor(namespace: string, onChange: (lostAddresses: readonly string[]) => void) {
    const monitor = [pathOf('ip'), '-oneline', 'monitor', 'link', 'address'];
    const child = spawn(...commandLine('setpriv', ['--pdeathsig=KILL', ...monitor], namespace), {
      stdio: ['ignore', 'pipe', 'ignore'],
    });
    const tell = (lost: readonly string[]): void => void (this.#running && onChange(lost));
    // The pause keeps one that cannot start from being started again without end.
    const ended = (): void => {
      setTimeout(() => {
        tell([]);
        this.#running = false;
      }, 1000).unref();
    };
    child.on('error', ended).on('exit', ended);
    createInterface({ input: child.stdout }).on('line', (line) =>
      tell(/^Deleted .* inet6? ([\da-f.:]+)/.exec(line)?.slice(1) ?? []),
    );
    this.#child = child;
  }

  get running(): boolean {
    return this.#running;
  }

  stop(): void {
    this.#running = false;
    this.#child.kill('SIGKILL');
  }
}
