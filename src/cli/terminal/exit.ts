import { codeOf, messageOf, SetupError } from '../../runtime/failure.js';

/** Runs a command, and ends the process with the status that it gives, or with 1 and the cause. */
export async function exitWith(command: () => Promise<number>): Promise<never> {
  try {
    const status = await command();
    // What a pipe has not taken yet would be lost.
    if (process.stdout.writableLength > 0) await new Promise((written) => process.stdout.write('', written));
    if (status === 0 && process.stdout.errored) exitForStdout(process.stdout.errored);
    process.exit(status);
  } catch (error) {
    fail(error);
  }
}

/** For a command with long output. */
export function exitWhenStdoutCloses(): void {
  process.stdout.on('error', exitForStdout);
}

/** A reader such as `head` closes the pipe once it has enough, which is no failure. A full disk is one. */
function exitForStdout(error: Error): never {
  if (codeOf(error) === 'EPIPE') process.exit(0);
  fail(error);
}

function fail(error: unknown): never {
  process.stderr.write(`culvert: ${explain(error)}\n`);
  process.exit(1);
}

function explain(error: unknown): string {
  if (error instanceof SetupError) return error.message;
  if (codeOf(error) === 'EACCES') return `${messageOf(error)}. Run this with sudo, or give a --state-dir that you own.`;
  // A failed system call names its path; only a bug needs a stack.
  return error instanceof Error && !codeOf(error) ? (error.stack ?? error.message) : messageOf(error);
}
