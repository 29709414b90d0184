/** The parts of planning that are the same for both engines. Pure. */
import type { TunnelSpec } from '../../contract/tunnel-spec.js';
import { identityKey } from '../../model/identity.js';
import { type Down, down } from '../../model/status.js';
import type { SubnetPair, Tunnel } from './engine.js';

export function pairKey({ local, peer }: SubnetPair): string {
  return `${local} ${peer}`;
}

export function hasPsk({ connection }: Tunnel): boolean {
  return connection.authentication.type === 'psk';
}

export function identitiesOf({ localId, peerId }: Tunnel): string {
  return JSON.stringify([localId, peerId].map(identityKey));
}

/**
 * How many seconds a DPD probe may go unanswered. It is sent after `interval` seconds of silence, so that is the rest
 * of `timeout`, but always enough for one retransmission.
 */
export function dpdResponseTimeout({ dpd }: TunnelSpec): number {
  return Math.max(dpd.timeout - dpd.interval, 1.5);
}

/** The state of a tunnel whose `missing` subnet pairs have no SA, given its latest failure. */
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
