/**
 * The kernel's IPsec policies ignore routes and links, so a wide peer CIDR would capture traffic that is no tunnel's.
 * These policies come before the daemon's and let such traffic pass in clear. Pure.
 */
import { hasExtraCidrs, insideOf } from '../../contract/tunnel-spec.js';
import type { KernelPolicy } from '../../linux/xfrm.js';
import { canonicalCidr, EVERYTHING, hostCidr, overlaps, rangeOf, versionOf } from '../../model/addresses.js';
import { CLEAR_MARK, DEVICE_MARK, hex, OUTBOUND_MARK } from '../firewall/marks.js';
import type { Tunnel } from './engine.js';

/** Lower numbers win, and the daemons use far higher ones. */
export const PASS_PRIORITY = 1;

/** The prefixes that overlap a peer CIDR of any tunnel. */
export function overlappingPeers(prefixes: readonly string[], tunnels: readonly Tunnel[]): string[] {
  const peers = tunnels.flatMap(({ connection }) => connection.traffic.peer_cidrs.map(rangeOf));
  return prefixes
    .filter((prefix) => {
      const range = rangeOf(prefix);
      return peers.some((peer) => overlaps(peer, range));
    })
    .map(canonicalCidr);
}

/**
 * The pass policies, each as a selector for `ip xfrm policy`. Inbound ones match the firewall's mark and never an
 * address, because the kernel drops a decrypted packet that matches a policy without a template.
 */
export function passPolicies(exempt: readonly string[], tunnels: readonly Tunnel[], hasTwin = false): string[] {
  const connections = tunnels.map(({ connection }) => connection);
  const hasDevices = connections.some(({ device }) => device !== undefined);
  const marks = [
    ...['in', 'fwd', 'out'].map((direction) => ({ direction, bit: CLEAR_MARK })),
    ...(hasDevices || hasTwin ? [{ direction: 'out', bit: hex(DEVICE_MARK) }] : []),
    ...(connections.some(hasExtraCidrs) ? [{ direction: 'fwd', bit: hex(OUTBOUND_MARK) }] : []),
  ];
  const insidePeers = connections.flatMap((connection) => insideOf(connection)?.peer ?? []).map(hostCidr);
  const marked = Object.values(EVERYTHING).flatMap((all) =>
    marks.map(({ direction, bit }) => selector(all, all, direction, `${bit}/${bit}`)),
  );
  return [
    ...marked,
    ...[...exempt, ...insidePeers].map((prefix) => selector(EVERYTHING[versionOf(prefix)], prefix, 'out')),
  ];
}

/**
 * The pass policies that the kernel has, in the same form. Libreswan's own, for neighbour discovery, name a protocol
 * and are left out.
 */
export function passPoliciesAmong(policies: readonly KernelPolicy[]): string[] {
  return policies
    .filter(({ priority, protects, narrowed }) => priority === PASS_PRIORITY && !protects && !narrowed)
    .map(({ source, destination, direction, mark }) => selector(source, destination, direction, mark));
}

export function selector(source: string, destination: string, direction: string, mark?: string): string {
  const marking = mark ? ` mark ${mark.replace('/', ' mask ')}` : '';
  return `src ${canonicalCidr(source)} dst ${canonicalCidr(destination)} dir ${direction}${marking}`;
}
