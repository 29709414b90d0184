/** The server's answers to Neutron's own OVN VPN agents, so that hosts can be swapped in any order. */
import { type Handler, handle } from '../../../bus/bus.js';
import { listRouters } from '../../../contract/methods.js';
import { connectionToV1 } from '../../../contract/spec-v1.js';
import { type StockPort, servicesOnHost, subnetInfo, transitDetails, updateStatus } from '../../../contract/stock.js';
import type { TunnelSpec } from '../../../contract/tunnel-spec.js';
import { isAddress, versionOf } from '../../../model/addresses.js';
import { identityOf } from '../../../model/identity.js';
import { isAttributes } from '../../../model/input.js';
import { groupBy } from '../../../runtime/group-by.js';
import { memoize } from '../../../runtime/memoize.js';
import type { ServerContext } from '../../core/context.js';
import { placeUnscheduled } from '../../gateways/scheduler.js';
import { loadTunnels } from '../../gateways/spec.js';
import { connectionsOfRouter } from '../../queries/connections.js';
import { FIRST_GATEWAY, gatewayOfSlot } from '../../queries/gateways.js';
import { slotsOn } from '../../queries/placements.js';
import { type AddressedPort, showAddresses } from '../../queries/router-ports.js';
import { findRow, getRow } from '../../resources/collection.js';
import { IKE_POLICIES, IPSEC_POLICIES, NETWORKS, SERVICES, SUBNETS } from '../../resources/sources.js';
import type { Db, Row } from '../../store/tables.js';
import { routerAddress } from '../topology.js';
import { recordAgentType, slotsUnsupportedByStock } from './agent-type.js';
import { loadPortsOfGateway } from './gateway-ports.js';
import { receiveStockReport } from './stock-reports.js';
import { lackedByStockAgent } from './stock-support.js';

/** The columns of a service, a connection or a policy that Neutron's VPNaaS has too. No other is sent. */
const STOCK_COLUMNS: ReadonlySet<string> = new Set([
  ...['id', 'project_id', 'name', 'description', 'status'],
  ...['subnet_id', 'flavor_id', 'external_v4_ip', 'external_v6_ip'],
  ...['vpnservice_id', 'ikepolicy_id', 'ipsecpolicy_id', 'local_ep_group_id', 'peer_ep_group_id'],
  ...['route_mode', 'auth_mode', 'auth_algorithm', 'encryption_algorithm', 'pfs', 'lifetime_value'],
  ...['ike_version', 'phase1_negotiation_mode', 'transform_protocol', 'encapsulation_mode'],
]);

export function withStockCalls(
  context: ServerContext,
  own: ReadonlyMap<string, Handler>,
): ReadonlyMap<string, Handler> {
  const { store } = context;
  const [, takeStock] = handle(updateStatus, async ({ status }) => {
    await receiveStockReport(context, status);
    return null;
  });
  return new Map([
    ...own,
    [
      updateStatus.name,
      async (args) => (isAttributes(args) && 'host' in args ? own.get(updateStatus.name) : takeStock)?.(args),
    ],
    [
      listRouters.name,
      async (args) => {
        const ids = await own.get(listRouters.name)?.(args);
        await recordAgentType(context, listRouters.args.parse(args).host, 'culvert');
        return ids;
      },
    ],
    handle(servicesOnHost, async ({ host }) => {
      await recordAgentType(context, host, 'stock');
      await placeUnscheduled(context, host, 'routine');
      // On this answer the agent forwards without the tunnels that it cannot run, so their routes are blocked first.
      const blocking = await store.read((db) => slotsUnsupportedByStock(db, host));
      await Promise.all(blocking.map(({ router_id }) => context.core.waitForRouter(router_id)));
      return store.read((db) => servicesOn(context, db, host));
    }),
    handle(transitDetails, ({ router_id }) =>
      store.read(async (db) => {
        const ports = await loadPortsOfGateway(db, { routerId: router_id, index: FIRST_GATEWAY });
        if (!ports) throw new Error(`Router ${router_id} has no VPN gateway.`);
        const { id, mtu } = await getRow(db, NETWORKS, ports.external.network_id);
        // A stock agent gives each address of this port the length of the IPv4 prefix.
        const addresses = ports.transit.addresses.filter(({ cidr }) => versionOf(cidr) === 4);
        return {
          gw_port: stockPort(ports.external),
          transit_port: stockPort({ ...ports.transit, addresses }),
          transit_gateway_ip: routerAddress(4),
          external_network: { id, mtu },
        };
      }),
    ),
    handle(subnetInfo, async ({ subnet_id }) => {
      const row = await store.read((db) => findRow(db, SUBNETS, subnet_id));
      if (!row?.cidr) return null;
      const { id, network_id, cidr, gateway_ip, ip_version } = row;
      return { id, network_id, cidr, gateway_ip, ip_version };
    }),
  ]);
}

