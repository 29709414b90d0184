/**
 * One connection, as its gateway is to run it.
 *
 * The schema is strict: an agent that dropped an unknown field would run the tunnel in a form that nobody asked for.
 * So a server sends a new field only when it is set, and then also names its feature in `requires`.
 */
import { z } from 'zod';
import { isAddress } from '../model/addresses.js';
import type { Policies } from '../model/engines.js';
import { address, cidr, uuid } from '../model/fields.js';
import { dpdAction, ikeFields, initiator, ipsecFields, proposalFields } from '../model/vpn.js';
import { featureList } from './features.js';

/** What an agent needs to report a tunnel that it does not understand. These fields never change. */
export const tunnelHeader = z.object({
  /** The connection's id. */
  id: uuid,
  service_id: uuid,
  /** Null from a server that keeps none. */
  generation: z.int().nullable(),
  requires: featureList,
});
export type TunnelHeader = z.output<typeof tunnelHeader>;

/** In order of preference. A policy has exactly one. */
const proposals = z.tuple([z.strictObject(proposalFields)]);

const peer = z.discriminatedUnion('type', [
  z.strictObject({ type: z.literal('address'), address: z.string().refine(isAddress), id: z.string() }),
  z.strictObject({ type: z.literal('name'), name: z.string(), id: z.string() }),
]);

const authentication = z.discriminatedUnion('type', [z.strictObject({ type: z.literal('psk'), psk: z.string() })]);

/** What IKE negotiates. For a policy-based tunnel these are the traffic selectors. */
const traffic = z.discriminatedUnion('type', [
  z.strictObject({ type: z.literal('policy'), local_cidrs: z.array(cidr), peer_cidrs: z.array(cidr) }),
]);

export const tunnelSpec = z.strictObject({
  ...tunnelHeader.shape,
  admin_state_up: z.boolean(),
  service_admin_state_up: z.boolean(),
  /** An empty `id` stands for the gateway's address. */
  local: z.strictObject({ external_v4_ip: address.nullable(), external_v6_ip: address.nullable(), id: z.string() }),
  peer,
  authentication,
  traffic,
  initiator,
  mtu: z.int(),
  dpd: z.strictObject({ action: dpdAction, interval: z.int(), timeout: z.int() }),
  /** Lifetimes are in seconds. */
  ike: z.strictObject({
    version: ikeFields.ike_version,
    mode: ikeFields.phase1_negotiation_mode,
    lifetime: z.int(),
    proposals,
  }),
  child: z.strictObject({
    protocol: ipsecFields.transform_protocol,
    mode: ipsecFields.encapsulation_mode,
    lifetime: z.int(),
    proposals,
  }),
});
export type TunnelSpec = z.output<typeof tunnelSpec>;

export function peerOf(peerAddress: string, id: string): TunnelSpec['peer'] {
  return isAddress(peerAddress)
    ? { type: 'address', address: peerAddress, id }
    : { type: 'name', name: peerAddress, id };
}

/** The connection's `peer_address`: an address or a name. */
export function peerAddressOf({ peer }: TunnelSpec): string {
  return peer.type === 'address' ? peer.address : peer.name;
}

/** The tunnel's algorithms and lifetimes, under the names that its two policies have for them. */
export function policiesOf({ ike, child }: TunnelSpec): Policies {
  return {
    ikepolicy: {
      ...ike.proposals[0],
      lifetime_value: ike.lifetime,
      ike_version: ike.version,
      phase1_negotiation_mode: ike.mode,
    },
    ipsecpolicy: {
      ...child.proposals[0],
      lifetime_value: child.lifetime,
      transform_protocol: child.protocol,
      encapsulation_mode: child.mode,
    },
  };
}

/** The reverse of `policiesOf`. */
export function phasesOf({ ikepolicy, ipsecpolicy }: Policies): Pick<TunnelSpec, 'ike' | 'child'> {
  const common = ({ encryption_algorithm, auth_algorithm, pfs, lifetime_value }: Policies[keyof Policies]) => ({
    lifetime: lifetime_value,
    proposals: [{ encryption_algorithm, auth_algorithm, pfs }] satisfies z.output<typeof proposals>,
  });
  return {
    ike: { version: ikepolicy.ike_version, mode: ikepolicy.phase1_negotiation_mode, ...common(ikepolicy) },
    child: { protocol: ipsecpolicy.transform_protocol, mode: ipsecpolicy.encapsulation_mode, ...common(ipsecpolicy) },
  };
}
