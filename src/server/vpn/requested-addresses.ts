/**
 * The external addresses that an admin asks for when a service is created under `ovn`.
 *
 * A router's services share one gateway port, which the first of them brings. So a request is stored with its service,
 * and the provider reads it when it makes that port. A later service can only ask for what the port has.
 */
import { type Caller, requireAdmin } from '../../model/caller.js';
import type { Gateway } from '../../model/connection-rules.js';
import { ApiError } from '../../model/errors.js';
import type { ServerContext } from '../core/context.js';
import { subnetsOf } from '../network/ipam.js';
import type { Db, Row } from '../store/tables.js';

const FIELDS = ['external_v4_ip', 'external_v6_ip'] as const;

const addressesOf = (gateway: Gateway): string[] => FIELDS.flatMap((field) => gateway[field] ?? []);

export function checkMayRequest({ provider }: ServerContext, caller: Caller, wanted: Gateway): void {
  const field = FIELDS.find((each) => wanted[each]);
  if (!field) return;
  requireAdmin(caller, `choose the ${field} of a VPN service`);
  if (provider.name === 'ovn') return;
  throw new ApiError(
    'BadRequest',
    `Invalid ${field}: under the provider l3 a service has the address of its router. Choose it with external_fixed_ips in the router's external_gateway_info.`,
  );
}

/** The network core itself refuses an address that is taken, or is in none of the network's subnets. */
export async function checkAddressRequest(db: Db, routerId: string, networkId: string, wanted: Gateway): Promise<void> {
  const requested = addressesOf(wanted);
  if (requested.length === 0) return;
  const others = await db.selectFrom('vpnservices').selectAll().where('router_id', '=', routerId).execute();
  for (const other of others) {
    // Beside Neutron, an earlier request may still be on its way there.
    const awaited = { external_v4_ip: other.requested_v4_ip, external_v6_ip: other.requested_v6_ip };
    const present = [other, awaited].find((each) => addressesOf(each).length > 0);
    const refusal = present && addressMismatch(routerId, present, requested);
    if (refusal) throw refusal;
  }
  const subnet = (await subnetsOf(db, networkId)).find(
    ({ gateway_ip }) => gateway_ip && requested.includes(gateway_ip),
  );
  if (!subnet) return;
  throw new ApiError(
    'IpAddressAlreadyAllocated',
    `The address ${subnet.gateway_ip} is the gateway_ip of subnet ${subnet.id}.`,
  );
}

/** The refusal for a request that the router's gateway port does not meet, if it does not. */
export function addressMismatch(
  routerId: string,
  present: Gateway,
  requested: readonly string[],
): ApiError | undefined {
  const held = addressesOf(present);
  const missing = requested.find((address) => !held.includes(address));
  if (!missing) return undefined;
  return new ApiError(
    'RouterInUse',
    `The VPN gateway of router ${routerId} has ${held.join(' and ')}, not ${missing}. All its services share that; delete them to change it.`,
  );
}

type Requests = readonly Pick<Row<'vpnservices'>, 'requested_v4_ip' | 'requested_v6_ip'>[];

export function requestedAddressesOf(services: Requests): string[] {
  return [...new Set(services.flatMap((each) => [each.requested_v4_ip ?? [], each.requested_v6_ip ?? []].flat()))];
}

export async function loadRequestedAddresses(db: Db, routerId: string): Promise<string[]> {
  const services = db.selectFrom('vpnservices').select(['requested_v4_ip', 'requested_v6_ip']);
  return requestedAddressesOf(await services.where('router_id', '=', routerId).execute());
}
