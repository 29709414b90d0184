/**
 * Copies a gateway's external addresses to the services of its router. A tunnel starts from its service's address, so
 * a change of address raises the generation of the service's connections.
 */
import type { Gateway } from '../../model/connection-rules.js';
import { ApiError } from '../../model/errors.js';
import { anyConnection } from '../queries/connections.js';
import { FIRST_GATEWAY, type GatewayId } from '../queries/gateways.js';
import { addressColumnsOf, servicesOfRouter } from '../queries/services.js';
import { updateRow } from '../store/rows.js';
import type { Db } from '../store/tables.js';
import { raiseGenerations } from './generation.js';

/**
 * Peers are configured with the addresses. So where this server decides them, a service may gain an address, but
 * `onLoss` is 'refuse'. Where Neutron has changed them already, it is 'accept'.
 *
 * Returns true if a generation was raised. The caller must then touch the router, unless it has already.
 */
export async function setServiceAddresses(
  db: Db,
  { routerId, index }: GatewayId,
  { external_v4_ip, external_v6_ip }: Gateway,
  onLoss: 'refuse' | 'accept',
): Promise<boolean> {
  const columns = addressColumnsOf(index);
  const addresses = { [columns[0]]: external_v4_ip, [columns[1]]: external_v6_ip };
  const services = (await servicesOfRouter(db, routerId)).filter(({ gateway_count }) => gateway_count > index);
  let raised = false;
  for (const service of services) {
    const changed = columns.filter((field) => service[field] !== addresses[field]);
    const lost = changed.map((field) => service[field]).find(Boolean);
    if (lost && onLoss === 'refuse') {
      throw new ApiError(
        'RouterInUse',
        `Router ${routerId} must keep its gateway address ${lost}, which VPN service ${service.id} uses.`,
      );
    }
    // A service is in ERROR only because it has no gateway.
    const recovered =
      service.status === 'ERROR' && index === FIRST_GATEWAY && columns.some((field) => addresses[field]);
    if (changed.length === 0 && !recovered) continue;
    await updateRow(db, 'vpnservices', service.id, { ...addresses, status: recovered ? 'PENDING_CREATE' : undefined });
    if (changed.length === 0 || !(await anyConnection(db, 'vpnservice_id', service.id))) continue;
    await raiseGenerations(db, 'vpnservice_id', service.id, index);
    raised = true;
  }
  return raised;
}
