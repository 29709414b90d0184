/**
 * Addresses that a connection gives as its peer's, but that are the router's own.
 *
 * The API accepts them, as stock VPNaaS does, and a subnet can be attached long after the connection was made. The
 * router delivers traffic for an attached subnet there and never to a tunnel, however well that tunnel negotiates.
 */
import { type Cidr, canonicalAddress, contains, isAddress, type Range, rangeOf } from './addresses.js';
import type { Warning } from './diagnostics.js';
import { type Down, down } from './status.js';

export interface RouterAddresses {
  /** The subnets of the router's interfaces, each once. The external network is not among them. */
  readonly attached: readonly { readonly cidr: string; readonly range: Cidr; readonly transit: boolean }[];
  /** The addresses of the router and of its VPN gateway, in canonical form. */
  readonly own: ReadonlySet<string>;
}

export interface AddressConflicts {
  readonly warnings: readonly Warning[];
  /** Set if the conflicts leave the tunnel nothing to carry. */
  readonly state: Down | undefined;
}

export function addressConflicts(
  router: RouterAddresses,
  peerAddress: string,
  peerCidrs: readonly string[],
): AddressConflicts {
  const ofAddress = peerAddressWarnings(router, peerAddress);
  const ofCidrs = peerCidrs.flatMap((cidr) => peerCidrWarning(router, cidr) ?? []);
  const fatal = ofAddress[0] ?? (ofCidrs.length === peerCidrs.length ? ofCidrs[0] : undefined);
  return { warnings: [...ofAddress, ...ofCidrs], state: fatal && down('address_conflict', fatal.message) };
}

function peerAddressWarnings({ own }: RouterAddresses, peerAddress: string): Warning[] {
  if (!isAddress(peerAddress) || !own.has(canonicalAddress(peerAddress))) return [];
  const message = `The peer_address ${peerAddress} belongs to this router; give the address of the other site's gateway.`;
  return [{ code: 'peer_address_own', message }];
}

/** A peer CIDR may cover attached subnets, as long as some of its addresses lie outside them. */
function peerCidrWarning({ attached }: RouterAddresses, cidr: string): Warning | undefined {
  const range = rangeOf(cidr);
  const outer = attached.find((subnet) => contains(subnet.range, range));
  if (outer?.transit) {
    return {
      code: 'peer_cidr_on_transit',
      message: `The peer CIDR ${cidr} is on ${outer.cidr}, the network between the router and its VPN gateway, so nothing for it enters the tunnel; use other addresses at the peer.`,
    };
  }
  const inner = attached.filter((subnet) => contains(range, subnet.range));
  if (!outer && inner.reduce((sum, subnet) => sum + sizeOf(subnet.range), 0n) < sizeOf(range)) return undefined;
  const where = outer ? `within the router's subnet ${outer.cidr}` : "filled by the router's own subnets";
  return {
    code: 'peer_cidr_attached',
    message: `The peer CIDR ${cidr} is ${where}, so nothing for it enters the tunnel; give the two sites different addresses, or translate them with local_nat and peer_nat.`,
  };
}

function sizeOf({ first, last }: Range): bigint {
  return last - first + 1n;
}
