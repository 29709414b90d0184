/** Compares a connection with the settings that flags ask for. */
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { Client, View } from '../../client/api-client.js';
import type { PolicyPlan } from '../../client/new-connection.js';
import { type Fields, isUnset } from '../../client/parts.js';
import { canonicalAddress, canonicalCidr, isAddress } from '../../model/addresses.js';
import { isAttributes } from '../../model/input.js';
import type { Resource } from '../../model/resource.js';
import { endpointGroup, ikePolicy, ipsecPolicy } from '../../model/vpn.js';
import { SetupError } from '../../runtime/failure.js';
import { differsFrom } from './certificates.js';
import type { Settings } from './settings.js';

/** Holds only what differs. A policy is an id, or all the fields of one that is to be made. */
export interface Differences {
  readonly fields: Fields;
  readonly certificate: Fields | undefined;
  readonly ikepolicy: PolicyPlan | undefined;
  readonly ipsecpolicy: PolicyPlan | undefined;
  readonly subnetIds: readonly string[] | undefined;
  readonly peerCidrs: readonly string[] | undefined;
  /** For people. It holds no value, and so no key. */
  readonly names: readonly string[];
}

const strings = z.array(z.string());

export async function differencesOf(api: Client, connection: View, wanted: Settings): Promise<Differences> {
  const { local_ep_group_id: localGroup, peer_ep_group_id: peerGroup } = connection;
  const endpointsOf = async (id: unknown): Promise<string[]> =>
    strings.parse((await api.show(endpointGroup, String(id))).endpoints);
  if (wanted.subnetIds && !localGroup)
    throw new SetupError('--subnet: the VPN service of this connection has a subnet_id, and that cannot be changed.');
  const subnetsDiffer = wanted.subnetIds && !isSameSet(wanted.subnetIds, await endpointsOf(localGroup));
  const peerCidrsNow = async (): Promise<string[]> =>
    (peerGroup ? await endpointsOf(peerGroup) : strings.parse(connection.peer_cidrs)).map(canonicalCidr);
  const peersDiffer = wanted.peerCidrs && !isSameSet(wanted.peerCidrs, await peerCidrsNow());

  const { peer_address, ...others } = wanted.fields;
  const fields = differing(connection, isSamePeer(peer_address, connection.peer_address) ? others : wanted.fields);
  const ike = await policyDifferences(api, ikePolicy, connection, wanted.ikepolicy);
  const ipsec = await policyDifferences(api, ipsecPolicy, connection, wanted.ipsecpolicy);
  const certificateId = wanted.fields.certificate_id ?? connection.certificate_id;
  const certificate =
    wanted.certificate && (await differsFrom(api, certificateId, wanted.certificate)) ? wanted.certificate : undefined;
  return {
    fields,
    certificate,
    ikepolicy: ike?.plan,
    ipsecpolicy: ipsec?.plan,
    subnetIds: subnetsDiffer ? wanted.subnetIds : undefined,
    peerCidrs: peersDiffer ? wanted.peerCidrs : undefined,
    names: [
      ...Object.keys(fields),
      ...(certificate ? [certificate.subject ? 'subject' : 'chain'] : []),
      ...(subnetsDiffer ? ['local subnets'] : []),
      ...(peersDiffer ? ['peer CIDRs'] : []),
      ...(ike?.names ?? []),
      ...(ipsec?.names ?? []),
    ],
  };
}

export function isSamePeer(a: unknown, b: unknown): boolean {
  const canonical = (peer: string): string => (isAddress(peer) ? canonicalAddress(peer) : peer.toLowerCase());
  return typeof a === 'string' && typeof b === 'string' && canonical(a) === canonical(b);
}

async function policyDifferences(
  api: Client,
  resource: Resource,
  connection: View,
  wanted: PolicyPlan,
): Promise<{ plan: PolicyPlan; names: string[] } | undefined> {
  const reference = `${resource.singular}_id`;
  if (typeof wanted === 'string')
    return wanted === connection[reference] ? undefined : { plan: wanted, names: [reference] };
  if (Object.keys(wanted).length === 0) return undefined;
  // Everything else is copied, so a field that only a newer server has is not lost.
  const { id, name, description, project_id, tenant_id, ...now } = await api.show(
    resource,
    String(connection[reference]),
  );
  const changed = differing(now, wanted);
  const names = Object.keys(changed).map((field) => `${resource.singular}.${field}`);
  return names.length > 0 ? { plan: { ...now, ...changed }, names } : undefined;
}

/** `dpd` and `lifetime` may be given in part, and come back whole. A field that the server lacks counts as unset. */
function differing(now: Fields, wanted: Fields): Fields {
  const whole = (field: string, value: unknown): unknown => {
    const stored = now[field];
    return isAttributes(value) && isAttributes(stored) ? { ...stored, ...value } : value;
  };
  return Object.fromEntries(
    Object.entries(wanted)
      .map(([field, value]) => [field, whole(field, value)] as const)
      .filter(([field, value]) => !(isUnset(value) && isUnset(now[field])) && !isDeepStrictEqual(value, now[field])),
  );
}

function isSameSet(a: readonly string[], b: readonly string[]): boolean {
  return isDeepStrictEqual(new Set(a), new Set(b));
}
