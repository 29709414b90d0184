/** Rows that stand for Neutron's resources, with only their ids filled in. `copies.ts` fills in the rest. */
import { NO_PROJECT, NO_VLAN } from '../../../model/network.js';
import { newSlots } from '../../queries/gateways.js';
import type { Db, Owned, Row } from '../../store/tables.js';
import { ensureSyncState } from './sync-state.js';

export function placeholder(id: string, project_id: string, now: number): Owned {
  return { id, project_id, name: '', description: '', revision: 0, created_at: now };
}

export function placeholderNetwork(id: string, now: number): Row<'networks'> {
  return {
    ...placeholder(id, NO_PROJECT, now),
    admin_state_up: 1,
    shared: 0,
    router_external: 0,
    mtu: 1500,
    provider_network_type: 'geneve',
    provider_physical_network: null,
    provider_segmentation_id: NO_VLAN,
    status: 'ACTIVE',
  };
}

export function placeholderSubnet(id: string, network_id: string, now: number): Row<'subnets'> {
  const unused = { allocation_pools: '[]', enable_dhcp: 0, dns_nameservers: '[]', host_routes: '[]' } as const;
  return { ...placeholder(id, NO_PROJECT, now), ...unused, network_id, cidr: '', ip_version: 4, gateway_ip: null };
}

/** Gives the router its rows, without a host, unless it has them. */
export async function ensureRouter(db: Db, id: string, projectId: string, now: number): Promise<void> {
  await ensureSyncState(db, id);
  if (await db.selectFrom('routers').select('id').where('id', '=', id).executeTakeFirst()) return;
  const plain = { admin_state_up: 1, enable_snat: 1, ha: 0, ha_index: null, distributed: 0, status: 'ACTIVE' } as const;
  const unrouted = { routes: '[]', vpn_routes: '[]', unrouted: '[]', transit_network_id: null };
  await db
    .insertInto('routers')
    .values({ ...placeholder(id, projectId, now), ...plain, ...unrouted })
    .execute();
  await db.insertInto('placements').values(newSlots(id, false)).execute();
}
