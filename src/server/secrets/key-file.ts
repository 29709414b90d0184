/** Opens the key file, and checks that it belongs to the database. */
import { readFile } from 'node:fs/promises';
import type { DatabaseUrl } from '../../model/database-url.js';
import { SetupError, unlessMissing } from '../../runtime/failure.js';
import { readOrCreatePrivateFile } from '../../runtime/private-file.js';
import { keyIdOf, newKey, Sealer } from '../../runtime/sealer.js';
import { agree, factOf } from '../store/facts.js';
import { peek, peekIdentity } from '../store/peek.js';
import type { Store } from '../store/store.js';
import { peekSealed, type SealedValue } from './columns.js';

/** Reads the key file, or makes it if the database has never had one. */
export async function openSealer(store: Store, path: string): Promise<Sealer> {
  const known = await store.read((db) => factOf(db, 'psk_key_id'));
  const sealer = known ? await readKeyFile(path) : new Sealer(await readOrCreatePrivateFile(path, newKey), path);
  if (sealer?.holds(await agree(store, 'psk_key_id', sealer.keyId))) return sealer;
  const advice = store.shared ? 'Copy it from the server that started first, or that last rotated it.' : 'Restore it.';
  throw new SetupError(`${path} is missing, or is not the key that encrypts this database's PSKs. ${advice}`);
}

/** Undefined if there is no such file. */
export async function readKeyFile(path: string): Promise<Sealer | undefined> {
  const text = await unlessMissing(readFile(path, 'utf8'));
  return text === undefined ? undefined : new Sealer(text, path);
}

/** The key that the database names for new secrets, and those of its sealed values. */
export function neededKeyIds(keyId: string | undefined, values: readonly SealedValue[]): Set<string> {
  return new Set([...(keyId ? [keyId] : []), ...values.map(({ sealed }) => keyIdOf(sealed))]);
}

/** The ids of the keys that the database needs and the file lacks. It changes nothing. */
export async function missingKeyIds(place: string | DatabaseUrl, path: string): Promise<string[]> {
  const needed = neededKeyIds((await peekIdentity(place)).keyId, await peek(place, peekSealed));
  // The file is read last, as a rotation adds a key there before the database needs it.
  const sealer = needed.size > 0 ? await readKeyFile(path) : undefined;
  return [...needed].filter((id) => !sealer?.holds(id));
}
