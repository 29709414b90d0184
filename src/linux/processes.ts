import { readdir, readFile } from 'node:fs/promises';
import { codeOf, unlessMissing } from '../runtime/failure.js';
import { TimeoutError, waitFor } from '../runtime/wait.js';

async function statOf(pid: number): Promise<{ state: string; parent: number; threads: number } | undefined> {
  const stat = await unlessMissing(readFile(`/proc/${pid}/stat`, 'utf8'));
  // The name, in brackets, may hold anything.
  const fields = stat?.slice(stat.lastIndexOf(')') + 2).split(' ');
  return fields?.[0] ? { state: fields[0], parent: Number(fields[1]), threads: Number(fields[17]) } : undefined;
}

/** A process that has ended counts as gone even if nobody has collected it, once all its threads have let go of its files. */
export async function isAlive(pid: number): Promise<boolean> {
  const stat = await statOf(pid);
  return stat !== undefined && (!'ZX'.includes(stat.state) || stat.threads > 1);
}

export async function childrenOf(parent: number): Promise<number[]> {
  const pids = (await readdir('/proc')).map(Number).filter(Number.isInteger);
  const children: number[] = [];
  for (const pid of pids) if ((await statOf(pid))?.parent === parent) children.push(pid);
  return children;
}

export async function descendantsOf(ancestor: number): Promise<number[]> {
  const children = await childrenOf(ancestor);
  return [...children, ...(await Promise.all(children.map(descendantsOf))).flat()];
}

/** Signalling a process that is gone succeeds. */
export function signal(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name);
  } catch (error) {
    if (codeOf(error) !== 'ESRCH') throw error;
  }
}

/** Asks the process to end, kills it if it has not after `graceMs`, and waits until it is gone. */
export async function terminate(pid: number, graceMs: number): Promise<void> {
  const ended = (timeoutMs: number): Promise<boolean> =>
    waitFor(`process ${pid} to end`, async () => !(await isAlive(pid)), { timeoutMs, everyMs: 5 });
  signal(pid, 'SIGTERM');
  try {
    await ended(graceMs);
  } catch (error) {
    if (!(error instanceof TimeoutError)) throw error;
    signal(pid, 'SIGKILL');
    await ended(10_000);
  }
}
