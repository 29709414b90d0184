/**
 * Runs a command with a network, a /run and process ids of its own. Nothing in there can reach the host's
 * network, and when its first process ends, for any reason, the kernel removes all the rest.
 */
import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { constants } from 'node:os';
import { delimiter, dirname } from 'node:path';
import { canMakeNamespaces, canMakeUserNamespaces } from '../linux/kernel.js';
import { childrenOf, signal } from '../linux/processes.js';
import { pathOf } from '../linux/programs.js';
import { SetupError } from '../runtime/failure.js';

const MARKER = '/run/culvert-sandbox';
const GRACE_MS = 3000;
export const ENDING_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** The shell stays, as process 1, because it collects orphaned daemons and Node would not. */
const INIT = `"$1" --no-mtab -t tmpfs -o mode=755 tmpfs /run && "$2" link set lo up && : >${MARKER} || exit 125
shift 2; trap : INT TERM HUP; "$@"; exit $?`;

/** The process that it gives ends with the command, and takes the whole sandbox along if it is killed. */
export async function spawnInSandbox(command: readonly string[], options: SpawnOptions): Promise<ChildProcess> {
  const asUser = (await canMakeNamespaces()) ? [] : ['--user', '--map-root-user'];
  if (asUser.length > 0 && !(await canMakeUserNamespaces())) {
    throw new SetupError(
      'This system gives you no user namespaces. Run this with sudo; in a container, add --privileged.',
    );
  }
  const isolation = [...asUser, '--net', '--mount', '--pid', '--fork', '--kill-child', '--mount-proc'];
  const init = [pathOf('sh'), '-c', INIT, 'sandbox', pathOf('mount'), pathOf('ip')];
  const { env = process.env } = options;
  // Some version managers keep `node` under /run, which the sandbox hides.
  const PATH = [env.PATH, dirname(process.execPath), '/usr/sbin', '/sbin'].filter(Boolean).join(delimiter);
  return spawn(pathOf('setpriv'), ['--pdeathsig=KILL', pathOf('unshare'), ...isolation, ...init, ...command], {
    ...options,
    env: { ...env, PATH },
  });
}

/** Gives the command's exit status, once nothing of the sandbox is left. */
export async function runInSandbox(command: readonly string[]): Promise<number> {
  const child = await spawnInSandbox(command, { stdio: 'inherit' });
  const pass = (name: NodeJS.Signals): void => interrupt(child, name);
  for (const name of ENDING_SIGNALS) process.on(name, pass);
  try {
    return await exitStatus(child);
  } finally {
    for (const name of ENDING_SIGNALS) process.off(name, pass);
  }
}

/** Passes a signal on to the command, and ends the sandbox if that does not. */
function interrupt(unshare: ChildProcess, name: NodeJS.Signals): void {
  const [init] = unshare.pid ? childrenOf(unshare.pid) : [];
  const commands = init ? childrenOf(init) : [];
  // Orphaned daemons are the shell's children too, and may end with the command.
  for (const pid of commands) signal(pid, name);
  const end = (): void => (init ? signal(init, 'SIGKILL') : void unshare.kill('SIGKILL'));
  setTimeout(end, commands.length > 0 ? GRACE_MS : 0).unref();
}

/** As a shell gives it: 128 plus the number of a fatal signal. */
export async function exitStatus(child: ChildProcess): Promise<number> {
  await once(child, 'exit');
  return child.signalCode ? 128 + constants.signals[child.signalCode] : (child.exitCode ?? 1);
}

/** For code that makes links and namespaces with fixed names. */
export function requireSandbox(): void {
  if (!existsSync(MARKER))
    throw new SetupError('This changes the network, so it runs only in a sandbox, such as that of culvert lab.');
}
