// How many test files run at once, and in which order.
import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { BaseSequencer } from 'vitest/node';

/** An end-to-end file waits for about half of its time. `--maxWorkers` overrides this. */
export const LANES = 2 * availableParallelism();

/** For an end-to-end file that does not say: it may be long, so it had better start early. */
const UNKNOWN_SECONDS = 200;

/** A file may say how long it is, in a line `// Takes about 40 s.` A wrong figure costs only time. */
function secondsOf({ project, moduleId }) {
  // The other projects' files are short, and fill the lanes that fall free at the end.
  if (project.name !== 'e2e') return 0;
  return Number(/^\/\/ Takes about (\d+) s\./m.exec(readFileSync(moduleId, 'utf8'))?.[1] ?? UNKNOWN_SECONDS);
}

/** Vitest's own order goes by the times of the last run, which a fresh clone lacks and a run with -t spoils. */
export class LongestFirst extends BaseSequencer {
  async sort(files) {
    return (await super.sort(files)).sort((a, b) => secondsOf(b) - secondsOf(a));
  }
}
