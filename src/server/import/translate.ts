/**
 * Translates Neutron's rows into the objects that Culvert would store. It does no I/O.
 *
 * Neutron's database may hold rows that Culvert cannot store or run. The kinds are translated in the order of their
 * references, so a bad row is left out together with the rows that refer to it, and all others are imported.
 */
import type { z } from 'zod';
import { checkSelectors, modeOf } from '../../model/connection-rules.js';
import { ApiError } from '../../model/errors.js';
import { parseInput } from '../../model/input.js';
import { groupBy } from '../../runtime/group-by.js';
import { identitiesAsSent } from './identities.js';
import {
  type Finding,
  type Kind,
  keyOf,
  type NoteConversion,
  NotImportable,
  nameOf,
  type Ref,
  referencesOf,
  type SourceItem,
} from './items.js';
import { routersOf, type SourceRouter } from './routers.js';
import { SCHEMAS, withCidrs, withEndpoints, withPeerCidrs } from './schemas.js';
import type { Snapshot, SourceRow } from './source.js';

/** A connection with all that it refers to. */
export interface Tunnel {
  readonly connection: SourceItem<'ipsec_site_connections'>;
  readonly service: SourceItem<'vpnservices'>;
  readonly ike: SourceItem<'ikepolicies'>;
  readonly ipsec: SourceItem<'ipsecpolicies'>;
  readonly localCidrs: readonly string[];
  readonly peerCidrs: readonly string[];
}

export interface SourceState {
  /** Each after those that it refers to. */
  readonly items: ReadonlyMap<string, SourceItem>;
  readonly routers: ReadonlyMap<string, SourceRouter>;
  readonly tunnels: readonly Tunnel[];
  readonly refused: readonly Finding[];
  /** Values that are stored as something else. */
  readonly converted: readonly Finding[];
}

