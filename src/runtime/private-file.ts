import { randomUUID } from 'node:crypto';
import { link, open, readFile, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { codeOf, unlessMissing } from './failure.js';

/**
 * The text of a file that only its owner can read, made by `make` if it does not exist. The file appears
 * whole or not at all, survives a power cut, and is the same for processes that race to make it.
 */
export async function readOrCreatePrivateFile(path: string, make: () => Promise<string> | string): Promise<string> {
  const existing = await unlessMissing(readFile(path, 'utf8'));
  if (existing !== undefined) return existing;
  const draft = `${path}.${randomUUID()}`;
  try {
    await flush(draft, 'wx', await make());
    await link(draft, path);
    await flush(dirname(path), 'r');
  } catch (error) {
    if (codeOf(error) !== 'EEXIST') throw error;
  } finally {
    await rm(draft, { force: true });
  }
  return readFile(path, 'utf8');
}

async function flush(path: string, flags: string, text?: string): Promise<void> {
  const file = await open(path, flags, 0o600);
  try {
    if (text !== undefined) await file.writeFile(text);
    await file.sync();
  } finally {
    await file.close();
  }
}
