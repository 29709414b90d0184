/** Decides what a new network runs on: the provider's own kind of network, a flat physical network, or a VLAN of one. */
import { requireAdmin } from '../../model/caller.js';
import { ApiError, quote } from '../../model/errors.js';
import { MAX_VLAN, MIN_VLAN, NO_VLAN, type Segment } from '../../model/network.js';
import { recordFeatureUse } from '../cluster/feature-uses.js';
import { type Agent, listAgents } from '../gateways/agents.js';
import { whyNoVlans } from '../gateways/eligibility.js';
import type { Request } from '../resources/collection.js';
import type { Row } from '../store/tables.js';

export type SegmentColumns = Pick<Row<'networks'>, Extract<keyof Row<'networks'>, `provider_${string}`>>;

/** A request gives its segment as attributes of the network, or as the only item of `segments`. */
export function requestedSegment(attributes: Segment, segments: readonly Segment[] = []): Segment {
  const [only, another] = segments;
  if (!only) return attributes;
  if (Object.values(attributes).some((value) => value !== undefined && value !== null)) {
    throw new ApiError('SegmentsSetInConjunctionWithProviders', 'Give segments or the provider: attributes, not both.');
  }
  if (another) {
    throw new ApiError('InvalidInput', 'Invalid segments: a network with several segments is not supported; give one.');
  }
  return only;
}

export async function chooseSegment(request: Request, networkId: string, wanted: Segment): Promise<SegmentColumns> {
  const {
    'provider:network_type': type,
    'provider:physical_network': physnet = null,
    'provider:segmentation_id': id = null,
  } = wanted;
  if (type === 'flat' || type === 'vlan' || physnet || id) requireAdmin(request.caller, 'make a provider network');
  if (type === 'vlan') return chooseVlan(request, networkId, physnet, id);
  if (id) throw new ApiError('InvalidInput', 'A provider:segmentation_id needs the provider:network_type vlan.');
  if (type === 'flat' || physnet) return chooseFlat(request, type, physnet);
  const own = request.context.provider.privateNetworks.type;
  if (type && type !== own) {
    throw new ApiError('InvalidInput', `The provider:network_type must be flat, vlan or ${own} here.`);
  }
  return { provider_network_type: own, provider_physical_network: null, provider_segmentation_id: NO_VLAN };
}

async function chooseFlat(request: Request, type: string | undefined, physnet: string | null): Promise<SegmentColumns> {
  if (type !== 'flat' || !physnet) {
    throw new ApiError(
      'InvalidInput',
      'Give provider:network_type flat or vlan and provider:physical_network together.',
    );
  }
  await requireHosts(request, physnet);
  const other = (await networksOn(request, physnet)).get(NO_VLAN);
  if (other)
    throw new ApiError('FlatNetworkInUse', `The physical network ${quote(physnet)} is already network ${other}.`);
  return { provider_network_type: type, provider_physical_network: physnet, provider_segmentation_id: NO_VLAN };
}

async function chooseVlan(
  request: Request,
  networkId: string,
  physnet: string | null,
  id: number | null,
): Promise<SegmentColumns> {
  if (id !== null && (id < MIN_VLAN || id > MAX_VLAN)) {
    throw new ApiError('InvalidInput', `The provider:segmentation_id of a VLAN is from ${MIN_VLAN} to ${MAX_VLAN}.`);
  }
  if (id !== null && !physnet) {
    throw new ApiError('InvalidInput', 'A provider:segmentation_id needs a provider:physical_network.');
  }
  const network = { id: networkId, provider_network_type: 'vlan' } as const;
  // This takes a lock that all servers share, so two requests do not pick the same free id.
  await recordFeatureUse(request.db, request.context.now, 'networks', network);
  if (physnet) await requireVlanHost(request, physnet);
  const vlan = physnet && id !== null ? await reserveVlan(request, physnet, id) : await allocateVlan(request, physnet);
  if (!physnet) await requireVlanHost(request, vlan.physnet);
  return { provider_network_type: 'vlan', provider_physical_network: vlan.physnet, provider_segmentation_id: vlan.id };
}

interface Vlan {
  readonly physnet: string;
  readonly id: number;
}

/** As in Neutron, an id that is asked for may lie outside the ranges. */
async function reserveVlan(request: Request, physnet: string, id: number): Promise<Vlan> {
  const other = (await networksOn(request, physnet)).get(id);
  if (!other) return { physnet, id };
  throw new ApiError(
    'VlanIdInUse',
    `VLAN ${id} of the physical network ${quote(physnet)} is already network ${other}.`,
  );
}

/** The lowest free id of the first range that has one. */
async function allocateVlan(request: Request, only: string | null): Promise<Vlan> {
  const ranges = request.context.settings.vlanRanges.filter(({ physnet }) => !only || physnet === only);
  for (const { physnet, first, last } of ranges) {
    const taken = await networksOn(request, physnet);
    for (let id = first; id <= last; id++) if (!taken.has(id)) return { physnet, id };
  }
  throw new ApiError(
    'NoNetworkAvailable',
    `network_vlan_ranges has no free VLAN${only ? ` on ${quote(only)}` : ''}. Add a range, or give a provider:segmentation_id.`,
  );
}

/** The ids of the networks on a physical network, by their VLAN. */
async function networksOn({ db }: Request, physnet: string): Promise<Map<number, string>> {
  const rows = await db
    .selectFrom('networks')
    .select(['id', 'provider_segmentation_id'])
    .where('provider_physical_network', '=', physnet)
    .execute();
  return new Map(rows.map((row) => [row.provider_segmentation_id, row.id]));
}

/** Returns the agents that have the physical network. Under `ovn` a chassis without an agent is enough. */
async function requireHosts({ context, db }: Request, physnet: string): Promise<Agent[]> {
  const agents = (await listAgents(context, db)).filter(({ configurations }) =>
    Object.hasOwn(configurations.bridge_mappings, physnet),
  );
  if (agents.length > 0 || context.provider.physicalNetworks().includes(physnet)) return agents;
  const setting = context.provider.name === 'ovn' ? 'ovn-bridge-mappings' : '--bridge-mapping';
  throw new ApiError(
    'InvalidInput',
    `No host has the provider:physical_network ${quote(physnet)}; give it one with ${setting} PHYSNET:BRIDGE.`,
  );
}

async function requireVlanHost(request: Request, physnet: string): Promise<void> {
  const agents = await requireHosts(request, physnet);
  // Under `ovn`, Open vSwitch adds the tags.
  if (request.context.provider.name !== 'l3' || agents.some((agent) => !whyNoVlans(agent.configurations))) return;
  const reasons = agents.slice(0, 3).map(({ host, configurations }) => `${host}: ${whyNoVlans(configurations)}`);
  throw new ApiError(
    'FeatureNotAvailable',
    `No host with the physical network ${quote(physnet)} can run a VLAN network. ${reasons.join('; ')}.`,
  );
}
