/** The child SAs that carry traffic, with what the routing into tunnels needs of each. Pure. */
import { isAddress } from '../../../model/addresses.js';
import { selectorRange } from '../../../model/narrowing.js';
import type { ActiveSa } from '../engine.js';
import { connectionIdOfChild } from '../sa-names.js';
import { activeChildren, type IkeSa } from './sas.js';

export function activeSasAmong(sas: readonly IkeSa[]): ActiveSa[] {
  return activeChildren(sas).flatMap(({ sa: { fields, v1, initiator }, child }) => {
    const [spiIn = '', peerAddress] = [child['spi-in'], String(fields['remote-host'])];
    if (!/^[\da-f]{8}$/.test(spiIn) || !isAddress(peerAddress)) return [];
    return {
      connectionId: connectionIdOfChild(child.name),
      local: child['local-ts'].flatMap(selectorRange),
      peer: child['remote-ts'].flatMap(selectorRange),
      spiIn,
      peerAddress,
      peerPort: Number(fields['remote-port']) || 0,
      peerBehindNat: fields['nat-remote'] === 'yes',
      confirmed: initiator && !v1,
    };
  });
}
