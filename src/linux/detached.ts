/**
 * A daemon that outlives the process that starts it. It runs in a network namespace with its own folder mounted on
 * /run, which gives it a pid file and sockets of its own.
 *
 * A later process finds it among the processes of the namespace, so a lost pid file does no harm. A daemon that an
 * agent started on any other folder (a deleted one, or that of another state directory) is stale, and is ended before a
 * new one starts. Daemons that no agent has started, such as Neutron's, are left alone.
 *
 * The folder's disk may be full or read-only. A daemon is then started on a spare folder, and one that is running gets
 * its changed files in memory.
 */
import { spawn } from 'node:child_process';
import { copyFile, mkdir, open, readFile, rm, stat, truncate, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { unlessMissing } from '../runtime/failure.js';
import { namespacePath } from './namespace-path.js';
import { isAlive, recentProcessesIn, sessionOf, signal, terminate, wasGiven } from './processes.js';
import { type Program, pathOf } from './programs.js';
import { Restarts } from './restarts.js';
import { commandLine, run } from './run.js';

/**
 * The pid is written before the daemon starts, so that there is no moment in which it cannot be found. The output is
 * opened again by its name in /run, because AppArmor takes from a confined daemon each inherited file whose path its
 * profile does not allow.
 */
const LAUNCH = `umask 077 && "$1" --no-mtab --bind "$2" /run && echo $$ >"/run/$3.pid" &&
exec >>"/run/$3.out" 2>&1 && shift 3 && exec "$@"`;

/**
 * Mounts an empty file in memory over one of the daemon's. The host's /run cannot be seen from there, so the file
 * comes from a new tmpfs, which needs a mount point only for a moment.
 */
const MOUNT_OVER_FILE = `umask 077 && "$1" --no-mtab -t tmpfs -o mode=700 tmpfs /sys || exit
: >/sys/file && "$1" --no-mtab --bind /sys/file "/run/$3"; status=$?
"$2" --no-mtab /sys; exit $status`;

/** More than a daemon writes as it starts. */
const ROOM_TO_START = Buffer.alloc(256 * 1024);

const MAX_LOG_BYTES = 1024 * 1024;

export interface Spare {
  readonly folder: string;
  /** Called each time that the usual folder cannot be written. */
  readonly noteFault: (error: unknown) => void;
  /** Called with the usual folder if it could not be removed. The owner then tries again, until `keep` is called. */
  readonly removeLater: (folder: string) => void;
  readonly keep: (folder: string) => void;
}

export class Detached {
  readonly namespace: string;
  readonly #program: Program;
  /** The extension of the settings file. */
  readonly #settings: string;
  readonly #usual: string;
  readonly #spare: Spare | undefined;
  readonly #restarts: Restarts;
  #folder: string;
  /** Undefined until the namespace has been searched. After that, only `launch` makes a daemon. */
  #known: { readonly pid: number | undefined } | undefined;

  /**
   * The daemon must be told of its settings as `settingsPath`, in an argument or its environment. Where a namespace has
   * several daemons of one program, each further one has an `instance` of its own.
   */
  constructor(program: Program, folder: string, namespace: string, spare?: Spare, instance?: number) {
    this.#settings = instance === undefined ? 'conf' : `${instance}.conf`;
    this.#program = program;
    this.#usual = folder;
    this.#folder = folder;
    this.#spare = spare;
    this.#restarts = new Restarts(program);
    this.namespace = namespace;
  }

  /**
   * The usual folder or the spare one. It is that of the daemon that was found, or else the one that `configure` chose.
   */
  get folder(): string {
    return this.#folder;
  }

  /** As the daemon sees it. */
  get settingsPath(): string {
    return `/run/${this.#name(this.#settings)}`;
  }

  get onSpare(): boolean {
    return this.#folder !== this.#usual;
  }

  file(extension: string): string {
    return join(this.#folder, this.#name(extension));
  }

  /** Writes the settings file. True if it changed. With no daemon, it first chooses the folder. */
  async configure(settings: string): Promise<boolean> {
    if ((await this.pid()) === undefined) await this.#chooseFolder();
    return this.write(this.#settings, settings);
  }

  /** Writes a file that the daemon reads, also if the disk refuses. True if it changed. */
  async write(extension: string, text: string): Promise<boolean> {
    const pid = await this.pid();
    const path = pid === undefined ? this.file(extension) : `/proc/${pid}/root/run/${this.#name(extension)}`;
    if ((await readFile(path, 'utf8').catch(() => undefined)) === text) return false;
    await writeFile(path, text, { mode: 0o600 }).catch(async (error) => {
      if (pid === undefined || !isAlive(pid)) throw error;
      this.#spare?.noteFault(error);
      const mount = [
        pathOf('sh'),
        '-c',
        MOUNT_OVER_FILE,
        'sh',
        pathOf('mount'),
        pathOf('umount'),
        this.#name(extension),
      ];
      await run('nsenter', [`--mount=/proc/${pid}/ns/mnt`, ...mount]);
      await writeFile(path, text);
    });
    return true;
  }

  /** Runs `use` on the path of a file that the daemon does not read; if that fails, on its path in the spare folder. */
  async withFile<T>(extension: string, use: (path: string) => Promise<T>): Promise<T> {
    try {
      return await use(this.file(extension));
    } catch (error) {
      if (!this.#spare || this.onSpare) throw error;
      this.#spare.noteFault(error);
      await mkdir(this.#spare.folder, { recursive: true, mode: 0o700 });
      return use(join(this.#spare.folder, this.#name(extension)));
    }
  }

  /** False also for a daemon that is stranded in a namespace that was deleted, or that has a stale daemon beside it. */
  async isRunning(): Promise<boolean> {
    const pid = await this.pid();
    return pid !== undefined && sameFile(`/proc/${pid}/ns/net`, namespacePath(this.namespace));
  }

  async checkAdopted(): Promise<void> {
    if (!(await this.isRunning())) throw new Error(`${this.#program} ended while it was being adopted.`);
  }

  /**
   * Call `terminate` first. Returns a function that throws, with the daemon's last log lines, once it has ended. Throws
   * a `StartDelayed` if the last ones ended just after they started.
   */
  async launch(args: readonly string[], env: NodeJS.ProcessEnv): Promise<() => Promise<void>> {
    await this.#restarts.checkDue();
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
      child.unref();
      this.#known = { pid: child.pid };
      const life = this.#restarts.watch(child);
      return async () => {
        if (life.ended)
          throw new Error(`${program} ended as it started (${life.ended}): ${await this.#lastLogLines()}`);
      };
    } finally {
      await output.close();
    }
  }

  async signal(name: NodeJS.Signals): Promise<void> {
    const pid = await this.pid();
    if (pid !== undefined) signal(pid, name);
  }

  /** Ends the daemon and every stale one. Returns true if there was any. */
  async terminate(graceMs: number): Promise<boolean> {
    const pids = new Set([...(await this.#search()), ...this.#restarts.expectEnd()]);
    const sessions = [...pids].map((pid) => ({ pid, leads: sessionOf(pid) === pid }));
    // A daemon ends its own children, in the order that it needs.
    for (const leaders of [true, false])
      await Promise.all(sessions.filter(({ leads }) => leads === leaders).map(({ pid }) => terminate(pid, graceMs)));
    // The scan may be older than the children of a daemon that had to be killed.
    for (const { pid } of sessions.filter(({ leads }) => leads)) signal(-pid, 'SIGKILL');
    this.#known = { pid: undefined };
    return pids.size > 0;
  }

  /** The daemon appends to its log, so the file can be truncated while it runs. On a full disk no copy is kept. */
  async trim(extension: string): Promise<void> {
    const log = this.file(extension);
    if (((await stat(log).catch(() => undefined))?.size ?? 0) < MAX_LOG_BYTES) return;
    await this.tolerate(copyFile(log, `${log}.1`));
    await this.tolerate(truncate(log));
  }

  async hasFiles(): Promise<boolean> {
    return (await Promise.all(this.#folders.map((folder) => stat(folder).catch(() => undefined)))).some(Boolean);
  }

  /** After `terminate`: removes both folders, and forgets earlier failures. */
  async removeFiles(): Promise<void> {
    this.#restarts.forget();
    const removal = removeFolder(this.#usual).catch((error) => {
      this.#spare?.removeLater(this.#usual);
      throw error;
    });
    await this.tolerate(removal);
    if (this.#spare) await removeFolder(this.#spare.folder);
    this.#folder = this.#usual;
  }

  /** The pid of the one daemon that runs on our folder. */
  async pid(): Promise<number | undefined> {
    this.#known ??= { pid: await this.#adopt() };
    const { pid } = this.#known;
    return pid !== undefined && (await this.#runsOn(pid, this.#folder)) ? pid : undefined;
  }

  /** Waits for a write to the usual folder that the daemon can do without. A failure is only noted. */
  protected async tolerate(writing: Promise<unknown>): Promise<void> {
    await writing.catch((error) => {
      if (!this.#spare) throw error;
      this.#spare.noteFault(error);
    });
  }

  #name(extension: string): string {
    return `${this.#program}.${extension}`;
  }

  get #folders(): string[] {
    return this.#spare ? [this.#usual, this.#spare.folder] : [this.#usual];
  }

  /** If two daemons run, they have shared ports and kernel state, so neither is adopted. */
  async #adopt(): Promise<number | undefined> {
    const sessions = new Set((await this.#search()).map(sessionOf));
    sessions.delete(undefined);
    const [pid] = sessions;
    if (pid === undefined || sessions.size > 1) return undefined;
    for (const folder of this.#folders) {
      if (!(await this.#runsOn(pid, folder))) continue;
      this.#folder = folder;
      if ((await this.#recordedPid(folder)) !== pid)
        await this.tolerate(writeFile(this.file('pid'), `${pid}\n`, { mode: 0o600 }));
      return pid;
    }
    return undefined;
  }

  /**
   * The processes of every such daemon. The recorded pid finds one that is still starting, or whose namespace was
   * deleted.
   */
  async #search(): Promise<number[]> {
    const found = new Set<number>();
    for (const pid of await recentProcessesIn(this.namespace, [this.#program]))
      if (await wasGiven(pid, this.settingsPath)) found.add(pid);
    for (const folder of this.#folders) {
      for (const pid of [await this.#recordedPid(folder), this.#known?.pid])
        if (pid && !found.has(pid) && (await this.#runsOn(pid, folder))) found.add(pid);
    }
    return [...found];
  }

  async #recordedPid(folder: string): Promise<number | undefined> {
    const pid = Number(await readFile(join(folder, this.#name('pid')), 'utf8').catch(() => ''));
    return Number.isInteger(pid) && pid > 0 ? pid : undefined;
  }

  /** Pids are reused, so the process must have this very folder on its /run. */
  async #runsOn(pid: number, folder: string): Promise<boolean> {
    return isAlive(pid) && sameFile(`/proc/${pid}/root/run`, folder);
  }

  async #chooseFolder(): Promise<void> {
    const spare = this.#spare;
    const probe = join(this.#usual, this.#name('probe'));
    spare?.keep(this.#usual);
    try {
      await mkdir(this.#usual, { recursive: true, mode: 0o700 });
      if (spare) await writeFile(probe, ROOM_TO_START).finally(() => rm(probe, { force: true }));
    } catch (error) {
      if (!spare) throw error;
      spare.noteFault(error);
      await mkdir(spare.folder, { recursive: true, mode: 0o700 });
      this.#folder = spare.folder;
      return;
    }
    this.#folder = this.#usual;
    if (spare) await removeFolder(spare.folder);
  }

  async #lastLogLines(): Promise<string> {
    const texts = await Promise.all(['log', 'out'].map((each) => unlessMissing(readFile(this.file(each), 'utf8'))));
    return texts.join('').trim().split('\n').slice(-3).join('; ');
  }
}

function removeFolder(path: string): Promise<void> {
  return rm(path, { recursive: true, force: true });
}

async function sameFile(a: string, b: string): Promise<boolean> {
  const [first, second] = await Promise.all([a, b].map((path) => stat(path).catch(() => undefined)));
  return first !== undefined && first.dev === second?.dev && first.ino === second.ino;
}
