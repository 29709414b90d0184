/**
 * What a host should run for one router. Services and connections have the shape that Neutron's
 * `get_vpn_services_on_host` gives them.
 *
 * Ids, addresses and MACs end up in paths and in the input of `ip` and `nft`, so their form is checked here.
 */
import { z } from 'zod';
import { address, cidr, cidrAsSent, uuid } from '../model/fields.js';
import { storedRoutes } from '../model/network.js';
import { dpdAction, ikeFields, initiator, ipsecFields, suiteFields } from '../model/vpn.js';

const policy = { ...suiteFields, lifetime_value: z.int() };

export const macAddress = z.string().regex(/^[\da-f]{2}(:[\da-f]{2}){5}$/);

export const desiredConnection = z.object({
  id: uuid,
  admin_state_up: z.boolean(),
  peer_address: z.string(),
  peer_id: z.string(),
  local_id: z.string(),
  psk: z.string(),
  mtu: z.int(),
  initiator,
  dpd_action: dpdAction,
  dpd_interval: z.int(),
  dpd_timeout: z.int(),
  local_cidrs: z.array(cidr),
  peer_cidrs: z.array(cidr),
  ikepolicy: z.object({ ...policy, ...ikeFields }),
  ipsecpolicy: z.object({ ...policy, ...ipsecFields }),
});

const desiredService = z.object({
  id: uuid,
  admin_state_up: z.boolean(),
  external_v4_ip: address.nullable(),
  external_v6_ip: address.nullable(),
  /** Says which engine; it is the same for all the services of a router. */
  flavor_id: z.string().nullable().default(null),
  /** Oldest first. Never empty: a service without connections is not sent. */
  ipsec_site_connections: z.array(desiredConnection),
});

const desiredPort = z.object({
  id: uuid,
  role: z.enum(['gateway', 'interface']),
  network_id: uuid,
  /** Null for a private network. */
  physical_network: z.string().nullable(),
  mac_address: macAddress,
  mtu: z.int(),
  /** Each with the prefix length of its subnet. */
  addresses: z.array(cidrAsSent),
  /** The next hops of the default routes through this port. */
  default_gateways: z.array(address),
});

const desiredRouting = z.object({
  /** Only ports that are enabled, on an enabled network and router. */
  ports: z.array(desiredPort),
  enable_snat: z.boolean(),
  routes: storedRoutes,
  /** For an HA router: where its two hosts hear each other, the number of their link there, and which end this is. */
  ha: z.object({ physical_network: z.string(), index: z.int().min(0), slot: z.int().min(0).max(1) }).nullable(),
  /** Set if Neutron's L3 agent builds the router. Nothing else in here is known then. */
  foreign: z.boolean().optional(),
});

export const desiredRouter = z.object({
  id: uuid,
  /** Rises with every change. A hint that gives this one or an older is answered already. */
  revision: z.int(),
  /** Changes when what this host has reported so far no longer counts, as after a move. */
  epoch: z.int(),
  /** Changes when the router has been on another host, or on none, in between. */
  placed_at: z.int(),
  /** The sequence number of the last report that the server took in this epoch. */
  report_sequence: z.int(),
  routing: desiredRouting,
  vpnservices: z.array(desiredService),
});

export type DesiredConnection = z.output<typeof desiredConnection>;
export type DesiredService = z.output<typeof desiredService>;
export type DesiredPort = z.output<typeof desiredPort>;
export type DesiredRouting = z.output<typeof desiredRouting>;
export type DesiredHa = NonNullable<DesiredRouting['ha']>;
export type DesiredRouter = z.output<typeof desiredRouter>;
