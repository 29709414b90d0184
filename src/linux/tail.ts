import { watch } from 'node:fs';
import { open, stat } from 'node:fs/promises';
import pLimit from 'p-limit';

const CHUNK_BYTES = 256 * 1024;

export interface Tail {
  /** Resolves once every line that has been written so far has been passed on. */
  catchUp(): Promise<void>;
  close(): void;
}

/** Passes on the lines that are added to a file from now on. The file may be truncated meanwhile. */
export async function tail(path: string, onLine: (line: string) => void): Promise<Tail> {
  let position = (await stat(path)).size;
  let partial = '';
  let waiting = false;
  const reads = pLimit(1);
  const read = async (): Promise<void> => {
    waiting = false;
    const file = await open(path);
    try {
      const { size } = await file.stat();
      if (size < position) [position, partial] = [0, ''];
      while (position < size) {
        const buffer = Buffer.allocUnsafe(Math.min(size - position, CHUNK_BYTES));
        const { bytesRead } = await file.read({ buffer, position });
        if (bytesRead === 0) return;
        position += bytesRead;
        const lines = (partial + buffer.toString('latin1', 0, bytesRead)).split('\n');
        partial = lines.pop() ?? '';
        for (const line of lines) onLine(line);
      }
    } finally {
      await file.close();
    }
  };
  // A read that fails here fails again for whoever catches up next.
  const watcher = watch(path, () => {
    if (!waiting) reads(read).catch(() => undefined);
    waiting = true;
  }).on('error', () => undefined);
  return { catchUp: () => reads(read), close: () => watcher.close() };
}
