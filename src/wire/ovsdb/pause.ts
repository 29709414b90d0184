const FIRST_MS = 100;

/** The pause after `rounds` rounds of the remotes without a good connection. Jitter keeps clients out of step. */
export function pauseMs(rounds: number, longestMs: number): number {
  return Math.min(FIRST_MS * 2 ** rounds, longestMs) * (0.7 + 0.3 * Math.random());
}
