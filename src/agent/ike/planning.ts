/** What every engine works out in the same way. Pure. */
import { createHmac } from 'node:crypto';
import type { TunnelSpec } from '../../contract/tunnel-spec.js';
import type { PairView } from '../../model/diagnostics.js';
import { identityKey } from '../../model/identity.js';
import { type Down, down } from '../../model/status.js';
import { groupBy } from '../../runtime/group-by.js';
import type { SubnetPair, Tunnel } from './engine.js';

export type Digest = (...parts: unknown[]) => string;

/** Names are logged, so they are keyed: else they would be a way to guess keys. */
export function digester(salt: string): Digest {
  return (...parts) => createHmac('sha256', salt).update(JSON.stringify(parts)).digest('hex').slice(0, 12);
}

export function pairKey({ local, peer }: SubnetPair): string {
  return `${local} ${peer}`;
}

export function pairViews(
  { traffic: { local_cidrs, peer_cidrs } }: TunnelSpec,
  pairsUp: readonly SubnetPair[],
): PairView[] {
  const up = new Set(pairsUp.map(pairKey));
  return local_cidrs.flatMap((local) =>
    peer_cidrs.map((peer): PairView => ({ local, peer, state: up.has(pairKey({ local, peer })) ? 'up' : 'down' })),
  );
}

export function identitiesOf({ localId, peerId }: Tunnel): string {
  return JSON.stringify([localId, peerId].map(identityKey));
}

/** The seconds that a probe may go unanswered. It went out after `interval` of silence, and always gets one retransmission. */
export function dpdPatience({ dpd }: TunnelSpec): number {
  return Math.max(dpd.timeout - dpd.interval, 1.5);
}

export const KEY_CONFLICT = down(
  'unsupported_on_host',
  'Another connection of this router has the same local_id and peer_id but another psk; use one key, or other identities.',
);

/**
 * Where a daemon can hold only one value for a subject, gives the tunnels that want another than the winner.
 * The value that it is using wins, then that of the oldest tunnel.
 */
export function outvoted(
  tunnels: readonly Tunnel[],
  subjectOf: (tunnel: Tunnel) => string,
  wishOf: (tunnel: Tunnel) => string,
  isInUse: (tunnel: Tunnel) => boolean,
): Tunnel[] {
  return [...groupBy(tunnels, subjectOf).values()].flatMap((rivals) => {
    const winner = rivals.find(isInUse) ?? rivals[0];
    return rivals.filter((tunnel) => winner && wishOf(tunnel) !== wishOf(winner));
  });
}

/** The state of a tunnel that lacks some of its pairs, given its latest failure. */
export function whyDown(
  tunnel: Tunnel & { readonly pairs: readonly SubnetPair[] },
  missing: readonly SubnetPair[],
  failure: Down | undefined,
): Down {
  const [pair] = missing;
  if (pair && missing.length < tunnel.pairs.length && failure?.reason === 'selector_mismatch') {
    const others = missing.length > 1 ? ` and ${missing.length - 1} more pairs` : '';
    return down(
      'selector_mismatch',
      `The peer refuses ${pair.local} to ${pair.peer}${others}; add that to the peer, or remove it here.`,
    );
  }
  return failure ?? down(tunnel.connection.initiator === 'response-only' ? 'waiting_for_peer' : 'negotiating');
}
