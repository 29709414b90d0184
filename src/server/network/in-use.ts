/** The in-use checks that keep a router, subnet or route from being removed while a VPN needs it. */
import { ApiError } from '../../model/errors.js';
import { anyService } from '../queries/services.js';
import type { Db, Row } from '../store/tables.js';

export async function checkRouterDeletable(db: Db, routerId: string): Promise<void> {
  const service = await anyService(db, routerId);
  if (service) throw new ApiError('RouterInUse', `Router ${routerId} is used by VPN service ${service.id}.`);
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

/**
 * An endpoint group keeps a subnet from being deleted only while the group's project can see the subnet. Otherwise a
 * project that a network was once shared with could block its owner for good. Such a group keeps the subnet's id, and
 * no connection can use it. A subnet that a connection does use has a router's port on it, which also keeps it.
 */
export async function checkNotInEndpointGroup(db: Db, subnetId: string): Promise<void> {
  const group = await db
    .selectFrom('subnets as s')
    .innerJoin('networks as n', 'n.id', 's.network_id')
    .innerJoin('endpoints as e', 'e.endpoint', 's.id')
    .innerJoin('endpoint_groups as g', 'g.id', 'e.endpoint_group_id')
    .select('g.id')
    .where('s.id', '=', subnetId)
    .where(({ or, eb, ref }) =>
      or([eb('n.shared', '=', 1), eb('g.project_id', 'in', [ref('s.project_id'), ref('n.project_id')])]),
    )
    .limit(1)
    .executeTakeFirst();
  if (group) throw new ApiError('SubnetInUse', `Subnet ${subnetId} is in endpoint group ${group.id}.`);
}
