/** What an import compares: the same shape for an object of Neutron's database and for one of Culvert's. */
import type { BaseFields } from './fields.js';

/** The settings of each kind of object. Status is observed, so it is not compared. Lists are JSON text. */
export interface Fields {
  readonly routers: Readonly<
    Record<'gateway_port_id' | 'transit_port_id' | 'transit_network_id' | 'host', string | null>
  >;
  readonly ikepolicies: BaseFields<'ikepolicies'>;
  readonly ipsecpolicies: BaseFields<'ipsecpolicies'>;
  readonly endpoint_groups: BaseFields<'endpoint_groups'> & { readonly endpoints: string };
  readonly vpnservices: BaseFields<'vpnservices'>;
  readonly ipsec_site_connections: BaseFields<'ipsec_site_connections'> & {
    readonly psk: string;
  };
}

export type Kind = keyof Fields;

/** Each kind comes after those that it refers to. */
export const KINDS = [
  'routers',
  'ikepolicies',
  'ipsecpolicies',
  'endpoint_groups',
  'vpnservices',
  'ipsec_site_connections',
] as const satisfies Kind[];

export const TITLES: Readonly<Record<Kind, string>> = {
  routers: 'router',
  ikepolicies: 'IKE policy',
  ipsecpolicies: 'IPsec policy',
  endpoint_groups: 'endpoint group',
  vpnservices: 'VPN service',
  ipsec_site_connections: 'connection',
};

export interface Ref {
  readonly kind: Kind;
  readonly id: string;
}

export type Item<K extends Kind = Kind> = {
  [Each in K]: { readonly kind: Each; readonly id: string; readonly fields: Fields[Each] };
}[K];

/** An item of Neutron's, with the status that it has there. */
export type SourceItem<K extends Kind = Kind> = Item<K> & { readonly status: string };

export function keyOf({ kind, id }: Ref): string {
  return `${kind} ${id}`;
}

export function nameOf({ kind, id }: Ref): string {
  return `${TITLES[kind]} ${/^[\w-]+$/.test(id) ? id : JSON.stringify(id)}`;
}

export function referencesOf(item: Item): Ref[] {
  if (item.kind === 'vpnservices') return [{ kind: 'routers', id: item.fields.router_id }];
  if (item.kind !== 'ipsec_site_connections') return [];
  const { vpnservice_id, ikepolicy_id, ipsecpolicy_id, local_ep_group_id, peer_ep_group_id } = item.fields;
  return [
    { kind: 'vpnservices', id: vpnservice_id },
    { kind: 'ikepolicies', id: ikepolicy_id },
    { kind: 'ipsecpolicies', id: ipsecpolicy_id },
    ...[local_ep_group_id, peer_ep_group_id].flatMap((id): Ref[] => (id ? [{ kind: 'endpoint_groups', id }] : [])),
  ];
}

/** A field that only one of them has differs too. */
export function differingFields(a: Item, b: Item): string[] {
  const ofA = new Map<string, unknown>(Object.entries(a.fields));
  const ofB = new Map<string, unknown>(Object.entries(b.fields));
  return [...new Set([...ofA.keys(), ...ofB.keys()])].filter((field) => ofA.get(field) !== ofB.get(field));
}

/** A line of the report about one object. Those with the same text are listed together. */
export interface Finding {
  readonly about: Ref;
  readonly text: string;
  /** Never a key. */
  readonly detail?: string;
}

/** Says why a row cannot be imported. */
export class NotImportable extends Error {}

/** Notes that a value is stored as something else. */
export type NoteConversion = (text: string) => void;
