import { type AddressedPort, withAddresses } from '../../queries/router-ports.js';
import { oneOf, selectRows } from '../../store/rows.js';
import type { Db } from '../../store/tables.js';
import { trackingOf } from './sync-state.js';

export interface Plugs {
  readonly gateway: AddressedPort;
  readonly tunnelEnd: AddressedPort;
}

/** The two ports of a router's namespace. Throws while that is not known, as an agent takes "none" for evidence. */
export async function loadPlugs(db: Db, routerId: string): Promise<Plugs | undefined> {
  const row = await trackingOf(db, routerId);
  const ids = [row?.gateway_port_id ?? '', row?.transit_port_id ?? ''];
  const ports = await withAddresses(db, await selectRows(db, 'ports', { where: [oneOf('id', ids)] }));
  const [gateway, tunnelEnd] = ids.map((id) => ports.find((port) => port.id === id));
  if (gateway && tunnelEnd) return { gateway, tunnelEnd };
  if (row?.seen_revision === null) throw new Error(`Router ${routerId} has not been read from Neutron yet.`);
  return undefined;
}
