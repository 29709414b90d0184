/**
 * Finds the tunnels of one gateway that cannot run together, because they need different keys or certificates where the
 * daemon can hold only one. Pure.
 */
import { pskOf } from '../../contract/tunnel-spec.js';
import { down } from '../../model/status.js';
import { groupBy } from '../../runtime/group-by.js';
import type { Tunnel } from './engine.js';
import { hasPsk } from './planning.js';

export const KEY_CONFLICT = down(
  'unsupported_on_host',
  'Another connection of this router has the same local_id and peer_id but another psk; use one key, or other identities.',
);

/**
 * A daemon can hold only one value for some subjects, such as one key for a pair of identities. The value that it is
 * already using wins, or else that of the oldest tunnel. Returns the tunnels that want another value.
 */
export function conflictingTunnels<T extends Tunnel>(
  tunnels: readonly T[],
  subjectOf: (tunnel: T) => string,
  wantedBy: (tunnel: T) => string,
  isInUse: (tunnel: T) => boolean,
): T[] {
  return [...groupBy(tunnels, subjectOf).values()].flatMap((group) => {
    const winner = group.find(isInUse) ?? group[0];
    return group.filter((tunnel) => winner && wantedBy(tunnel) !== wantedBy(winner));
  });
}

export const PPK_CONFLICT = down(
  'unsupported_on_host',
  'Another connection of this router has the same ppk_id but another ppk; use another ppk_id.',
);

/** A daemon finds a PPK by its id alone. */
export function conflictingPpks<T extends Tunnel>(tunnels: readonly T[], isInUse: (tunnel: T) => boolean): T[] {
  return conflictingTunnels(
    tunnels.filter(({ connection }) => connection.ppk),
    ({ connection }) => `${connection.ppk?.id.toLowerCase()}`,
    ({ connection }) => `${connection.ppk?.key}`,
    isInUse,
  );
}

/** Main mode must choose a key before it knows the peer's identity, so by the address alone. */
export function conflictInMainMode(a: Tunnel, b: Tunnel): boolean {
  return (
    a.peerAddress === b.peerAddress &&
    [a, b].every(({ connection: { ike } }) => ike.version === 'v1' && ike.mode === 'main') &&
    [a, b].every(hasPsk) &&
    pskOf(a.connection) !== pskOf(b.connection)
  );
}
