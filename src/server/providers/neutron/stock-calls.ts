/** The server's answers to Neutron's own OVN VPN agents, so that hosts can be swapped in any order. */
import { type Handler, handle } from '../../../bus/bus.js';
import { listRouters } from '../../../contract/methods.js';
import { connectionToV1, runsOnV1 } from '../../../contract/spec-v1.js';
import { type StockPort, servicesOnHost, subnetInfo, transitDetails, updateStatus } from '../../../contract/stock.js';
import type { TunnelSpec } from '../../../contract/tunnel-spec.js';
import { isAddress, versionOf } from '../../../model/addresses.js';
import { identityOf } from '../../../model/identity.js';
import { isAttributes } from '../../../model/input.js';
import { groupBy } from '../../../runtime/group-by.js';
import type { ServerContext } from '../../core/context.js';
import { isNative } from '../../gateways/agents.js';
import { placeUnhosted } from '../../gateways/scheduler.js';
import { loadTunnels } from '../../gateways/spec.js';
import { slotsOn } from '../../queries/placements.js';
import { type AddressedPort, showAddresses } from '../../queries/router-ports.js';
import { findRow, getRow } from '../../resources/collection.js';
import { CONNECTIONS, IKE_POLICIES, IPSEC_POLICIES, NETWORKS, SERVICES, SUBNETS } from '../../resources/sources.js';
import type { Db } from '../../store/tables.js';
import { TRANSIT } from '../ovn/gateway-ports.js';
import { loadPlugs } from './gateway-ports.js';
import { takeStockReport } from './stock-reports.js';

export function withStockCalls(
  context: ServerContext,
  own: ReadonlyMap<string, Handler>,
): ReadonlyMap<string, Handler> {
  const { store } = context;
  const [, takeStock] = handle(updateStatus, async ({ status }) => {
    await takeStockReport(context, status);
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
        await noteCalls(context, listRouters.args.parse(args).host, true);
        return ids;
      },
    ],
    handle(servicesOnHost, async ({ host }) => {
      await noteCalls(context, host, false);
      await placeUnhosted(context, host, 'routine');
      return store.read((db) => servicesOn(context, db, host));
    }),
    handle(transitDetails, ({ router_id }) =>
      store.read(async (db) => {
        const plugs = await loadPlugs(db, router_id);
        if (!plugs) throw new Error(`Router ${router_id} has no VPN gateway.`);
        const { id, mtu } = await getRow(db, NETWORKS, plugs.gateway.network_id);
        // A stock agent gives each address of this port the length of the IPv4 prefix.
        const addresses = plugs.tunnelEnd.addresses.filter(({ cidr }) => versionOf(cidr) === 4);
        return {
          gw_port: stockPort(plugs.gateway),
          transit_port: stockPort({ ...plugs.tunnelEnd, addresses }),
          transit_gateway_ip: TRANSIT[4].router,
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

/** The keys that an agent leaves in the southbound database outlast it, so it is known by what it asks. */
async function noteCalls(context: ServerContext, host: string, native: boolean): Promise<void> {
  if ((await context.store.read((db) => isNative(context, db, host))) === native) return;
  await context.store.write(async (db) => {
    await db.deleteFrom('native_hosts').where('host', '=', host).execute();
    if (native) await db.insertInto('native_hosts').values({ host }).execute();
  });
}

function stockPort({ id, network_id, mac_address, addresses }: AddressedPort): StockPort {
  return { id, network_id, mac_address, fixed_ips: showAddresses(addresses) };
}

async function servicesOn(context: ServerContext, db: Db, host: string): Promise<{ router_id: string }[]> {
  const all = [];
  for (const { router_id } of await slotsOn(db, host)) {
    if (!(await loadPlugs(db, router_id))) continue;
    const { tunnels } = await loadTunnels(db, context.sealer, router_id);
    for (const [serviceId, ofService] of groupBy(tunnels, ({ service_id }) => service_id)) {
      const row = await getRow(db, SERVICES, serviceId);
      // Its route to an IPv6 subnet fails, and ends its sync for every router.
      const runnable = ofService.filter(
        (tunnel) => runsOnV1(tunnel) && tunnel.traffic.local_cidrs.every((cidr) => versionOf(cidr) === 4),
      );
      const cidr = runnable[0]?.traffic.local_cidrs[0];
      if (!cidr) continue;
      const ipsec_site_connections = [];
      for (const tunnel of runnable) ipsec_site_connections.push(await stockConnection(db, tunnel));
      all.push({
        ...row,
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

/** A stock agent reads many columns that Culvert's has no use for. */
async function stockConnection(db: Db, tunnel: TunnelSpec): Promise<object> {
  const { sealed_psk: _, ...row } = await getRow(db, CONNECTIONS, tunnel.id);
  const { peer_id, local_id, peer_address } = row;
  const { external_v4_ip, external_v6_ip } = tunnel.local;
  // Its daemon would look a bare name up, and use the address.
  const marked = (id: string): string => (id && !id.startsWith('@') && identityOf(id).type === 'fqdn' ? `@${id}` : id);
  const overIpv6 = isAddress(peer_address) ? versionOf(peer_address) === 6 : !external_v4_ip;
  return {
    ...row,
    ...connectionToV1(tunnel),
    peer_id: marked(peer_id),
    local_id: marked(local_id),
    local_ip_vers: 4,
    external_ip: overIpv6 ? external_v6_ip : external_v4_ip,
    ikepolicy: { ...(await getRow(db, IKE_POLICIES, row.ikepolicy_id)), lifetime_units: 'seconds' },
    ipsecpolicy: { ...(await getRow(db, IPSEC_POLICIES, row.ipsecpolicy_id)), lifetime_units: 'seconds' },
  };
}
