/** The server's answers to Neutron's own OVN VPN agents, so that hosts can be swapped in any order. */
import { type Handler, handle } from '../../contract/bus.js';
import type { DesiredConnection } from '../../contract/desired.js';
import { listRouters } from '../../contract/methods.js';
import { type StockPort, servicesOnHost, subnetInfo, transitDetails, updateStatus } from '../../contract/stock.js';
import { isAddress, versionOf } from '../../model/addresses.js';
import { identityOf } from '../../model/identity.js';
import { isAttributes } from '../../model/input.js';
import type { Cloud } from '../cloud.js';
import { findRow, getRow } from '../collection.js';
import { type AddressedPort, showAddresses } from '../network/router-ports.js';
import { TRANSIT } from '../providers/ovn/gear.js';
import { isNative } from '../scheduling/agents.js';
import { slotsOn } from '../scheduling/placements.js';
import { placeUnhosted } from '../scheduling/scheduler.js';
import { NETWORKS, SERVICES, SUBNETS } from '../sources.js';
import type { Db, Row } from '../store/tables.js';
import { desiredServices } from '../vpn/desired-services.js';
import { loadPlugs } from './plugs.js';
import { takeStockReport } from './stock-reports.js';

export function withStockCalls(cloud: Cloud, own: ReadonlyMap<string, Handler>): ReadonlyMap<string, Handler> {
  const { store } = cloud;
  const [, takeStock] = handle(updateStatus, async ({ status }) => {
    await takeStockReport(cloud, status);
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
        await noteCalls(cloud, listRouters.args.parse(args).host, true);
        return ids;
      },
    ],
    handle(servicesOnHost, async ({ host }) => {
      await noteCalls(cloud, host, false);
      await placeUnhosted(cloud, host, 'routine');
      return store.read((db) => servicesOn(cloud, db, host));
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
async function noteCalls(cloud: Cloud, host: string, native: boolean): Promise<void> {
  if ((await cloud.store.read((db) => isNative(cloud, db, host))) === native) return;
  await cloud.store.write(async (db) => {
    await db.deleteFrom('native_hosts').where('host', '=', host).execute();
    if (native) await db.insertInto('native_hosts').values({ host }).execute();
  });
}

function stockPort({ id, network_id, mac_address, addresses }: AddressedPort): StockPort {
  return { id, network_id, mac_address, fixed_ips: showAddresses(addresses) };
}

async function servicesOn(cloud: Cloud, db: Db, host: string): Promise<{ router_id: string }[]> {
  const all = [];
  for (const { router_id } of await slotsOn(db, host)) {
    if (!(await loadPlugs(db, router_id))) continue;
    for (const desired of await desiredServices(db, cloud.sealer, router_id)) {
      const row = await getRow(db, SERVICES, desired.id);
      // Its route to an IPv6 subnet fails, and ends its sync for every router.
      const runnable = desired.ipsec_site_connections.filter((each) =>
        each.local_cidrs.every((cidr) => versionOf(cidr) === 4),
      );
      const cidr = runnable[0]?.local_cidrs[0];
      if (!cidr) continue;
      all.push({
        ...row,
        ...desired,
        tenant_id: row.project_id,
        external_ip: row.external_v4_ip ?? row.external_v6_ip,
        subnet: { cidr },
        ipsec_site_connections: runnable.map((each) => stockConnection(row, each)),
      });
    }
  }
  return all;
}

function stockConnection(
  { external_v4_ip, external_v6_ip }: Row<'vpnservices'>,
  connection: DesiredConnection,
): object {
  const { peer_id, local_id, peer_address, ikepolicy, ipsecpolicy } = connection;
  // Its daemon would look a bare name up, and use the address.
  const marked = (id: string): string => (id && !id.startsWith('@') && identityOf(id).type === 'fqdn' ? `@${id}` : id);
  const overIpv6 = isAddress(peer_address) ? versionOf(peer_address) === 6 : !external_v4_ip;
  return {
    ...connection,
    peer_id: marked(peer_id),
    local_id: marked(local_id),
    local_ip_vers: 4,
    external_ip: overIpv6 ? external_v6_ip : external_v4_ip,
    ikepolicy: { ...ikepolicy, lifetime_units: 'seconds' },
    ipsecpolicy: { ...ipsecpolicy, lifetime_units: 'seconds' },
  };
}
