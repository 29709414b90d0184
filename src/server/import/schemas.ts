/** Schemas for Neutron's rows. They accept values that the API would refuse, as long as those can be stored and run. */
import { z } from 'zod';
import { address, cidr, cidrAsSent, flag, integer, text } from '../../model/fields.js';
import { dpdAction, endpointType, ikeFields, initiator, ipsecFields, proposalFields } from '../../model/vpn.js';

const id = z.guid('it is not a UUID').lowercase('it has capital letters');

const orEmpty = text.nullish().transform((value) => value ?? '');
const orNull = <T>(schema: z.ZodType<T>): z.ZodType<T | null> =>
  z.preprocess((value) => value || null, schema.nullable());
const enabled = flag.transform((value) => (value ? 1 : 0));

const owned = { id, project_id: orEmpty, name: orEmpty, description: orEmpty };
const policy = {
  ...owned,
  ...proposalFields,
  lifetime_units: z.enum(['seconds', 'kilobytes']),
  lifetime_value: integer(60),
};

export const SCHEMAS = {
  ikepolicies: z.object({ ...policy, ...ikeFields }),
  ipsecpolicies: z.object({ ...policy, ...ipsecFields }),
  endpoint_groups: z.object({ ...owned, endpoint_type: endpointType }),
  vpnservices: z.object({
    ...owned,
    status: z.string(),
    admin_state_up: enabled,
    router_id: id,
    subnet_id: orNull(id),
    flavor_id: orNull(z.string()),
    external_v4_ip: orNull(address),
    external_v6_ip: orNull(address),
  }),
  ipsec_site_connections: z.object({
    ...owned,
    status: z.string(),
    admin_state_up: enabled,
    vpnservice_id: id,
    ikepolicy_id: id,
    ipsecpolicy_id: id,
    local_ep_group_id: orNull(id),
    peer_ep_group_id: orNull(id),
    peer_address: text,
    peer_id: text,
    local_id: orEmpty,
    psk: text.min(1),
    mtu: integer(0),
    initiator,
    route_mode: z.enum(['static']),
    auth_mode: z.enum(['psk']),
    dpd_action: dpdAction,
    dpd_interval: integer(0),
    dpd_timeout: integer(0),
  }),
} as const;

export const router = z.object({
  id,
  project_id: orEmpty,
  gateway_id: orNull(z.string()),
  gw_port_id: orNull(id),
  transit_port_id: orNull(id),
  transit_network_id: orNull(id),
  vpn_agent_id: orNull(z.string()),
  host: orNull(text),
  addresses: z.array(address),
  subnets: z.array(z.object({ id: z.string(), cidr })),
});

export const withPeerCidrs = z.object({ peer_cidrs: z.array(cidrAsSent) });
export const withCidrs = z.object({ endpoints: z.array(cidrAsSent) });
export const withEndpoints = z.object({ endpoints: z.array(text) });
