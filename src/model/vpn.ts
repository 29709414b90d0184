/** The five VPNaaS resources. */
import { z } from 'zod';
import { versionOf } from './addresses.js';
import { CIPHERS, GROUPS, HASHES } from './algorithms.js';
import { address, cidrAsSent, distinctList, flag, integer, labels, list, NO_LABELS, text, uuid } from './fields.js';
import { isWildcard } from './identity.js';
import { isAttributes } from './input.js';
import { defineResource } from './resource.js';
import { STATUSES } from './status.js';

export const DEFAULT_LIFETIME_SECONDS = 3600;
export const DEFAULT_DPD = { action: 'hold', interval: 30, timeout: 120 } as const;

export const proposalFields = {
  auth_algorithm: z.enum(HASHES),
  encryption_algorithm: z.enum(CIPHERS),
  pfs: z.enum(GROUPS),
};
export const ikeFields = {
  ike_version: z.enum(['v1', 'v2']),
  phase1_negotiation_mode: z.enum(['main', 'aggressive']),
};
export const ipsecFields = {
  transform_protocol: z.enum(['esp', 'ah', 'ah-esp']),
  encapsulation_mode: z.enum(['tunnel', 'transport']),
};
export const initiator = z.enum(['bi-directional', 'response-only']);
export const dpdAction = z.enum(['hold', 'clear', 'restart', 'disabled', 'restart-by-peer']);
export const endpointType = z.enum(['subnet', 'cidr', 'vlan', 'network', 'router']);

const policyFields = {
  ...labels,
  ...proposalFields,
  lifetime: z.strictObject({ units: z.enum(['seconds']), value: integer(60) }).partial(),
};

const POLICY_DEFAULTS = {
  ...NO_LABELS,
  auth_algorithm: 'sha256',
  encryption_algorithm: 'aes-128',
  pfs: 'group5',
  lifetime: {},
} as const;

export const ikePolicy = defineResource({
  title: 'IKE policy',
  singular: 'ikepolicy',
  plural: 'ikepolicies',
  path: 'vpn/ikepolicies',
  notFound: 'IKEPolicyNotFound',
  mutable: { ...policyFields, ...ikeFields },
  fixed: {},
  observed: {},
  defaults: { ...POLICY_DEFAULTS, ike_version: 'v1', phase1_negotiation_mode: 'main' },
});

export const ipsecPolicy = defineResource({
  title: 'IPsec policy',
  singular: 'ipsecpolicy',
  plural: 'ipsecpolicies',
  path: 'vpn/ipsecpolicies',
  notFound: 'IPsecPolicyNotFound',
  mutable: { ...policyFields, ...ipsecFields },
  fixed: {},
  observed: {},
  defaults: { ...POLICY_DEFAULTS, transform_protocol: 'esp', encapsulation_mode: 'tunnel' },
});

/** A VLAN number may come as a number. */
const endpoint = z.preprocess((value) => (Number.isInteger(value) ? String(value) : value), text);

export const endpointGroup = defineResource({
  title: 'Endpoint group',
  singular: 'endpoint_group',
  plural: 'endpoint_groups',
  path: 'vpn/endpoint-groups',
  notFound: 'VPNEndpointGroupNotFound',
  mutable: labels,
  fixed: { type: endpointType, endpoints: list(endpoint) },
  observed: {},
  defaults: { ...NO_LABELS, endpoints: [] },
});

const externalAddress = (version: 4 | 6): z.ZodNullable<z.ZodString> =>
  address
    .refine((value) => versionOf(value) === version, `it is not an IPv${version} address`)
    .nullable()
    .describe('Chosen by the server, unless an admin asks for one under the provider ovn.');

export const vpnService = defineResource({
  title: 'VPN service',
  singular: 'vpnservice',
  plural: 'vpnservices',
  path: 'vpn/vpnservices',
  notFound: 'VPNServiceNotFound',
  mutable: { ...labels, admin_state_up: flag },
  fixed: {
    router_id: uuid,
    subnet_id: uuid.nullable(),
    flavor_id: uuid.nullable(),
    external_v4_ip: externalAddress(4),
    external_v6_ip: externalAddress(6),
  },
  observed: { status: z.enum(STATUSES) },
  defaults: {
    ...NO_LABELS,
    admin_state_up: true,
    subnet_id: null,
    flavor_id: null,
    external_v4_ip: null,
    external_v6_ip: null,
  },
});

const identity = text
  .refine((value) => !/\p{Cc}/u.test(value), 'it holds a control character')
  .refine((value) => !isWildcard(value), 'it would match more than one peer; give the exact identity');

/** Heat sends `actions` for `action`. With both, `actions` is left to be refused as unknown. */
function withHeatsAction(value: unknown): unknown {
  if (!isAttributes(value) || !('actions' in value) || 'action' in value) return value;
  const { actions, ...rest } = value;
  return { ...rest, action: actions };
}

const dpd = z.preprocess(
  withHeatsAction,
  z.strictObject({ action: dpdAction, interval: integer(0), timeout: integer(0) }).partial(),
);

export const siteConnection = defineResource({
  title: 'IPsec site connection',
  singular: 'ipsec_site_connection',
  plural: 'ipsec_site_connections',
  path: 'vpn/ipsec-site-connections',
  notFound: 'IPsecSiteConnectionNotFound',
  mutable: {
    ...labels,
    peer_address: text.min(1),
    peer_id: identity.min(1),
    local_id: identity,
    psk: text.min(1),
    peer_cidrs: distinctList(cidrAsSent),
    local_ep_group_id: uuid.nullable(),
    peer_ep_group_id: uuid.nullable(),
    mtu: integer(0),
    initiator,
    dpd,
    admin_state_up: flag,
  },
  fixed: { vpnservice_id: uuid, ikepolicy_id: uuid, ipsecpolicy_id: uuid },
  observed: {
    route_mode: z.enum(['static']),
    auth_mode: z.enum(['psk']),
    status: z.enum(STATUSES),
    status_reason: z.string().nullable(),
    status_detail: z.string().nullable(),
    status_changed_at: z.string(),
    generation: z.int(),
    observed_generation: z.int().nullable(),
  },
  secret: ['psk'],
  defaults: {
    ...NO_LABELS,
    local_id: '',
    peer_cidrs: [],
    local_ep_group_id: null,
    peer_ep_group_id: null,
    mtu: 1500,
    initiator: 'bi-directional',
    dpd: {},
    admin_state_up: true,
  },
});
