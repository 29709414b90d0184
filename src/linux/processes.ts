/** Finds, signals and ends processes, through /proc. */
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { readdir, readFile } from 'node:fs/promises';
import { codeOf, isMissing } from '../runtime/failure.js';
import { groupBy } from '../runtime/group-by.js';
import { TimeoutError, waitFor } from '../runtime/wait.js';
import { namespacePath } from './namespace-path.js';

interface Stat {
  readonly state: string;
  readonly parent: number;
  readonly session: number;
  readonly threads: number;
}

/**
 * One of a process's files that need neither a disk nor its memory. Undefined if the process is gone. An asynchronous read
 * would take a buffer of 64 KiB and several trips to a thread, for a few bytes.
 */
export function readProc(
  pid: number,
  file: 'stat' | 'status' | 'comm' | 'net/dev' | 'net/netstat',
): string | undefined {
  try {
    return readFileSync(`/proc/${pid}/${file}`, 'utf8');
  } catch (error) {
    if (isMissing(error)) return undefined;
    throw error;
  }
}

function statOf(pid: number): Stat | undefined {
  const text = readProc(pid, 'stat');
  // The name, in brackets, may hold anything.
  const fields = text?.slice(text.lastIndexOf(')') + 2).split(' ');
  if (!fields?.[0]) return undefined;
  return { state: fields[0], parent: Number(fields[1]), session: Number(fields[3]), threads: Number(fields[17]) };
}

/** The pid of the process that leads its session. Undefined if it is gone. */
export function sessionOf(pid: number): number | undefined {
  return statOf(pid)?.session;
}

/** Whether `value` is one of its arguments, or the value of an option or of a variable in its environment. */
export async function wasGiven(pid: number, value: string): Promise<boolean> {
  const read = (name: string): Promise<string> => readFile(`/proc/${pid}/${name}`, 'utf8').catch(() => '');
  const words = (await Promise.all(['cmdline', 'environ'].map(read))).flatMap((text) => text.split(/[\0= ]/));
  return words.includes(value);
}

/** A zombie counts as gone once its last thread has exited, which is when its files are closed. */
export function isAlive(pid: number): boolean {
  const stat = statOf(pid);
  return stat !== undefined && (!'ZX'.includes(stat.state) || stat.threads > 1);
}

function pidsAmong(names: readonly string[]): number[] {
  return names.map(Number).filter(Number.isInteger);
}

/** Every process, by its network namespace. Gateways share a scan, since one for each would take quadratic time. */
interface Scan {
  readonly startedAt: number;
  readonly pids: Promise<Map<string, number[]>>;
}

/** A scan counts as recent for this many times as long as the last one took, and for a second at least. */
const SCAN_REUSE_FACTOR = 20;
let latestScan: Scan | undefined;
let recentMs = 1000;

/** It is synchronous, since no disk is involved and a scan would otherwise cost several times as much. */
function namespaceKey(path: string): string | undefined {
  try {
    const { dev, ino } = statSync(path);
    return `${dev} ${ino}`;
  } catch {
    return undefined;
  }
}

/** Returns a scan that started no earlier than `since`. Only one runs at a time. */
async function scanSince(since: number): Promise<Map<string, number[]>> {
  if (latestScan && latestScan.startedAt < since) await latestScan.pids.catch(() => undefined);
  if (latestScan && latestScan.startedAt >= since) return latestScan.pids;
  const startedAt = performance.now();
  const scan = async (): Promise<Map<string, number[]>> => {
    const pids = groupBy(pidsAmong(await readdir('/proc')), (pid) => namespaceKey(`/proc/${pid}/ns/net`) ?? '');
    recentMs = Math.max(1000, SCAN_REUSE_FACTOR * (performance.now() - startedAt));
    return pids;
  };
  latestScan = { startedAt, pids: scan() };
  return latestScan.pids;
}

async function findProcesses(namespace: string, names: readonly string[], since: number): Promise<number[]> {
  const key = namespaceKey(namespacePath(namespace));
  if (!key) return [];
  // Since the scan, one may have ended and its pid been reused.
  return ((await scanSince(since)).get(key) ?? []).filter(
    (pid) => names.includes(readProc(pid, 'comm')?.trim() ?? '') && namespaceKey(`/proc/${pid}/ns/net`) === key,
  );
}

/** The processes of these names that run in a network namespace. One that does not exist has none. */
export function processesIn(namespace: string, names: readonly string[]): Promise<number[]> {
  return findProcesses(namespace, names, performance.now());
}

/** Like `processesIn` and cheaper, but it may miss a process that has started in the last seconds. */
export function recentProcessesIn(namespace: string, names: readonly string[]): Promise<number[]> {
  return findProcesses(namespace, names, performance.now() - recentMs);
}

function pidsByParent(): Map<number | undefined, number[]> {
  return groupBy(pidsAmong(readdirSync('/proc')), (pid) => statOf(pid)?.parent);
}

export function childrenOf(parent: number): number[] {
  return pidsByParent().get(parent) ?? [];
}

export function descendantsOf(ancestor: number): number[] {
  const children = pidsByParent();
  const below = (parent: number): number[] => (children.get(parent) ?? []).flatMap((pid) => [pid, ...below(pid)]);
  return below(ancestor);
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
    waitFor(`process ${pid} to end`, () => !isAlive(pid), { timeoutMs, everyMs: 5 });
  signal(pid, 'SIGTERM');
  try {
    await ended(graceMs);
  } catch (error) {
    if (!(error instanceof TimeoutError)) throw error;
    signal(pid, 'SIGKILL');
    await ended(10_000);
  }
}
