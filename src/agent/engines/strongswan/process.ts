/**
 * The charon process of one router. It is detached, so it outlives the agent. Its folder is mounted on /run for
 * it alone, which gives it a pid file and a socket of its own. Every file is named `charon.*`, as that is what
 * Debian's AppArmor profile lets it open there.
 */
import { spawn } from 'node:child_process';
import { copyFile, mkdir, open, readFile, rm, stat, truncate, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { namespaceExists } from '../../../linux/namespaces.js';
import { isAlive, terminate } from '../../../linux/processes.js';
import { pathOf } from '../../../linux/programs.js';
import { commandLine, namespacePath, succeeds } from '../../../linux/run.js';
import { unlessMissing } from '../../../runtime/failure.js';

const MAX_LOG_BYTES = 1024 * 1024;

/** The pid is written before the daemon starts, so that there is no moment in which it cannot be found. */
const LAUNCH = 'umask 077 && "$1" --no-mtab --bind "$2" /run && echo $$ >/run/charon.pid && exec "$3"';

export class CharonProcess {
  readonly #folder: string;
  readonly #namespace: string;

  constructor(folder: string, namespace: string) {
    this.#folder = folder;
    this.#namespace = namespace;
  }

  file(extension: string): string {
    return join(this.#folder, `charon.${extension}`);
  }

  /** True if the file changed. */
  async configure(settings: string): Promise<boolean> {
    if ((await unlessMissing(readFile(this.file('conf'), 'utf8'))) === settings) return false;
    await mkdir(this.#folder, { recursive: true, mode: 0o700 });
    await writeFile(this.file('conf'), settings, { mode: 0o600 });
    return true;
  }

  /** False also for a daemon that is stranded in a namespace that was deleted. */
  async isRunning(): Promise<boolean> {
    const pid = await this.#pid();
    return pid !== undefined && sameFile(`/proc/${pid}/ns/net`, namespacePath(this.#namespace));
  }

  /** Gives a function that throws, with the daemon's last words, once it has ended. */
  async start(): Promise<() => Promise<void>> {
    await this.end();
    const output = await open(this.file('out'), 'w', 0o600);
    try {
      const launch = [pathOf('sh'), '-c', LAUNCH, 'sh', pathOf('mount'), this.#folder, pathOf('charon')];
      const [file, args] = commandLine('unshare', ['--mount', '--propagation=slave', ...launch], this.#namespace);
      const env = { STRONGSWAN_CONF: '/run/charon.conf' };
      const child = spawn(file, args, { detached: true, cwd: '/', env, stdio: ['ignore', output.fd, output.fd] });
      let ended: string | undefined;
      child
        .on('error', (error) => (ended = error.message))
        .on('exit', (code, signal) => (ended = `status ${code ?? signal}`));
      child.unref();
      return async () => {
        if (ended) throw new Error(`charon ended as it started (${ended}): ${await this.#lastWords()}`);
      };
    } finally {
      await output.close();
    }
  }

  /** On SIGTERM the daemon tells its peers and cleans up. After a harder end, that is done for it. */
  async end(graceMs = 3000): Promise<void> {
    const pid = await this.#pid();
    if (pid !== undefined) await terminate(pid, graceMs);
    if (!(await unlessMissing(stat(this.file('pid'))))) return;
    if (await namespaceExists(this.#namespace)) {
      // Each of these fails where there is nothing to remove.
      const input = 'xfrm state flush\nxfrm policy flush\nroute flush table 220\nrule delete priority 220\n';
      for (const family of ['-4', '-6'])
        await succeeds('ip', [family, '-force', '-batch', '-'], { namespace: this.#namespace, input });
    }
    await rm(this.file('vici'), { force: true });
    await rm(this.file('pid'), { force: true });
  }

  async remove(): Promise<void> {
    await this.end();
    await rm(this.#folder, { recursive: true, force: true });
  }

  /** The daemon appends, so its log can be cut under it. */
  async trimLog(): Promise<void> {
    if (((await unlessMissing(stat(this.file('log'))))?.size ?? 0) < MAX_LOG_BYTES) return;
    await copyFile(this.file('log'), this.file('log.1'));
    await truncate(this.file('log'));
  }

  /** Pids are reused, so the process must also have this very folder on its /run. */
  async #pid(): Promise<number | undefined> {
    const pid = Number(await unlessMissing(readFile(this.file('pid'), 'utf8')));
    const ours = pid > 0 && (await isAlive(pid)) && (await sameFile(`/proc/${pid}/root/run`, this.#folder));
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
