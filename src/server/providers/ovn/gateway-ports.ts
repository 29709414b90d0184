/**
 * What a router with a VPN service gets under `ovn`, as ordinary rows of the network core:
 *
 *   tenant ── router ── transit network ── vpn-ns port [ qvpn namespace ] vpn-gw port ── external network
 *
 * They are made and removed in the transaction of the service, so no crash can leave some of them behind.
 */
import { type IpVersion, versionOf } from '../../../model/addresses.js';
import { ApiError } from '../../../model/errors.js';
import { NO_PROJECT, ROUTER_INTERFACE, VPN_GATEWAY, VPN_NAMESPACE } from '../../../model/network.js';
import type { Change } from '../../core/context.js';
import { assignAddresses, createPort, deletePort, subnetsOf } from '../../network/ipam.js';
import { checkSubnetsDistinct } from '../../network/router-interfaces.js';
import { type AddressedPort, loadRouterPorts, withAddresses } from '../../queries/router-ports.js';
import { newOrigin } from '../../resources/collection.js';
import { deleteRow, updateRow } from '../../store/rows.js';
import type { Db, Row } from '../../store/tables.js';

type Router = Row<'routers'>;

/** The IPv6 prefix is a unique local one that spells "culvert". */
export const TRANSIT = {
  4: { cidr: '169.254.0.0/28', router: '169.254.0.1', tunnels: '169.254.0.2', last: '169.254.0.14' },
  6: {
    cidr: 'fd63:756c:7665:7274::/64',
    router: 'fd63:756c:7665:7274::1',
    tunnels: 'fd63:756c:7665:7274::2',
    last: 'fd63:756c:7665:7274::e',
  },
} as const;

export interface Gear {
  readonly gateway: AddressedPort;
  /** The two ends of the transit network. */
  readonly routerEnd: AddressedPort;
  readonly tunnelEnd: AddressedPort;
}

export async function loadGear(db: Db, { id, transit_network_id }: Router): Promise<Gear | undefined> {
  if (!transit_network_id) return undefined;
  const rows = await db
    .selectFrom('ports')
    .selectAll()
    .where((where) =>
      where.or([where('network_id', '=', transit_network_id), where.and({ device_id: id, device_owner: VPN_GATEWAY })]),
    )
    .execute();
  const ports = await withAddresses(db, rows);
  const [gateway, routerEnd, tunnelEnd] = [VPN_GATEWAY, ROUTER_INTERFACE, VPN_NAMESPACE].map((owner) =>
    ports.find((port) => port.device_owner === owner),
  );
  if (!gateway || !routerEnd || !tunnelEnd) throw new Error(`Router ${id} has lost a port of its VPN.`);
  return { gateway, routerEnd, tunnelEnd };
}

/** Gives the router as it is afterwards. */
export async function makeGear(change: Change, router: Router, externalId: string): Promise<Router> {
  const { context, db } = change;
  const { type, mtu } = context.provider.privateNetworks;
  const network = {
    ...newOrigin(context, NO_PROJECT),
    name: `vpn-transit-network-${router.id}`,
    description: '',
    admin_state_up: 1,
    shared: 0,
    router_external: 0,
    mtu,
    provider_network_type: type,
    provider_physical_network: null,
    status: 'ACTIVE',
  } as const;
  await db.insertInto('networks').values(network).execute();
  await updateRow(db, 'routers', router.id, { transit_network_id: network.id });
  const subnet_id = await addTransitSubnet(change, router, network.id, 4);

  const onTransit = { project_id: NO_PROJECT, network_id: network.id };
  await createPort(change, { ...onTransit, device_id: router.id, device_owner: ROUTER_INTERFACE, status: 'ACTIVE' }, [
    { subnet_id, ip_address: TRANSIT[4].router },
  ]);
  await createPort(
    change,
    { ...onTransit, name: `vpn-ns-${router.id}`, device_id: subnet_id, device_owner: VPN_NAMESPACE },
    [{ subnet_id, ip_address: TRANSIT[4].tunnels }],
  );
  checkSubnetsDistinct(await loadRouterPorts(db, router.id));
  // Last, as it claims the external network, which every tenant's requests wait for.
  await createPort(
    change,
    {
      project_id: NO_PROJECT,
      network_id: externalId,
      name: `vpn-gw-${router.id}`,
      device_id: router.id,
      device_owner: VPN_GATEWAY,
    },
    undefined,
  );
  return { ...router, transit_network_id: network.id };
}

/** Once made, it stays as long as the rest. */
export async function addIpv6Transit(change: Change, router: Router, { routerEnd, tunnelEnd }: Gear): Promise<void> {
  if (tunnelEnd.addresses.some(({ cidr }) => versionOf(cidr) === 6)) return;
  const subnet_id = await addTransitSubnet(change, router, tunnelEnd.network_id, 6);
  await assignAddresses(change, routerEnd, [...routerEnd.addresses, { subnet_id, ip_address: TRANSIT[6].router }]);
  await assignAddresses(change, tunnelEnd, [...tunnelEnd.addresses, { subnet_id, ip_address: TRANSIT[6].tunnels }]);
  checkSubnetsDistinct(await loadRouterPorts(change.db, router.id));
}

export async function removeGear(change: Change, router: Router, gear: Gear): Promise<void> {
  const { db } = change;
  const networkId = gear.tunnelEnd.network_id;
  for (const port of [gear.gateway, gear.tunnelEnd, gear.routerEnd]) await deletePort(change, port.id);
  for (const subnet of await subnetsOf(db, networkId)) await deleteRow(db, 'subnets', subnet.id);
  change.mark('networks', networkId);
  await deleteRow(db, 'networks', networkId);
  await updateRow(db, 'routers', router.id, { transit_network_id: null, vpn_routes: '[]', unrouted: '[]' });
}

/** The tunnels leave by the network of the router's own gateway, and their peers know them by its addresses. */
export function checkGatewayKept(
  router: Router,
  own: AddressedPort | undefined,
  gear: Gear | undefined,
): AddressedPort {
  if (own && (!gear || own.network_id === gear.gateway.network_id)) return own;
  throw new ApiError('RouterInUse', `Router ${router.id} must keep its gateway's network while it has a VPN service.`);
}

async function addTransitSubnet(
  change: Change,
  router: Router,
  network_id: string,
  version: IpVersion,
): Promise<string> {
  const { cidr, router: gateway_ip, tunnels, last } = TRANSIT[version];
  const subnet = {
    ...newOrigin(change.context, router.project_id),
    name: `vpn-transit-subnet${version === 6 ? '6' : ''}-${router.id}`,
    description: '',
    network_id,
    cidr,
    ip_version: version,
    gateway_ip,
    allocation_pools: JSON.stringify([{ start: tunnels, end: last }]),
    enable_dhcp: 0,
    dns_nameservers: '[]',
    host_routes: '[]',
  } as const;
  await change.db.insertInto('subnets').values(subnet).execute();
  return subnet.id;
}
