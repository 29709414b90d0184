/**
 * The routes that the agent keeps in the daemons' routing table.
 *
 * Libreswan is told to add no routes. A packet is matched against IPsec policies only after it has found some route,
 * and an address family may have no default route, so the agent adds one for each peer CIDR. For Libreswan the table is
 * read after the main one.
 *
 * strongSwan adds its own routes, which are read before the main table, and does not notice when they are deleted. The
 * agent then adds a replacement, and keeps it for as long as the child SA lasts.
 */
import type { Link } from '../../linux/ip.js';
import type { EspBackend } from '../../linux/kernel.js';
import { nextHops, type TableRoute } from '../../linux/policy-routing.js';
import { contains, formatAddress, isAddress, type Range, rangeOf, versionOf } from '../../model/addresses.js';
import type { EngineName } from '../../model/engines.js';
import { bareAddress } from '../datapath/links.js';
import { BYPASS_MARK, SHARED_TUN } from '../firewall/marks.js';
import type { InstalledSa } from './kernel-faults.js';

/** strongSwan's default table, which is used for both engines. */
export const ROUTING_TABLE = 220;

/** Higher than that of strongSwan's routes, so that both can exist and its own win. */
export const ROUTE_METRIC = 2000;

/** The rule that leads to the table. strongSwan's is the one that it adds itself when it starts. */
export const RULES: Readonly<Record<EngineName, { readonly priority: number; readonly match: readonly string[] }>> = {
  strongswan: { priority: 220, match: ['not', 'fwmark', `${BYPASS_MARK}/${BYPASS_MARK}`] },
  libreswan: { priority: 40_000, match: [] },
};

/** By destination, each as `ip route replace` takes it. */
export type Routes = Map<string, string>;

/** The destinations for which strongSwan makes routes. */
export function destinationsOf({ tunnel, peer }: InstalledSa): string[] {
  return tunnel.connection.child.mode === 'tunnel' ? peer.map(cidrAround) : [];
}

/** Replacements for the routes of strongSwan's that are missing from `present`. */
export async function replacementRoutes(
  namespace: string,
  esp: EspBackend,
  installed: readonly InstalledSa[],
  links: readonly Link[],
  present: readonly TableRoute[],
): Promise<Routes> {
  const covered = new Set(present.filter(({ addedWithIp }) => !addedWithIp).map(({ destination }) => destination));
  const addresses = links.flatMap((link) => link.addresses.map(bareAddress));
  const routes: Routes = new Map();
  for (const sa of installed) {
    const missing = destinationsOf(sa).filter((destination) => !covered.has(destination) && !routes.has(destination));
    if (missing.length === 0) continue;
    // The daemon makes a route only if the namespace has an address in the local selector.
    const source = addresses.find((address) => sa.local.some((range) => contains(range, rangeOf(address))));
    if (!source) continue;
    const hop = esp === 'userspace' ? `dev ${SHARED_TUN}` : await hopTo(namespace, sa.tunnel.peerAddress, source);
    if (hop) for (const destination of missing) routes.set(destination, `${destination} ${hop} src ${source}`);
  }
  return routes;
}

/** The route names its next hop, because ESP packets take it too if the peer's address is inside the peer CIDR. */
async function hopTo(namespace: string, peerAddress: string, source: string): Promise<string | undefined> {
  const hop = (await nextHops(namespace, [peerAddress].filter(isAddress), BYPASS_MARK)).get(peerAddress);
  if (!hop) return undefined;
  return versionOf(hop.gateway) === versionOf(source) ? `via ${hop.gateway} dev ${hop.device}` : `dev ${hop.device}`;
}

/** The smallest CIDR that holds the range. */
export function cidrAround({ version, first, last }: Range): string {
  const hostBits = first === last ? 0 : (first ^ last).toString(2).length;
  const network = (first >> BigInt(hostBits)) << BigInt(hostBits);
  return `${formatAddress(version, network)}/${(version === 4 ? 32 : 128) - hostBits}`;
}