function stockPort({ id, network_id, mac_address, addresses }: AddressedPort): StockPort {
  return { id, network_id, mac_address, fixed_ips: showAddresses(addresses) };
}

async function servicesOn(context: ServerContext, db: Db, host: string): Promise<{ router_id: string }[]> {
  const all = [];
  const ikePolicy = memoize((id) => getRow(db, IKE_POLICIES, id));
  const ipsecPolicy = memoize((id) => getRow(db, IPSEC_POLICIES, id));
  for (const gateway of (await slotsOn(db, host)).map(gatewayOfSlot)) {
    if (!(await loadPortsOfGateway(db, gateway))) continue;
    const { tunnels } = await loadTunnels(db, context.sealer, gateway);
    const connections = groupBy(await connectionsOfRouter(db, gateway.routerId), ({ id }) => id);
    for (const [serviceId, ofService] of groupBy(tunnels, ({ service_id }) => service_id)) {
      const row = await getRow(db, SERVICES, serviceId);
      const runnable = ofService.filter(
        ({ requires, traffic }) => lackedByStockAgent(requires, traffic.peer_cidrs).length === 0,
      );
      const cidr = runnable[0]?.traffic.local_cidrs[0];
      if (!cidr) continue;
      const ipsec_site_connections = [];
      for (const tunnel of runnable) {
        const [connection] = connections.get(tunnel.id) ?? [];
        if (!connection) continue;
        ipsec_site_connections.push({
          ...stockConnection(connection, tunnel),
          ikepolicy: { ...stockColumns(await ikePolicy(connection.ikepolicy_id)), lifetime_units: 'seconds' },
          ipsecpolicy: { ...stockColumns(await ipsecPolicy(connection.ipsecpolicy_id)), lifetime_units: 'seconds' },
        });
      }
      all.push({
        ...stockColumns(row),
        router_id: row.router_id,
        admin_state_up: row.admin_state_up === 1,
        tenant_id: row.project_id,
        external_ip: row.external_v4_ip ?? row.external_v6_ip,
        subnet: { cidr },
        ipsec_site_connections,
      });
    }
  }
  return all;
}

function stockColumns(row: object): object {
  return Object.fromEntries(Object.entries(row).filter(([column]) => STOCK_COLUMNS.has(column)));
}

/** A stock agent reads many columns that Culvert's has no use for. */
function stockConnection(connection: Row<'ipsec_site_connections'>, tunnel: TunnelSpec): object {
  const { peer_id, local_id, peer_address } = connection;
  const { external_v4_ip, external_v6_ip } = tunnel.local;
  // A stock agent's daemon would resolve a bare name and use the address as the identity.
  const marked = (id: string): string => (id && !id.startsWith('@') && identityOf(id).type === 'fqdn' ? `@${id}` : id);
  const overIpv6 = isAddress(peer_address) ? versionOf(peer_address) === 6 : !external_v4_ip;
  return {
    ...stockColumns(connection),
    ...connectionToV1(tunnel),
    peer_id: marked(peer_id),
    local_id: marked(local_id),
    local_ip_vers: 4,
    external_ip: overIpv6 ? external_v6_ip : external_v4_ip,
  };
}
