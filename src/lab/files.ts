/**
 * Files that running processes make and remove. Each is read without checking first, as it could vanish after the
 * check.
 */
import { readdirSync, readFileSync } from 'node:fs';
import { isMissing } from '../runtime/failure.js';

function orElse<T>(absent: T, read: () => T): T {
  try {
    return read();
  } catch (error) {
    if (isMissing(error)) return absent;
    throw error;
  }
}

/** Empty if there is no such file. */
export function textOf(path: string, encoding: BufferEncoding = 'utf8'): string {
  return orElse('', () => readFileSync(path, encoding));
}

/** Empty if there is no such folder. */
export function namesIn(folder: string): string[] {
  return orElse([], () => readdirSync(folder));
}

/** Undefined until the number is written, and once the file is removed. */
export function pidIn(path: string): number | undefined {
  return Number(textOf(path)) || undefined;
}
