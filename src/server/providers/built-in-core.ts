/**
 * The network core that is part of this server. Its routers, networks, subnets and ports are rows of the same database,
 * and change in the same transaction as the VPN. So there is never anything to fetch, to wait for or to take back.
 */
import { ROUTER_GATEWAY } from '../../model/network.js';
import type { NetworkCore } from '../core/context.js';
import { routers } from '../network/routers.js';
import { ROUTER_OWNERS } from '../queries/router-ports.js';
import { findVisible } from '../resources/collection.js';
import { Operations } from '../resources/operations.js';
import { SUBNETS } from '../resources/sources.js';

const nothingToDo = async (): Promise<undefined> => undefined;

export const builtInCore: NetworkCore = {
  api: { type: 'local' },

  // The transaction itself checks what the caller may see.
  fetchRouterAs: nothingToDo,
  fetchUnknownRouterAs: nothingToDo,
  fetchSubnetsAs: async () => [],
  findSubnet: (db, caller, id) => findVisible({ db, caller }, SUBNETS, id),
  refreshRouter: nothingToDo,
  refreshUnreadRouter: nothingToDo,
  showRouters: (context, caller, idsOf) =>
    context.store.read(async (db) =>
      new Operations(context, routers).viewsByIds({ context, db, caller }, await idsOf(db)),
    ),

  async physicalNetworksOf({ context, db }, routerIds) {
    // Under `ovn` the host runs only the VPN gateway, which needs just the router's external network.
    const buildsRouters = context.provider.hosts === 'every router';
    const owners = buildsRouters ? ROUTER_OWNERS : [ROUTER_GATEWAY];
    const rows = await db
      .selectFrom('ports as p')
      .innerJoin('networks as n', 'n.id', 'p.network_id')
      .select(['p.device_id as routerId', 'n.provider_physical_network as name', 'n.provider_network_type as type'])
      .where('p.device_id', 'in', routerIds)
      .where('p.device_owner', 'in', owners)
      .execute();
    return rows.flatMap(({ routerId, name, type }) =>
      name === null ? [] : { routerId, name, tagged: buildsRouters && type === 'vlan' },
    );
  },

  waitForRouter: nothingToDo,
  confirmService: nothingToDo,
  // This server writes the routes to OVN itself, so a route is missing only until its next write.
  whyUnrouted: async () => () => undefined,

  hasStockAgent: async () => false,
  agentHandlers: (_context, own) => own,
};
