import { spawnSync } from 'node:child_process';
import { closeSync, existsSync, openSync } from 'node:fs';
import { codeOf } from '../runtime/failure.js';
import { pathOf } from './programs.js';

const HELD_ELSEWHERE = 75;

/**
 * Takes a lock on a file, and gives the function that frees it; undefined if another process's lock is in the way.
 * The lock belongs to the open file, which only this process keeps, so it ends with it however it dies.
 */
export function tryLock(path: string, kind: 'exclusive' | 'shared' = 'exclusive'): (() => void) | undefined {
  const file = openLockFile(path);
  const { status, stderr } = spawnSync(
    pathOf('flock'),
    [`--${kind}`, '--nonblock', `--conflict-exit-code=${HELD_ELSEWHERE}`, '3'],
    {
      stdio: ['ignore', 'ignore', 'pipe', file],
    },
  );
  if (status === 0) return () => closeSync(file);
  closeSync(file);
  if (status === HELD_ELSEWHERE) return undefined;
  throw new Error(`Could not lock ${path}: ${stderr}`);
}

/** A file that is only open for reading can be locked too, so a disk that has turned read-only keeps no agent from starting. */
function openLockFile(path: string): number {
  try {
    return openSync(path, 'a', 0o600);
  } catch (error) {
    if (codeOf(error) === 'EROFS' && existsSync(path)) return openSync(path, 'r');
    throw error;
  }
}
