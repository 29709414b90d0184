/**
 * Joins a VLAN network's bridge to the host's bridge for its physical network.
 *
 *   host's bridge ── tav ═ veth ═ trk ── vln (VLAN device) ── brq (the network's bridge) ── routers
 *
 * Everything from `trk` on is in the namespace of the private bridges, which has no address. So routers have plain veths
 * and see only their own VLAN, and no setting of the host's bridge changes. A VLAN device on that bridge itself would
 * need no veth, but the bridge would then never learn the routers' MACs, and would flood all their traffic.
 */
import type { VlanSpec } from '../../../contract/routing-spec.js';
import { hasLink, ip } from '../../../linux/ip.js';
import { run } from '../../../linux/run.js';
import { MAX_MTU } from '../../../model/network.js';
import { createVeth, linkName } from '../links.js';
import { TRUNK_GROUP } from './tag-filter.js';

export interface TrunkLinks {
  /** On the host's bridge. */
  readonly outer: string;
  /** Deleting this one deletes all three. */
  readonly inner: string;
  /** On the network's bridge. */
  readonly device: string;
}

export function trunkLinksOf(networkId: string): TrunkLinks {
  return { outer: linkName('tav', networkId), inner: linkName('trk', networkId), device: linkName('vln', networkId) };
}

export const isVlanDevice = (name: string): boolean => name.startsWith('vln');

/** The trunk that a network's bridge has if it is a VLAN's. */
export const trunkOfBridge = (bridge: string): string => bridge.replace(/^brq/, 'trk');

export interface Trunk {
  readonly networkId: string;
  readonly vlan: VlanSpec;
  readonly hostBridge: string;
  /** The network's bridge, and the namespace that it is in. */
  readonly bridge: string;
  readonly namespace: string;
}

export async function ensureTrunk({ networkId, vlan, hostBridge, bridge, namespace }: Trunk): Promise<void> {
  const { outer, inner, device } = trunkLinksOf(networkId);
  // The routers' veths have the network's MTU. A small one here would lower that of the host's bridge.
  const veth = { inner, outer, mac: macOf(networkId), mtu: MAX_MTU, addresses: [] };
  const [hasVeth, hasDevice] = await Promise.all([hasLink(namespace, inner), hasLink(namespace, device)]);
  // The alias makes these links part of the fingerprint of each router on the bridge.
  await ip(undefined, [
    ...(hasVeth ? [] : [createVeth(veth, namespace)]),
    ['link', 'set', outer, 'group', TRUNK_GROUP, 'alias', bridge, 'master', hostBridge, 'up'],
  ]);
  // This has an effect only while the bridge filters VLANs.
  await run('bridge', ['vlan', 'add', 'dev', outer, 'vid', `${vlan.id}`]);
  await ip(namespace, [
    ['link', 'set', inner, 'mtu', MAX_MTU, 'alias', bridge, 'up'],
    ...(hasDevice ? [] : [['link', 'add', 'link', inner, 'name', device, 'type', 'vlan', 'id', vlan.id]]),
    ['link', 'set', device, 'alias', bridge, 'master', bridge, 'up'],
  ]);
}

function macOf(networkId: string): string {
  return `fe:fe${networkId.slice(0, 8).replace(/../g, ':$&')}`;
}
