/** The child SAs that carry traffic, with what the routing into tunnels needs of each. Pure. */
import { rangeOf } from '../../../model/addresses.js';
import type { ActiveSa } from '../engine.js';
import type { Pair, Plan } from './plan.js';
import { addressesOf, type Sa } from './sas.js';

/** `outdated` gives a connection's pairs of earlier settings, whose SAs may not have been replaced yet. */
export function activeSasAmong(
  plan: Plan,
  sas: readonly Sa[],
  outdated: (connectionId: string) => readonly Pair[],
): ActiveSa[] {
  const carrying = new Map(sas.filter((sa) => sa.carrying).map((sa) => [sa.conn, sa]));
  return plan.tunnels.flatMap((tunnel) => {
    const connectionId = tunnel.connection.id;
    return [...tunnel.pairs, ...outdated(connectionId)].flatMap(({ conn, local, peer }): ActiveSa[] => {
      const sa = carrying.get(conn);
      if (!sa) return [];
      const addresses = addressesOf(tunnel, sa);
      return [
        {
          connectionId,
          local: [rangeOf(local)],
          peer: [rangeOf(peer)],
          spiIn: sa.spis.find(({ to }) => to === addresses.local)?.spi ?? '',
          peerAddress: addresses.peer,
          peerPort: sa.port,
          // The daemon says neither which end is behind a NAT, nor which one asked for the SA.
          peerBehindNat: sa.port !== 500,
          confirmed: false,
        },
      ];
    });
  });
}
