import { randomUUID } from 'node:crypto';
import { open, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { unlessMissing } from './failure.js';

/**
 * Gives a file new content, wholly or not at all, and so that it survives a power cut. It keeps its owner and mode,
 * for a service that does not run as the caller; a new file can be read only by its owner.
 */
export async function replaceFile(path: string, content: string | Uint8Array): Promise<void> {
  const target = (await unlessMissing(realpath(path))) ?? path;
  const before = await unlessMissing(stat(target));
  const draft = `${target}.${randomUUID()}`;
  const file = await open(draft, 'wx', 0o600);
  try {
    await file.writeFile(content);
    if (before) await file.chown(before.uid, before.gid).then(() => file.chmod(before.mode));
    await file.sync();
    await rename(draft, target);
  } finally {
    await file.close();
    await rm(draft, { force: true });
  }
  const folder = await open(dirname(target), 'r');
  await folder.sync().finally(() => folder.close());
}

/** The same without waiting for the disk, for a file that one process writes and that may be lost with the power. */
export async function swapFile(path: string, content: string): Promise<void> {
  await writeFile(`${path}.new`, content, { mode: 0o600 });
  await rename(`${path}.new`, path);
}
