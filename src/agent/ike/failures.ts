/** What a tenant is told of the failures that every engine can have. */
import { type Down, down } from '../../model/status.js';

const MAX_REMEMBERED = 4096;

export const WRONG_KEY = down('authentication_failed', 'The peer uses another key; set the same psk at both ends.');

export const REJECTED = down(
  'authentication_failed',
  'The peer rejects us; check that it has the same key, and expects our local_id and its own peer_id.',
);

export const WRONG_IDENTITY = down(
  'identity_mismatch',
  'The peer presents or asks for another identity; check peer_id and local_id against it.',
);

export const SA_REFUSED = down(
  'unsupported_on_host',
  'The host of the router refused the negotiated SA; try other algorithms, or tell the operator.',
);

export function settingsRefused(daemonsWords: string): Down {
  return down('unsupported_on_host', `The IKE daemon refuses the settings (${daemonsWords.slice(0, 200)}).`);
}

/** Anyone can make a daemon log, so the entries that were touched longest ago are dropped. */
export function remember<T>(map: Map<string, T>, key: string, value: T): void {
  map.delete(key);
  map.set(key, value);
  const [oldest] = map.keys();
  if (map.size > MAX_REMEMBERED && oldest !== undefined) map.delete(oldest);
}
