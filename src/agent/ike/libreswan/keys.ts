/** Gives `KeyChoice` its facts: what pluto has done with each of a connection's two keys. It does no I/O. */
import type { Tunnel } from '../engine.js';
import type { KeyFacts } from '../key-choice.js';
import { connPeerName, peerOfConn } from '../sa-names.js';
import type { Diagnosis } from './diagnosis.js';
import type { Sa } from './sas.js';

/**
 * The daemon has one key for a pair of identities, and its conns are named after it. So turning to the other key closes
 * their SAs. Anyone can call as a `%any` peer, so while that has an SA, only a failure from the SA's address counts.
 */
export function keyFacts(
  salt: string,
  loaded: ReadonlySet<string>,
  sas: readonly Sa[],
  diagnosis: Diagnosis,
): KeyFacts {
  const peers = new Set([...loaded].map(peerOfConn));
  return {
    isUp: (tunnel: Tunnel) => peers.has(connPeerName(salt, tunnel)),
    failedSince(tunnel: Tunnel, since: number) {
      const peer = connPeerName(salt, tunnel);
      const failure = diagnosis.latestFailure([peer], since);
      if (failure?.state.reason !== 'authentication_failed') return false;
      return !sas.some((sa) => sa.carrying && peerOfConn(sa.conn) === peer && sa.caller !== failure.caller);
    },
  };
}
