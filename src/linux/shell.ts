/**
 * Starts programs from shells that stay for a while, each running one program at a time.
 *
 * Node starts a program by forking itself, and its event loop stands still until the child has loaded the program. On a
 * full host that would be a third of the time in which routers are built. A shell is small, so it forks cheaply.
 *
 * Every word and the input are quoted, so the shell interprets none of them. A command is one group, so the shell runs
 * no part of one that this process's death has cut off. The shell ends when its input does.
 */
import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { Socket } from 'node:net';
import { descendantsOf, signal } from './processes.js';
import { pathOf } from './programs.js';

const IDLE_MS = 5000;
const MAX_OUTPUT = 64 * 1024 * 1024;
/** A program's errors are followed by its exit status, in this many characters. */
const STATUS_WIDTH = 3;

export interface Command {
  /** The program's path, and its arguments. */
  readonly words: readonly string[];
  readonly input: string | undefined;
  readonly env: Readonly<Record<string, string>>;
  readonly timeoutMs: number;
}

export interface Outcome {
  /** The exit status, or why there is none. */
  readonly status: number | 'timed out' | 'wrote too much' | 'was killed';
  readonly stdout: string;
  readonly stderr: string;
}

/** The one that ran last is taken first, so that the others end. */
const idle: Shell[] = [];

/** It never waits for another program: if all shells are busy, it starts one more. */
export async function runInShell({ words, input, env, timeoutMs }: Command): Promise<Outcome> {
  const variables = Object.entries(env).map(([name, value]) => `${name}=${quoted(value)}`);
  const program = [...variables, ...words.map(quoted)].join(' ');
  const script = input === undefined ? `${program} </dev/null` : `printf %s ${quoted(input)} | ${program}`;
  return (idle.pop() ?? (await startShell())).run(script, timeoutMs);
}

function quoted(text: string): string {
  if (text.includes('\0')) throw new Error('A program cannot be given a NUL character.');
  return `'${text.replaceAll("'", "'\\''")}'`;
}

/**
 * The shell is not detached. Linux's scheduler can share the processors equally among sessions (autogroups), and each
 * running program would then get as much time as a whole server.
 */
async function startShell(): Promise<Shell> {
  const child = spawn(pathOf('sh'), { env: { ...process.env, LC_ALL: 'C' } });
  await once(child, 'spawn');
  return new Shell(child);
}

interface Running {
  readonly resolve: (outcome: Outcome) => void;
  readonly output: { stdout: string; stderr: string };
  /** The last characters of each. Searching the whole output would copy it again for every piece that arrives. */
  readonly tails: { stdout: string; stderr: string };
}

class Shell {
  readonly #child: ChildProcessWithoutNullStreams;
  /** The shell writes this to both streams after each program. No program is told it. */
  readonly #end = randomUUID();
  #running: Running | undefined;
  /** While a program runs, only this keeps Node from exiting. */
  #timer: NodeJS.Timeout | undefined;

  constructor(child: ChildProcessWithoutNullStreams) {
    this.#child = child;
    child.on('exit', () => this.#close('was killed'));
    child.stdin.on('error', () => undefined);
    for (const stream of ['stdout', 'stderr'] as const)
      child[stream].setEncoding('utf8').on('data', (text) => this.#receive(stream, text));
    for (const stream of child.stdio) if (stream instanceof Socket) stream.unref();
    child.unref();
  }

  run(script: string, timeoutMs: number): Promise<Outcome> {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#close('timed out'), timeoutMs);
    this.#child.stdin.write(`{ ${script}; printf %${STATUS_WIDTH}d${this.#end} $? >&2; printf %s ${this.#end}; }\n`);
    return new Promise((resolve) => {
      this.#running = { resolve, output: { stdout: '', stderr: '' }, tails: { stdout: '', stderr: '' } };
    });
  }

  #receive(stream: 'stdout' | 'stderr', text: string): void {
    if (!this.#running) return;
    const { resolve, output, tails } = this.#running;
    const end = this.#end;
    output[stream] += text;
    tails[stream] = (tails[stream] + text).slice(-end.length);
    if (output[stream].length > MAX_OUTPUT) this.#close('wrote too much');
    else if (tails.stdout === end && tails.stderr === end) {
      const [stdout, errors] = [output.stdout.slice(0, -end.length), output.stderr.slice(0, -end.length)];
      this.#becomeIdle();
      resolve({ status: Number(errors.slice(-STATUS_WIDTH)), stdout, stderr: errors.slice(0, -STATUS_WIDTH) });
    }
  }

  #becomeIdle(): void {
    this.#running = undefined;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#close('timed out'), IDLE_MS).unref();
    idle.push(this);
  }

  /** `status` is for the program that is running, if one is. */
  #close(status: Outcome['status']): void {
    const { pid, stdio } = this.#child;
    clearTimeout(this.#timer);
    if (idle.includes(this)) idle.splice(idle.indexOf(this), 1);
    if (this.#running && pid) for (const each of [pid, ...descendantsOf(pid)]) signal(each, 'SIGKILL');
    for (const stream of stdio) stream?.destroy();
    this.#running?.resolve({ status, ...this.#running.output });
    this.#running = undefined;
  }
}