export function translate(snapshot: Snapshot): SourceState {
  const items = new Map<string, SourceItem>();
  const refused: Finding[] = [];
  const converted: Finding[] = [];
  const routers = new Map<string, SourceRouter>();
  const tunnels: Tunnel[] = [];

  function translateAll<T extends SourceItem>(
    kind: Kind,
    make: (row: SourceRow, noteConversion: NoteConversion) => T,
  ): Map<string, T> {
    const translated = new Map<string, T>();
    for (const row of snapshot(kind)) {
      const about = { kind, id: String(row.id) };
      const conversions: Finding[] = [];
      try {
        const item = make(row, (text) => void conversions.push({ about, text }));
        for (const reference of referencesOf(item)) required(items.get(keyOf(reference)), reference);
        items.set(keyOf(item), item);
        translated.set(item.id, item);
        converted.push(...conversions);
      } catch (error) {
        if (!(error instanceof ApiError || error instanceof NotImportable)) throw error;
        refused.push({ about, text: error.message });
      }
    }
    return translated;
  }

  const routerOf = routersOf(snapshot);
  translateAll('routers', (row) => {
    const router = routerOf(row);
    routers.set(router.item.id, router);
    return router.item;
  });

  const ikes = translateAll('ikepolicies', (row, noteConversion) => {
    const { id, lifetime_units, ...fields } = parseInput(SCHEMAS.ikepolicies, row);
    if (lifetime_units !== 'seconds') noteConversion(KILOBYTES);
    return { kind: 'ikepolicies', id, status: '', fields };
  });

  const ipsecs = translateAll('ipsecpolicies', (row, noteConversion) => {
    const { id, lifetime_units, ...fields } = parseInput(SCHEMAS.ipsecpolicies, row);
    if (lifetime_units !== 'seconds') noteConversion(KILOBYTES);
    if (fields.transform_protocol === 'ah-esp') {
      noteConversion('The transform_protocol ah-esp becomes esp, which is what the stock agent ran.');
      fields.transform_protocol = 'esp';
    }
    return { kind: 'ipsecpolicies', id, status: '', fields };
  });

  const endpointsOf = listsOf(snapshot('endpoints'), 'endpoint_group_id', 'endpoint');
  const groups = translateAll('endpoint_groups', (row) => {
    const { id, endpoint_type: type, ...labels } = parseInput(SCHEMAS.endpoint_groups, row);
    const { endpoints } = parseInput(type === 'cidr' ? withCidrs : withEndpoints, { endpoints: endpointsOf(id) });
    const list = endpoints.map((each) => (type === 'subnet' ? each.toLowerCase() : each));
    return { kind: 'endpoint_groups', id, status: '', fields: { ...labels, type, endpoints: JSON.stringify(list) } };
  });

  const routerFor = (id: string): SourceRouter => required(routers.get(id), { kind: 'routers', id });
  const services = translateAll('vpnservices', (row, noteConversion) => {
    const { id, status, flavor_id, ...fields } = parseInput(SCHEMAS.vpnservices, row);
    const router = routerFor(fields.router_id);
    if (fields.subnet_id) router.cidrOf(fields.subnet_id);
    if (flavor_id)
      noteConversion("The flavor_id names a flavor of Neutron's, and is dropped: the host's first engine runs it.");
    return {
      kind: 'vpnservices',
      id,
      status,
      fields: { ...fields, ...router.addressesFor(fields, noteConversion), flavor_id: null },
    };
  });

  const membersOf = (id: string, type: 'subnet' | 'cidr'): string[] => {
    const { fields } = required(groups.get(id), { kind: 'endpoint_groups', id });
    const members = withEndpoints.shape.endpoints.parse(JSON.parse(fields.endpoints));
    if (fields.type === type && members.length > 0) return members;
    throw new NotImportable(`Its endpoint group ${id} holds no endpoint of type ${type}.`);
  };
  const peerCidrsOf = listsOf(snapshot('peer_cidrs'), 'ipsec_site_connection_id', 'cidr');
  translateAll('ipsec_site_connections', (row, noteConversion) => {
    const { id, status, ...columns } = parseInput(SCHEMAS.ipsec_site_connections, row);
    const { peer_cidrs } = parseInput(withPeerCidrs, { peer_cidrs: peerCidrsOf(id) });
    const service = required(services.get(columns.vpnservice_id), { kind: 'vpnservices', id: columns.vpnservice_id });
    const ike = required(ikes.get(columns.ikepolicy_id), { kind: 'ikepolicies', id: columns.ikepolicy_id });
    const ipsec = required(ipsecs.get(columns.ipsecpolicy_id), { kind: 'ipsecpolicies', id: columns.ipsecpolicy_id });
    const mode = modeOf(service.fields.subnet_id, { ...columns, peer_cidrs });
    const subnetIds = mode.kind === 'legacy' ? [mode.subnetId] : membersOf(mode.localGroupId, 'subnet');
    const localCidrs = subnetIds.map(routerFor(service.fields.router_id).cidrOf);
    const peerCidrs = mode.kind === 'legacy' ? mode.peerCidrs : membersOf(mode.peerGroupId, 'cidr');
    // A small mtu does no harm, as segments are never clamped below 536.
    checkSelectors(mode, localCidrs, peerCidrs, Number.POSITIVE_INFINITY);
    const fields = { ...columns, ...identitiesAsSent(columns, noteConversion), peer_cidrs: JSON.stringify(peer_cidrs) };
    const connection = { kind: 'ipsec_site_connections', id, status, fields } as const;
    tunnels.push({ connection, service, ike, ipsec, localCidrs, peerCidrs });
    return connection;
  });

  // A server would remove the gateway of a router that it was given without a service.
  const served = new Set([...services.values()].map(({ fields }) => fields.router_id));
  for (const { item } of routers.values()) {
    if (served.has(item.id)) continue;
    items.delete(keyOf(item));
    refused.push({ about: item, text: 'None of its VPN services is taken.' });
  }
  return { items, routers, tunnels, refused, converted };
}

/** The columns that hold something which Culvert does not know, as `table.column`. */
export function unknownColumns(snapshot: Snapshot): string[] {
  const schemas: [keyof typeof SCHEMAS, z.ZodObject][] = [
    ['ikepolicies', SCHEMAS.ikepolicies],
    ['ipsecpolicies', SCHEMAS.ipsecpolicies],
    ['endpoint_groups', SCHEMAS.endpoint_groups],
    ['vpnservices', SCHEMAS.vpnservices],
    ['ipsec_site_connections', SCHEMAS.ipsec_site_connections],
  ];
  return schemas.flatMap(([kind, { shape }]) =>
    Object.keys(snapshot(kind)[0] ?? {})
      .filter((column) => !Object.hasOwn(shape, column) && snapshot(kind).some((row) => row[column] !== null))
      .map((column) => `${kind}.${column}`),
  );
}

const KILOBYTES = 'The lifetime in kilobytes becomes the same number of seconds, which is how the stock agent read it.';

function required<T>(found: T | undefined, ref: Ref): T {
  if (found) return found;
  throw new NotImportable(`Its ${nameOf(ref)} is not taken, or does not exist.`);
}

function listsOf(rows: readonly SourceRow[], owner: string, column: string): (id: string) => unknown[] {
  const byOwner = groupBy(rows, (row) => row[owner]);
  return (id) => (byOwner.get(id) ?? []).map((row) => row[column]);
}
