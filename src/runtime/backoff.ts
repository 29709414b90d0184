const FIRST_MS = 200;
export const LONGEST_BACKOFF_MS = 10_000;

/** The pause after `failures` failures in a row. Jitter keeps two ends, or many routers, from retrying in step. */
export function backoffMs(failures: number): number {
  return Math.min(FIRST_MS * 2 ** (failures - 1), LONGEST_BACKOFF_MS) * (0.7 + 0.3 * Math.random());
}
