import { isDeepStrictEqual } from 'node:util';
import { isAddress } from '../../model/addresses.js';
import { identityOf } from '../../model/identity.js';
import { parseInput } from '../../model/input.js';
import type { NoteConversion } from './items.js';
import { SCHEMAS } from './schemas.js';

type Identities = Readonly<Record<'peer_id' | 'local_id', string>>;

const storable = SCHEMAS.ipsec_site_connections.pick({ peer_id: true, local_id: true });

/**
 * Unless both identities are addresses, the stock server puts `@` before each, so that IKE sends it as an FQDN. Peers
 * expect that type. Culvert derives the type from the text, so the `@` is stored wherever it changes the type.
 */
export function identitiesAsSent({ peer_id, local_id }: Identities, noteConversion: NoteConversion): Identities {
  if (isAddress(peer_id) && (!local_id || isAddress(local_id))) return { peer_id, local_id };
  const asSent = (id: string): string =>
    !id || isDeepStrictEqual(identityOf(id), identityOf(`@${id}`)) ? id : `@${id}`;
  const sent = parseInput(storable, { peer_id: asSent(peer_id), local_id: asSent(local_id) });
  if (sent.peer_id !== peer_id || sent.local_id !== local_id) {
    noteConversion(
      'An identity gains the @ that the stock server put before it unseen, so that the peer sees the same type.',
    );
  }
  return sent;
}
