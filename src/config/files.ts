import { closeSync, openSync, readdirSync, readSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf, SetupError } from '../runtime/failure.js';
import { type Entry, parseIni } from './ini.js';

/** Neutron's sample, with all its comments, is a tenth of this. */
const MAX_FILE_BYTES = 1024 * 1024;

/** A directory stands for its `*.conf` in the order of their names, as with oslo's `--config-dir`. */
export function readEntries(path: string): Entry[] {
  const files = attempt(path, () =>
    statSync(path).isDirectory()
      ? readdirSync(path)
          .filter((name) => name.endsWith('.conf') && !name.startsWith('.'))
          .sort()
          .map((name) => join(path, name))
      : [path],
  );
  return files.flatMap((file) => parseIni(file, attempt(file, readBounded)));
}

function attempt<T>(path: string, work: (path: string) => T): T {
  try {
    return work(path);
  } catch (error) {
    throw new SetupError(`Cannot read the configuration file ${path}: ${messageOf(error)}`);
  }
}

/** A pipe or a device has no size to ask for. */
function readBounded(file: string): Buffer {
  const bytes = Buffer.allocUnsafe(MAX_FILE_BYTES + 1);
  const descriptor = openSync(file, 'r');
  try {
    for (let length = 0; length < bytes.length; ) {
      const count = readSync(descriptor, bytes, length, bytes.length - length, null);
      if (count === 0) return bytes.subarray(0, length);
      length += count;
    }
    throw new Error('it is larger than 1 MiB.');
  } finally {
    closeSync(descriptor);
  }
}
