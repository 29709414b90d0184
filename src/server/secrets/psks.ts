/** Pre-shared keys, as requests read and write them. */
import { ApiError } from '../../model/errors.js';
import { MissingKey } from '../../runtime/sealer.js';
import type { Change, ServerContext } from '../core/context.js';
import { factOf } from '../store/facts.js';
import type { Row } from '../store/tables.js';

/** Gives what seals with the key that the database names. Claim the router first: a rotation relies on that. */
export async function pskSealer({ context, db }: Change): Promise<(connectionId: string, psk: string) => string> {
  const keyId = await factOf(db, 'psk_key_id');
  return (connectionId, psk) => unlessKeyIsMissing(context, () => context.sealer.seal(connectionId, psk, keyId));
}

export function pskOf(context: ServerContext, { id, sealed_psk }: Row<'ipsec_site_connections'>): string {
  return unlessKeyIsMissing(context, () => context.sealer.unseal(id, sealed_psk));
}

/** Another server may have the key, so the client is told to try again. */
function unlessKeyIsMissing(context: ServerContext, work: () => string): string {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof MissingKey)) throw error;
    context.log.error(error.message);
    throw new ApiError('ServiceUnavailable', 'This server lacks the key that encrypts PSKs; try again shortly.');
  }
}
