import { namespacePath } from './namespace-path.js';
import { type Program, pathOf } from './programs.js';
import { runInShell } from './shell.js';

/** A network namespace's name under `ip netns`; undefined stands for this process's own. */
export type Namespace = string | undefined;

export interface RunOptions {
  readonly namespace?: Namespace;
  readonly input?: string;
  readonly env?: Readonly<Record<string, string>>;
  readonly timeoutMs?: number;
}

export class CommandError extends Error {
  override readonly name = 'CommandError';
  readonly stdout: string;
  readonly timedOut: boolean;

  constructor(message: string, stdout: string, timedOut: boolean) {
    super(message);
    this.stdout = stdout;
    this.timedOut = timedOut;
  }
}

/** `nsenter` is used because `ip netns exec` also rebuilds the mount table, which costs more than most commands. */
export function commandLine(program: Program, args: readonly string[], namespace: Namespace): [string, string[]] {
  if (namespace === undefined) return [pathOf(program), [...args]];
  return [pathOf('nsenter'), [`--net=${namespacePath(namespace)}`, pathOf(program), ...args]];
}

/** Runs a program with exactly these arguments, and returns its output. */
export async function run(program: Program, args: readonly string[], options: RunOptions = {}): Promise<string> {
  const { namespace, input, env = {}, timeoutMs = 60_000 } = options;
  const words = commandLine(program, args, namespace).flat();
  const { status, stdout, stderr } = await runInShell({ words, input, env, timeoutMs });
  if (status === 0) return stdout;
  const ending = typeof status === 'number' ? `it ended with ${status}` : `it ${status}`;
  const why = stderr.trim().replaceAll('\n', ' ').slice(0, 500) || ending;
  const where = namespace ? ` in ${namespace}` : '';
  throw new CommandError(`${program} failed${where}: ${why}`, stdout, status === 'timed out');
}

/** Whether the program ran and exited with 0. */
export async function succeeds(program: Program, args: readonly string[], options?: RunOptions): Promise<boolean> {
  try {
    await run(program, args, options);
    return true;
  } catch (error) {
    if (error instanceof CommandError) return false;
    throw error;
  }
}
