import { ApiError } from '../../model/errors.js';
import { MAX_HA_ROUTERS } from '../../model/ha-link.js';
import type { Change } from '../core/context.js';

/** The lowest link number that is free. The column is unique, so of two servers that pick the same, one starts over. */
export async function allocateHaIndex({ context, db }: Change): Promise<number> {
  if (context.provider.name !== 'l3') {
    throw new ApiError('BadRequest', 'Invalid ha: OVN routers have no hosts of their own, and need no standby.');
  }
  if (!context.settings.haPhysicalNetwork) {
    throw new ApiError('BadRequest', 'Invalid ha: the operator has not set l3_ha_network_physical_name.');
  }
  const rows = await db.selectFrom('routers').select('ha_index').where('ha_index', 'is not', null).execute();
  const taken = new Set(rows.map((row) => row.ha_index));
  for (let index = 0; index < MAX_HA_ROUTERS; index++) if (!taken.has(index)) return index;
  throw new ApiError('IpAddressGenerationFailure', `A cloud has at most ${MAX_HA_ROUTERS} HA routers.`);
}
