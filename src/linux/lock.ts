import { spawnSync } from 'node:child_process';
import { closeSync, openSync } from 'node:fs';
import { pathOf } from './programs.js';

const HELD_ELSEWHERE = 75;

/**
 * Takes an exclusive lock on a file, and gives the function that frees it; undefined if another process has it.
 * The lock belongs to the open file, which only this process keeps, so it ends with it however it dies.
 */
export function tryLock(path: string): (() => void) | undefined {
  const file = openSync(path, 'a', 0o600);
  const { status, stderr } = spawnSync(pathOf('flock'), ['--nonblock', `--conflict-exit-code=${HELD_ELSEWHERE}`, '3'], {
    stdio: ['ignore', 'ignore', 'pipe', file],
  });
  if (status === 0) return () => closeSync(file);
  closeSync(file);
  if (status === HELD_ELSEWHERE) return undefined;
  throw new Error(`Could not lock ${path}: ${stderr}`);
}
