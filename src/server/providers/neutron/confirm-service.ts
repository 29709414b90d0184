/**
 * The last step of creating a VPN service beside Neutron.
 *
 * The service is committed before Neutron is asked for its ports, as no transaction waits on the network. If Neutron
 * then refuses or does not answer, the service is deleted again, and the client gets an error that says why.
 */
import { ApiError } from '../../../model/errors.js';
import { applyChange } from '../../core/change.js';
import type { Change, ServerContext } from '../../core/context.js';
import { getRow } from '../../resources/collection.js';
import { SERVICES } from '../../resources/sources.js';
import { raiseRevision } from '../../store/rows.js';
import type { Row } from '../../store/tables.js';
import { addressMismatch, requestedAddressesOf } from '../../vpn/requested-addresses.js';
import { loadSyncState } from './sync-state.js';

/** Returns the service if it has its gateway address. Otherwise it calls `remove`, and rejects with the cause. */
export async function confirmService(
  context: ServerContext,
  id: string,
  routerId: string,
  remove: (change: Change) => Promise<void>,
): Promise<Row<'vpnservices'>> {
  const outcome = await applyChange(context, async (change) => {
    const { db } = change;
    await raiseRevision(db, 'routers', routerId);
    const service = await getRow(db, SERVICES, id);
    const { external_v4_ip, external_v6_ip } = service;
    const requested = requestedAddressesOf([service]);
    // The port of a service that was just deleted may still have been there, with its address.
    const refusal =
      external_v4_ip || external_v6_ip
        ? addressMismatch(routerId, service, requested)
        : errorFor((await loadSyncState(db, routerId))?.failure, requested);
    if (!refusal) return service;
    await change.touchRouter(routerId);
    await remove(change);
    return refusal;
  });
  // It is thrown only now, so that the deletion is committed.
  if (outcome instanceof ApiError) throw outcome;
  return outcome;
}

/** Neutron's own message would tell a tenant of the service project, so only its type is passed on. */
function errorFor(type: string | null | undefined, requested: readonly string[]): ApiError {
  const refusal = requested.length > 0 ? addressErrorFor(type, requested.join(' or ')) : undefined;
  if (refusal) return refusal;
  switch (type) {
    case 'OverQuota':
      return new ApiError(
        type,
        "A VPN needs a subnet of the project's quota, and two ports and a network of the operator's; one of them is used up.",
      );
    case 'IpAddressGenerationFailure':
      return new ApiError(type, 'The external network has no address left for the gateway of the VPN.');
    case 'BadRequest':
      return new ApiError(
        type,
        'Neutron refuses the link to the VPN; the router must have no subnet in 169.254.0.0/28.',
      );
    default:
      return neutronUnavailable();
  }
}

function addressErrorFor(type: string | null | undefined, address: string): ApiError | undefined {
  switch (type) {
    case 'IpAddressAlreadyAllocated':
    case 'IpAddressInUse':
      return new ApiError('IpAddressAlreadyAllocated', `The address ${address} is already in use.`);
    case 'InvalidIpForNetwork':
    case 'InvalidIpForSubnet':
      return new ApiError('InvalidIpForNetwork', `The address ${address} is in no subnet of the external network.`);
    case 'AllocationOnAutoAddressSubnet':
      return new ApiError('InvalidInput', `The address ${address} is in a subnet whose addresses follow from MACs.`);
    default:
      return undefined;
  }
}

export function neutronUnavailable(): ApiError {
  return new ApiError('ServiceUnavailable', 'Neutron is not available; try again shortly.');
}
