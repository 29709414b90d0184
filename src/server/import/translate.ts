/** Turns Neutron's rows into items. A row that cannot be taken costs only itself and what refers to it. Pure. */
import type { z } from 'zod';
import { checkSelectors, modeOf } from '../../model/connection-rules.js';
import { ApiError } from '../../model/errors.js';
import { parseInput } from '../../model/input.js';
import { groupBy } from '../../runtime/group-by.js';
import { identitiesAsSent } from './identities.js';
import { type Finding, type Kind, keyOf, nameOf, needsOf, type Ref, type StockItem } from './items.js';
import { type Convert, routersOf, type StockRouter, Unusable } from './routers.js';
import { SHAPES, withCidrs, withEndpoints, withPeerCidrs } from './schemas.js';
import type { Snapshot, StockRow } from './source.js';

/** A connection with all that it refers to. */
export interface Tunnel {
  readonly connection: StockItem<'ipsec_site_connections'>;
  readonly service: StockItem<'vpnservices'>;
  readonly ike: StockItem<'ikepolicies'>;
  readonly ipsec: StockItem<'ipsecpolicies'>;
  readonly localCidrs: readonly string[];
  readonly peerCidrs: readonly string[];
}

export interface Stock {
  /** Each after those that it refers to. */
  readonly items: ReadonlyMap<string, StockItem>;
  readonly routers: ReadonlyMap<string, StockRouter>;
  readonly tunnels: readonly Tunnel[];
  readonly refused: readonly Finding[];
  /** Values that are stored as something else. */
  readonly converted: readonly Finding[];
}

export function translate(snapshot: Snapshot): Stock {
  const items = new Map<string, StockItem>();
  const refused: Finding[] = [];
  const converted: Finding[] = [];
  const routers = new Map<string, StockRouter>();
  const tunnels: Tunnel[] = [];

  function takeAll<T extends StockItem>(kind: Kind, make: (row: StockRow, convert: Convert) => T): Map<string, T> {
    const taken = new Map<string, T>();
    for (const row of snapshot(kind)) {
      const about = { kind, id: String(row.id) };
      const conversions: Finding[] = [];
      try {
        const item = make(row, (text) => void conversions.push({ about, text }));
        for (const need of needsOf(item)) required(items.get(keyOf(need)), need);
        items.set(keyOf(item), item);
        taken.set(item.id, item);
        converted.push(...conversions);
      } catch (error) {
        if (!(error instanceof ApiError || error instanceof Unusable)) throw error;
        refused.push({ about, text: error.message });
      }
    }
    return taken;
  }

  const routerOf = routersOf(snapshot);
  takeAll('routers', (row) => {
    const router = routerOf(row);
    routers.set(router.item.id, router);
    return router.item;
  });

  const ikes = takeAll('ikepolicies', (row, convert) => {
    const { id, lifetime_units, ...fields } = parseInput(SHAPES.ikepolicies, row);
    if (lifetime_units !== 'seconds') convert(KILOBYTES);
    return { kind: 'ikepolicies', id, status: '', fields };
  });

  const ipsecs = takeAll('ipsecpolicies', (row, convert) => {
    const { id, lifetime_units, ...fields } = parseInput(SHAPES.ipsecpolicies, row);
    if (lifetime_units !== 'seconds') convert(KILOBYTES);
    if (fields.transform_protocol === 'ah-esp') {
      convert('The transform_protocol ah-esp becomes esp, which is what the stock agent ran.');
      fields.transform_protocol = 'esp';
    }
    return { kind: 'ipsecpolicies', id, status: '', fields };
  });

  const endpointsOf = listsOf(snapshot('endpoints'), 'endpoint_group_id', 'endpoint');
  const groups = takeAll('endpoint_groups', (row) => {
    const { id, endpoint_type: type, ...labels } = parseInput(SHAPES.endpoint_groups, row);
    const { endpoints } = parseInput(type === 'cidr' ? withCidrs : withEndpoints, { endpoints: endpointsOf(id) });
    const list = endpoints.map((each) => (type === 'subnet' ? each.toLowerCase() : each));
    return { kind: 'endpoint_groups', id, status: '', fields: { ...labels, type, endpoints: JSON.stringify(list) } };
  });

  const routerFor = (id: string): StockRouter => required(routers.get(id), { kind: 'routers', id });
  const services = takeAll('vpnservices', (row, convert) => {
    const { id, status, flavor_id, ...fields } = parseInput(SHAPES.vpnservices, row);
    const router = routerFor(fields.router_id);
    if (fields.subnet_id) router.cidrOf(fields.subnet_id);
    if (flavor_id)
      convert("The flavor_id names a flavor of Neutron's, and is dropped: the host's first engine runs it.");
    return {
      kind: 'vpnservices',
      id,
      status,
      fields: { ...fields, ...router.addressesFor(fields, convert), flavor_id: null },
    };
  });

  const membersOf = (id: string, type: 'subnet' | 'cidr'): string[] => {
    const { fields } = required(groups.get(id), { kind: 'endpoint_groups', id });
    const members = withEndpoints.shape.endpoints.parse(JSON.parse(fields.endpoints));
    if (fields.type === type && members.length > 0) return members;
    throw new Unusable(`Its endpoint group ${id} holds no endpoint of type ${type}.`);
  };
  const peerCidrsOf = listsOf(snapshot('peer_cidrs'), 'ipsec_site_connection_id', 'cidr');
  takeAll('ipsec_site_connections', (row, convert) => {
    const { id, status, ...columns } = parseInput(SHAPES.ipsec_site_connections, row);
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
    const fields = { ...columns, ...identitiesAsSent(columns, convert), peer_cidrs: JSON.stringify(peer_cidrs) };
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
  const shapes: [keyof typeof SHAPES, z.ZodObject][] = [
    ['ikepolicies', SHAPES.ikepolicies],
    ['ipsecpolicies', SHAPES.ipsecpolicies],
    ['endpoint_groups', SHAPES.endpoint_groups],
    ['vpnservices', SHAPES.vpnservices],
    ['ipsec_site_connections', SHAPES.ipsec_site_connections],
  ];
  return shapes.flatMap(([kind, { shape }]) =>
    Object.keys(snapshot(kind)[0] ?? {})
      .filter((column) => !Object.hasOwn(shape, column) && snapshot(kind).some((row) => row[column] !== null))
      .map((column) => `${kind}.${column}`),
  );
}

const KILOBYTES = 'The lifetime in kilobytes becomes the same number of seconds, which is how the stock agent read it.';

function required<T>(found: T | undefined, ref: Ref): T {
  if (found) return found;
  throw new Unusable(`Its ${nameOf(ref)} is not taken, or does not exist.`);
}

function listsOf(rows: readonly StockRow[], owner: string, column: string): (id: string) => unknown[] {
  const byOwner = groupBy(rows, (row) => row[owner]);
  return (id) => (byOwner.get(id) ?? []).map((row) => row[column]);
}
