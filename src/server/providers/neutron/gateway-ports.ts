/** Reads the ports of a router's gateways from the copies of Neutron's rows. */

import type { GatewayId } from '../../queries/gateways.js';
import { withAddresses } from '../../queries/router-ports.js';
import { oneOf, selectRows } from '../../store/rows.js';
import type { Db } from '../../store/tables.js';
import type { GatewayPorts } from '../ovn/namespace.js';
import { allPortIds, loadSyncState, portIdsOf } from './sync-state.js';

/**
 * Lists the gateways that have both their ports. Throws if the router has not been read from Neutron yet, because an
 * agent that is told of no ports removes the gateway.
 */
export async function loadGatewayPorts(db: Db, routerId: string): Promise<GatewayPorts[]> {
  const syncState = await loadSyncState(db, routerId);
  const ids = portIdsOf(syncState);
  const ports = await withAddresses(db, await selectRows(db, 'ports', { where: [oneOf('id', allPortIds(ids))] }));
  const gateways = ids.flatMap((each) => {
    const [external, transit] = [each.external, each.transit].map((id) => ports.find((port) => port.id === id));
    return external && transit ? { index: each.index, external, transit } : [];
  });
  if (gateways.length === 0 && syncState?.seen_revision === null) {
    throw new Error(`Router ${routerId} has not been read from Neutron yet.`);
  }
  return gateways;
}

export async function loadPortsOfGateway(db: Db, { routerId, index }: GatewayId): Promise<GatewayPorts | undefined> {
  return (await loadGatewayPorts(db, routerId)).find((gateway) => gateway.index === index);
}
