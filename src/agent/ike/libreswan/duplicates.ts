/**
 * Finds duplicate IKEv2 SAs. Pure.
 *
 * The daemon sends through the newest child of each conn and keeps the older SAs, which the peer would rekey for ever.
 * They remain when both ends initiate at once, and when a peer comes back without INITIAL_CONTACT.
 */
import { groupBy } from '../../../runtime/group-by.js';
import { peerOfConn } from '../sa-names.js';
import type { Sa } from './sas.js';

/** The idle SAs of each peer that also has an active one. A peer that is still negotiating is left alone. */
export function duplicatesAmong(sas: readonly Sa[]): Sa[] {
  return byPeer(sas).flatMap((group) => {
    const active = group.filter(({ carrying }) => carrying);
    if (active.length === 0 || group.some(({ phase }) => phase === 'connecting')) return [];
    const parents = new Set(active.map(({ parent }) => parent));
    const conns = new Set(active.map(({ conn }) => conn));
    return group.filter((sa) => {
      if (sa.phase !== 'established') return false;
      return sa.child ? !sa.carrying && conns.has(sa.conn) && parents.has(sa.parent) : !parents.has(sa.id);
    });
  });
}

/**
 * The `%any` peers that have SAs at two addresses, as the first part of their conns' names. The daemon replaces the old
 * SAs only if the new call reaches the same conn, which a call to the gateway's other address does not.
 */
export function atTwoAddresses(sas: readonly Sa[]): Set<string> {
  const established = sas.filter(({ phase, caller }) => phase === 'established' && caller);
  const moved = byPeer(established).filter((group) => new Set(group.map(({ caller }) => caller)).size > 1);
  return new Set(moved.flat().map(({ conn }) => peerOfConn(conn)));
}

function byPeer(sas: readonly Sa[]): Sa[][] {
  const inV2 = sas.filter(({ v1 }) => !v1);
  return [...groupBy(inV2, ({ conn }) => peerOfConn(conn)).values()];
}
