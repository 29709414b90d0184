import { ApiError } from '../../model/errors.js';
import type { Db } from '../store/tables.js';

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
