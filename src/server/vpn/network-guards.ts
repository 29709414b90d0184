/** What the network core must ask before it changes something that a VPN may stand on. */
import type { Gateway } from '../../model/connection-rules.js';
import { ApiError } from '../../model/errors.js';
import { updateRow } from '../store/rows.js';
import type { Db, Row } from '../store/tables.js';

export async function checkRouterDeletable(db: Db, routerId: string): Promise<void> {
  const service = await anyService(db, routerId);
  if (service) throw new ApiError('RouterInUse', `Router ${routerId} is used by VPN service ${service.id}.`);
}

/** Peers are configured with the gateway's addresses, so under a service it may gain one but not lose one. */
export async function followGateway(db: Db, routerId: string, gateway: Gateway): Promise<void> {
  for (const service of await db.selectFrom('vpnservices').selectAll().where('router_id', '=', routerId).execute()) {
    const changed = (['external_v4_ip', 'external_v6_ip'] as const).filter(
      (field) => service[field] !== gateway[field],
    );
    const lost = changed.map((field) => service[field]).find(Boolean);
    if (lost) {
      throw new ApiError(
        'RouterInUse',
        `Router ${routerId} must keep its gateway address ${lost}, which VPN service ${service.id} uses.`,
      );
    }
    // A service is in ERROR only for want of a gateway.
    const status = service.status === 'ERROR' ? 'PENDING_CREATE' : undefined;
    if (changed.length > 0) await updateRow(db, 'vpnservices', service.id, { ...gateway, status });
  }
}

export function checkTransitKept(router: Row<'routers'>, networkId: string): void {
  if (networkId !== router.transit_network_id) return;
  throw new ApiError(
    'RouterInterfaceInUseByRoute',
    `This link of router ${router.id} leads to its tunnels, and goes with its last VPN service.`,
  );
}

export async function checkSubnetDetachable(db: Db, routerId: string, subnetId: string): Promise<void> {
  const services = db.selectFrom('vpnservices as s').where('s.router_id', '=', routerId);
  const service = await services.select('s.id').where('s.subnet_id', '=', subnetId).limit(1).executeTakeFirst();
  if (service)
    throw new ApiError('SubnetInUseByVPNService', `Subnet ${subnetId} is used by VPN service ${service.id}.`);
  const connection = await services
    .innerJoin('ipsec_site_connections as c', 'c.vpnservice_id', 's.id')
    .innerJoin('endpoints as e', 'e.endpoint_group_id', 'c.local_ep_group_id')
    .select('c.id')
    .where('e.endpoint', '=', subnetId)
    .limit(1)
    .executeTakeFirst();
  if (connection) {
    throw new ApiError(
      'SubnetInUseByIPsecSiteConnection',
      `Subnet ${subnetId} is used by connection ${connection.id}.`,
    );
  }
}

export function anyService(db: Db, routerId: string): Promise<{ id: string } | undefined> {
  return db.selectFrom('vpnservices').select('id').where('router_id', '=', routerId).limit(1).executeTakeFirst();
}
