import { spawnSync } from 'node:child_process';
import { closeSync, existsSync, openSync } from 'node:fs';
import { codeOf } from '../runtime/failure.js';
import { pathOf } from './programs.js';

const HELD_ELSEWHERE = 75;

/**
 * Takes a lock on a file, and returns the function that releases it, or undefined if another process holds it.
 * The lock belongs to the open file, which only this process has, so it is released however the process dies.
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

/**
 * A file that is only open for reading can be locked too, so an agent can start on a disk that has turned read-only.
 */
function openLockFile(path: string): number {
  try {
    return openSync(path, 'a', 0o600);
  } catch (error) {
    if (codeOf(error) === 'EROFS' && existsSync(path)) return openSync(path, 'r');
    throw error;
  }
}
