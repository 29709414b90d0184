/** The resources of the built-in network core. */
import { z } from 'zod';
import { address, cidr, distinctList, flag, integer, labels, list, NO_LABELS, text, uuid } from './fields.js';
import { isAttributes } from './input.js';
import { defineResource } from './resource.js';

export const ROUTER_INTERFACE = 'network:router_interface';
export const ROUTER_GATEWAY = 'network:router_gateway';
export const VPN_GATEWAY = 'network:vpn_router_gateway';
export const VPN_NAMESPACE = 'network:vpn_namespace';

/** The `project_id` of what the server makes for itself. No token has it, so only admins see such things. */
export const NO_PROJECT = '';

/** Which service owns the networks and routers. */
export const NETWORK_CORES = ['builtin', 'neutron'] as const;
export type NetworkCoreName = (typeof NETWORK_CORES)[number];

/** Where a router's tunnels run: in the router's own namespace, or beside a router of OVN's. */
export const PROVIDERS = ['l3', 'ovn'] as const;
export type ProviderName = (typeof PROVIDERS)[number];

const route = z.strictObject({ destination: cidr, nexthop: address });
export const routes = distinctList(route);
/** Unlike a request's list, this has no length limit, since connections may add any number of routes. */
export const storedRoutes = z.array(route);
export type Route = z.output<typeof route>;

const pool = z.strictObject({ start: address, end: address });
export const pools = list(pool);
export type Pool = z.output<typeof pool>;

export const nameservers = distinctList(address);

const addressRequest = z
  .strictObject({ subnet_id: uuid, ip_address: address })
  .partial()
  .refine((request) => request.subnet_id ?? request.ip_address, 'it needs a subnet_id or an ip_address');
export type AddressRequest = z.output<typeof addressRequest>;

export const MAX_MTU = 9216;

export const MIN_VLAN = 1;
export const MAX_VLAN = 4094;
/** Stored as the `provider:segmentation_id` of a network that is not a VLAN. */
export const NO_VLAN = 0;

/** The ids on a physical network that the server may choose from. */
export interface VlanRange {
  readonly physnet: string;
  readonly first: number;
  readonly last: number;
}

const segmentFields = {
  'provider:network_type': z.enum(['local', 'geneve', 'flat', 'vlan']).optional(),
  'provider:physical_network': text.min(1).nullable().optional(),
  'provider:segmentation_id': integer(0).nullable().optional(),
};

/** Gophercloud, and so Terraform, sends an empty string or 0 for each field that the user has left out. */
const segment = z.preprocess(
  (value) =>
    isAttributes(value)
      ? Object.fromEntries(Object.entries(value).filter(([, each]) => each !== '' && each !== 0))
      : value,
  z.strictObject(segmentFields),
);
export type Segment = z.output<typeof segment>;

export const network = defineResource({
  title: 'Network',
  singular: 'network',
  plural: 'networks',
  path: 'networks',
  notFound: 'NetworkNotFound',
  mutable: {
    ...labels,
    admin_state_up: flag,
    shared: flag,
    'router:external': flag,
    mtu: integer(68, MAX_MTU).optional(),
  },
  fixed: { ...segmentFields, segments: list(segment).optional() },
  observed: { status: z.enum(['ACTIVE']), subnets: z.array(uuid) },
  defaults: {
    ...NO_LABELS,
    admin_state_up: true,
    shared: false,
    'router:external': false,
    'provider:physical_network': null,
  },
});

const noAdvertisements = z.null('it must be null, as routers send no advertisements');

export const subnet = defineResource({
  title: 'Subnet',
  singular: 'subnet',
  plural: 'subnets',
  path: 'subnets',
  notFound: 'SubnetNotFound',
  mutable: {
    ...labels,
    gateway_ip: address.nullable().optional(),
    allocation_pools: pools.optional(),
    enable_dhcp: flag,
    dns_nameservers: nameservers,
    host_routes: routes,
  },
  fixed: {
    network_id: uuid,
    cidr,
    ip_version: integer(4, 6),
    ipv6_ra_mode: noAdvertisements,
    ipv6_address_mode: noAdvertisements,
  },
  observed: { subnetpool_id: z.null() },
  defaults: {
    ...NO_LABELS,
    enable_dhcp: true,
    dns_nameservers: [],
    host_routes: [],
    ipv6_ra_mode: null,
    ipv6_address_mode: null,
  },
});

const macAddress = z
  .string()
  .toLowerCase()
  .regex(/^(?!(00:){5}00)[\da-f][02468ace](:[\da-f]{2}){5}$/, 'it is not a unicast MAC address');

/** Horizon reads this field of every port, and sends it back, without asking for the extension. */
const noSecurityGroups = list(uuid).refine(
  (ids) => ids.length === 0,
  'it must be empty, as there are no security groups',
);

export const port = defineResource({
  title: 'Port',
  singular: 'port',
  plural: 'ports',
  path: 'ports',
  notFound: 'PortNotFound',
  mutable: {
    ...labels,
    admin_state_up: flag,
    fixed_ips: list(addressRequest).optional(),
    device_id: text,
    device_owner: text,
    'binding:host_id': text.nullable(),
    security_groups: noSecurityGroups.optional(),
  },
  fixed: { network_id: uuid, mac_address: macAddress.optional() },
  observed: { status: z.enum(['ACTIVE', 'DOWN']) },
  defaults: { ...NO_LABELS, admin_state_up: true, device_id: '', device_owner: '', 'binding:host_id': '' },
});

/** Both `{}` and null mean "no gateway". */
const gateway = z.preprocess(
  (value) => (isAttributes(value) && Object.keys(value).length === 0 ? null : value),
  z
    .strictObject({
      network_id: uuid,
      enable_snat: flag.optional(),
      external_fixed_ips: list(addressRequest).optional(),
    })
    .nullable(),
);
export type GatewayRequest = NonNullable<z.output<typeof gateway>>;

const notOffered = flag.refine((value) => !value, 'such routers are not supported');

export const router = defineResource({
  title: 'Router',
  singular: 'router',
  plural: 'routers',
  path: 'routers',
  notFound: 'RouterNotFound',
  mutable: { ...labels, admin_state_up: flag, external_gateway_info: gateway, routes },
  fixed: { ha: flag, distributed: notOffered },
  observed: { status: z.enum(['ACTIVE', 'ERROR']) },
  defaults: {
    ...NO_LABELS,
    admin_state_up: true,
    external_gateway_info: null,
    routes: [],
    ha: false,
    distributed: false,
  },
});

export const interfaceRequest = z.strictObject({ subnet_id: uuid, port_id: uuid }).partial();
export type InterfaceRequest = z.output<typeof interfaceRequest>;

export const routesRequest = z.strictObject({ routes });

export const agentUpdate = z.strictObject({ admin_state_up: flag, description: text.nullable() }).partial();

/** With `from_agent_id`, the router leaves that agent in the same step. */
export const scheduleRequest = z.strictObject({ router_id: uuid, from_agent_id: uuid.optional() });
