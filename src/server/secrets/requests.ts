/** Seals and unseals secrets for an API request. A key that this server lacks gives 503. */
import { ApiError } from '../../model/errors.js';
import { MissingKey } from '../../runtime/sealer.js';
import type { Change, ServerContext } from '../core/context.js';
import { factOf } from '../store/facts.js';
import { type SealedColumn, seal, unseal } from './columns.js';

export type Seal = (secret: SealedColumn, rowId: string, text: string) => string;

/**
 * Gives a function that seals with the key that the database names. Lock the row's router first, if it has one, so
 * that a key rotation waits for this transaction.
 */
export async function sealerFor({ context, db }: Change): Promise<Seal> {
  const keyId = await factOf(db, 'psk_key_id');
  return (secret, rowId, text) => unlessKeyIsMissing(context, () => seal(context.sealer, secret, rowId, text, keyId));
}

export function revealSecret(context: ServerContext, secret: SealedColumn, rowId: string, sealed: string): string {
  return unlessKeyIsMissing(context, () => unseal(context.sealer, secret, rowId, sealed));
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
