/** What signals do to a command that has begun to change something. */

/**
 * From here on, a first signal only aborts the result, so that the command can finish or undo its requests. The same
 * signal again ends the process, after `beforeEnd`.
 */
export function catchInterruption(beforeEnd?: () => void): AbortSignal {
  const interruption = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
    process.once(signal, () => {
      interruption.abort();
      process.once(signal, () => {
        beforeEnd?.();
        // No listener is left, so the caller sees a death by that signal.
        process.kill(process.pid, signal);
      });
    });
  }
  return interruption.signal;
}
