/**
 * Runs a daemon for a moment, to ask it what it can do. It gets a network with only loopback and a /run in memory, so
 * it reaches nothing and leaves nothing. A shell stays as its parent, and kills it when its input closes, which also
 * happens if this process is killed.
 */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { waitFor } from '../runtime/wait.js';
import { isolation } from './kernel.js';
import { pathOf } from './programs.js';

const TIMEOUT_MS = 60_000;
const READY = 'ready\n';

/** The shell closes its own output, so that the end of the output means the end of the daemon. */
const SUPERVISE = `"$1" --no-mtab -t tmpfs -o mode=700 tmpfs /run && "$2" link set lo up && echo ready && read _ || exit
shift 2; "$@" 2>&1 &
exec >&- 2>&-; read _; kill -KILL $!; wait`;

export interface TrialSetup {
  readonly command: readonly string[];
  readonly env?: NodeJS.ProcessEnv;
  /** What the daemon finds in its /run. */
  readonly folders: readonly string[];
  readonly files: Readonly<Record<string, string>>;
}

export interface Trial {
  /** The path from here to a file in the daemon's /run. */
  path(name: string): string;
  /** Like `waitFor`, but throws `DaemonEnded` once the daemon has. */
  waitFor<T>(what: string, probe: () => Promise<T | undefined | false>): Promise<T>;
}

export class DaemonEnded extends Error {
  override readonly name = 'DaemonEnded';
  readonly output: string;

  constructor(output: string) {
    super(output.trim().split('\n').slice(-5).join('; ') || 'it ended without a message');
    this.output = output;
  }
}

export async function withTrialDaemon<T>(setup: TrialSetup, ask: (trial: Trial) => Promise<T>): Promise<T> {
  const shell = [pathOf('sh'), '-c', SUPERVISE, 'sh', pathOf('mount'), pathOf('ip'), ...setup.command];
  const child = spawn(pathOf('unshare'), [...(await isolation()), '--mount', ...shell], {
    detached: true,
    cwd: '/',
    env: setup.env ?? {},
  });
  const closed = once(child, 'close');
  closed.catch(() => undefined);
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding('utf8').on('data', (text) => (output += text));
  // A shell that has failed has closed its input, and its output says why.
  child.stdin.on('error', () => undefined);

  const checkAlive = (): void => {
    if (!child.stdout.readable && !child.stderr.readable) throw new DaemonEnded(output.replace(READY, ''));
  };
  const trial: Trial = {
    path: (name) => join(`/proc/${child.pid}/root/run`, name),
    waitFor: (what, probe) =>
      waitFor(
        what,
        async () => {
          checkAlive();
          return probe();
        },
        { timeoutMs: TIMEOUT_MS, everyMs: 5 },
      ),
  };
  try {
    // Until then, those paths lead to the host's /run.
    await trial.waitFor('a private /run', async () => output.includes(READY));
    for (const folder of setup.folders) await mkdir(trial.path(folder));
    for (const [name, text] of Object.entries(setup.files)) await writeFile(trial.path(name), text);
    child.stdin.write('\n');
    return await ask(trial);
  } finally {
    child.stdin.end();
    await closed;
  }
}
