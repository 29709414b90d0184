/**
 * A daemon that outlives the process that starts it. It runs in a network namespace with its own folder mounted on
 * /run, which gives it a pid file and sockets of its own, and is how a later process knows it again.
 */
import { spawn } from 'node:child_process';
import { mkdir, open, readFile, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { unlessMissing } from '../runtime/failure.js';
import { isAlive, signal, terminate } from './processes.js';
import { type Program, pathOf } from './programs.js';
import { commandLine, namespacePath } from './run.js';

/** The pid is written before the daemon starts, so that there is no moment in which it cannot be found. */
const LAUNCH = 'umask 077 && "$1" --no-mtab --bind "$2" /run && echo $$ >"/run/$3.pid" && shift 3 && exec "$@"';

export class Detached {
  readonly folder: string;
  readonly namespace: string;
  readonly #program: Program;

  constructor(program: Program, folder: string, namespace: string) {
    this.#program = program;
    this.folder = folder;
    this.namespace = namespace;
  }

  file(extension: string): string {
    return join(this.folder, `${this.#program}.${extension}`);
  }

  /** Writes the file with the extension `conf`. True if it changed. */
  async configure(settings: string): Promise<boolean> {
    if ((await unlessMissing(readFile(this.file('conf'), 'utf8'))) === settings) return false;
    await mkdir(this.folder, { recursive: true, mode: 0o700 });
    await writeFile(this.file('conf'), settings, { mode: 0o600 });
    return true;
  }

  /** False also for a daemon that is stranded in a namespace that was deleted. */
  async isRunning(): Promise<boolean> {
    const pid = await this.pid();
    return pid !== undefined && sameFile(`/proc/${pid}/ns/net`, namespacePath(this.namespace));
  }

  async checkAdopted(): Promise<void> {
    if (!(await this.isRunning())) throw new Error(`${this.#program} ended while it was being adopted.`);
  }

  /** Gives a function that throws, with the daemon's last words, once it has ended. */
  async launch(args: readonly string[], env: NodeJS.ProcessEnv): Promise<() => Promise<void>> {
    const program = this.#program;
    const output = await open(this.file('out'), 'w', 0o600);
    try {
      const launch = [
        pathOf('sh'),
        '-c',
        LAUNCH,
        'sh',
        pathOf('mount'),
        this.folder,
        program,
        pathOf(program),
        ...args,
      ];
      const [file, argv] = commandLine('unshare', ['--mount', '--propagation=slave', ...launch], this.namespace);
      const child = spawn(file, argv, { detached: true, cwd: '/', env, stdio: ['ignore', output.fd, output.fd] });
      let ended: string | undefined;
      child
        .on('error', (error) => (ended = error.message))
        .on('exit', (code, name) => (ended = `status ${code ?? name}`));
      child.unref();
      return async () => {
        if (ended) throw new Error(`${program} ended as it started (${ended}): ${await this.#lastWords()}`);
      };
    } finally {
      await output.close();
    }
  }

  async signal(name: NodeJS.Signals): Promise<void> {
    const pid = await this.pid();
    if (pid !== undefined) signal(pid, name);
  }

  async terminate(graceMs: number): Promise<void> {
    const pid = await this.pid();
    if (pid !== undefined) await terminate(pid, graceMs);
  }

  /** Pids are reused, so the process must also have this very folder on its /run. */
  async pid(): Promise<number | undefined> {
    const pid = Number(await unlessMissing(readFile(this.file('pid'), 'utf8')));
    const ours = pid > 0 && (await isAlive(pid)) && (await sameFile(`/proc/${pid}/root/run`, this.folder));
    return ours ? pid : undefined;
  }

  async #lastWords(): Promise<string> {
    const texts = await Promise.all(['log', 'out'].map((each) => unlessMissing(readFile(this.file(each), 'utf8'))));
    return texts.join('').trim().split('\n').slice(-3).join('; ');
  }
}

async function sameFile(a: string, b: string): Promise<boolean> {
  const [first, second] = await Promise.all([a, b].map((path) => stat(path).catch(() => undefined)));
  return first !== undefined && first.dev === second?.dev && first.ino === second.ino;
}
