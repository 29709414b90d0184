import { readFileSync } from 'node:fs';
import { createSecureContext } from 'node:tls';
import { messageOf, SetupError } from '../../runtime/failure.js';

export type Pems = Partial<Record<'ca' | 'cert' | 'key', string>>;

/** Reads TLS files, and checks that they can be used. `owner` is the section or option that names them. */
export function readPems(paths: Pems, owner: string): Pems {
  try {
    const [ca, cert, key] = [paths.ca, paths.cert, paths.key].map((path) => path && readFileSync(path, 'utf8'));
    createSecureContext({ ca, cert, key });
    return { ca, cert, key };
  } catch (error) {
    throw new SetupError(`Cannot use the TLS files of ${owner}: ${messageOf(error)}.`);
  }
}
