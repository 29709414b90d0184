import { readdir, readFile, stat } from 'node:fs/promises';
import { codeOf, unlessMissing } from '../runtime/failure.js';
import { TimeoutError, waitFor } from '../runtime/wait.js';
import { namespacePath } from './run.js';

async function statOf(pid: number): Promise<{ state: string; parent: number; threads: number } | undefined> {
  const text = await unlessMissing(readFile(`/proc/${pid}/stat`, 'utf8'));
  // The name, in brackets, may hold anything.
  const fields = text?.slice(text.lastIndexOf(')') + 2).split(' ');
  return fields?.[0] ? { state: fields[0], parent: Number(fields[1]), threads: Number(fields[17]) } : undefined;
}

/** A process that has ended counts as gone even if nobody has collected it, once all its threads have let go of its files. */
export async function isAlive(pid: number): Promise<boolean> {
  const stat = await statOf(pid);
  return stat !== undefined && (!'ZX'.includes(stat.state) || stat.threads > 1);
}

async function allPids(): Promise<number[]> {
  return (await readdir('/proc')).map(Number).filter(Number.isInteger);
}

/** The processes of this name that run in a network namespace. */
export async function processesIn(namespace: string, names: readonly string[]): Promise<number[]> {
  const { dev, ino } = await stat(namespacePath(namespace));
  const inside = await Promise.all(
    (await allPids()).map(async (pid) => {
      const theirs = await stat(`/proc/${pid}/ns/net`).catch(() => undefined);
      if (theirs?.ino !== ino || theirs.dev !== dev) return [];
      const name = await unlessMissing(readFile(`/proc/${pid}/comm`, 'utf8'));
      return names.includes(name?.trim() ?? '') ? [pid] : [];
    }),
  );
  return inside.flat();
}

export async function childrenOf(parent: number): Promise<number[]> {
  const children: number[] = [];
  for (const pid of await allPids()) if ((await statOf(pid))?.parent === parent) children.push(pid);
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
