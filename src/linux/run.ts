import { execFile } from 'node:child_process';
import { type Program, pathOf } from './programs.js';

/** A network namespace's name under `ip netns`; undefined stands for this process's own. */
export type Namespace = string | undefined;

export interface RunOptions {
  readonly namespace?: Namespace;
  readonly input?: string;
  readonly env?: NodeJS.ProcessEnv;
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

export function namespacePath(name: string): string {
  return `/run/netns/${name}`;
}

/** `nsenter` is used because `ip netns exec` also rebuilds the mount table, which costs more than most commands. */
export function commandLine(program: Program, args: readonly string[], namespace: Namespace): [string, string[]] {
  if (namespace === undefined) return [pathOf(program), [...args]];
  return [pathOf('nsenter'), [`--net=${namespacePath(namespace)}`, pathOf(program), ...args]];
}

/** Runs a program with exactly these arguments, and returns its output. */
export function run(program: Program, args: readonly string[], options: RunOptions = {}): Promise<string> {
  const { namespace, input, env, timeoutMs = 60_000 } = options;
  return new Promise((resolve, reject) => {
    const [file, argv] = commandLine(program, args, namespace);
    const limits = { timeout: timeoutMs, killSignal: 'SIGKILL', maxBuffer: 64 * 1024 * 1024 } as const;
    const child = execFile(
      file,
      argv,
      { ...limits, env: { ...process.env, LC_ALL: 'C', ...env } },
      (error, stdout, stderr) => {
        if (!error) return resolve(stdout);
        const why = stderr.trim().replaceAll('\n', ' ').slice(0, 500) || `it ended with ${error.signal ?? error.code}`;
        return reject(
          new CommandError(
            `${program} failed${namespace ? ` in ${namespace}` : ''}: ${why}`,
            stdout,
            error.killed === true,
          ),
        );
      },
    );
    // A program that fails early closes its input; its exit status reports the failure.
    child.stdin?.on('error', () => undefined).end(input);
  });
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
