const FIRST_MS = 200;
export const LONGEST_BACKOFF_MS = 10_000;

/** The pause after `failures` failures in a row. Jitter keeps two ends, or many routers, from retrying in step. */
export function backoffMs(failures: number, longestMs: number = LONGEST_BACKOFF_MS): number {
  return Math.min(FIRST_MS * 2 ** (failures - 1), longestMs) * (0.7 + 0.3 * Math.random());
}
