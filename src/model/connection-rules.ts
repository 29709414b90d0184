/** What makes a site connection valid, given the things that it refers to. */
import { canonicalCidr, hostCidr, type IpVersion, isAddress, isRemoteUnicast, versionOf } from './addresses.js';
import { isAead, type Proposal } from './algorithms.js';
import { ApiError, type ErrorType } from './errors.js';

export const MIN_MTU = { 4: 68, 6: 1280 } as const;

/** IKEv1 needs one SA for each pair of subnets, and a daemon takes a connection in one message. */
export const MAX_SUBNET_PAIRS = 1024;

export interface Ends {
  readonly peer_cidrs: readonly string[];
  readonly local_ep_group_id: string | null;
  readonly peer_ep_group_id: string | null;
}

export type Mode =
  | { readonly kind: 'legacy'; readonly subnetId: string; readonly peerCidrs: readonly string[] }
  | { readonly kind: 'groups'; readonly localGroupId: string; readonly peerGroupId: string };

/** A service with a subnet takes `peer_cidrs`; one without takes two endpoint groups. */
export function modeOf(serviceSubnetId: string | null, ends: Ends): Mode {
  const { peer_cidrs: peerCidrs, local_ep_group_id: localGroupId, peer_ep_group_id: peerGroupId } = ends;
  if (serviceSubnetId) {
    if (peerCidrs.length === 0) {
      throw new ApiError('MissingPeerCidrs', 'The VPN service has a subnet_id, so the connection needs peer_cidrs.');
    }
    if (localGroupId || peerGroupId) {
      throw new ApiError('InvalidEndpointGroup', 'The VPN service has a subnet_id, so it takes no endpoint groups.');
    }
    return { kind: 'legacy', subnetId: serviceSubnetId, peerCidrs };
  }
  if (peerCidrs.length > 0) {
    throw new ApiError('PeerCidrsInvalid', 'The VPN service has no subnet_id: use peer_ep_group_id, not peer_cidrs.');
  }
  if (!localGroupId || !peerGroupId) {
    const missing = [!localGroupId && 'local_ep_group_id', !peerGroupId && 'peer_ep_group_id'].filter(Boolean);
    throw new ApiError('MissingRequiredEndpointGroup', `The connection needs ${missing.join(' and ')}.`);
  }
  return { kind: 'groups', localGroupId, peerGroupId };
}

export function checkSelectors(mode: Mode, local: readonly string[], peer: readonly string[], mtu: number): void {
  const version = soleVersion(local, 'MixedIPVersionsForIPSecEndpoints', 'The local endpoint group');
  const peerVersion =
    mode.kind === 'legacy'
      ? soleVersion(peer, 'MixedIPVersionsForPeerCidrs', 'peer_cidrs')
      : soleVersion(peer, 'MixedIPVersionsForIPSecEndpoints', 'The peer endpoint group');
  if (version !== peerVersion) {
    throw new ApiError(
      'MixedIPVersionsForIPSecConnection',
      `The local subnets are IPv${version} and the peer's are IPv${peerVersion}.`,
    );
  }
  if (local.length * peer.length > MAX_SUBNET_PAIRS) {
    throw new ApiError(
      'HTTPBadRequest',
      `${local.length} local and ${peer.length} peer subnets make more than ${MAX_SUBNET_PAIRS} pairs.`,
    );
  }
  if (mtu < MIN_MTU[version]) {
    throw new ApiError(
      'IPsecSiteConnectionMtuError',
      `The mtu must be at least ${MIN_MTU[version]} for IPv${version}.`,
    );
  }
}

function soleVersion(cidrs: readonly string[], type: ErrorType, what: string): IpVersion {
  const [version, another] = new Set(cidrs.map(versionOf));
  if (!version || another) throw new ApiError(type, `${what} mixes IPv4 and IPv6; make one connection for each.`);
  return version;
}

export function checkDpd(interval: number, timeout: number): void {
  if (timeout <= interval) {
    throw new ApiError(
      'IPsecSiteConnectionDpdIntervalValueError',
      `dpd.timeout (${timeout}) must be greater than dpd.interval (${interval}).`,
    );
  }
}

export function probesPeer(dpd: { readonly action: string; readonly interval: number }): boolean {
  return dpd.action !== 'disabled' && dpd.interval > 0;
}

export interface Gateway {
  readonly external_v4_ip: string | null;
  readonly external_v6_ip: string | null;
}

/** The gateway's address in the family of `peerAddress`. */
export function gatewayFor(gateway: Gateway, peerAddress: string): string | null {
  return versionOf(peerAddress) === 4 ? gateway.external_v4_ip : gateway.external_v6_ip;
}

/** `addresses` is the peer's address, or all those of its name. One must be usable. */
export function checkPeerReachable(gateway: Gateway, addresses: readonly string[]): void {
  const [first, ...others] = addresses.filter(isRemoteUnicast);
  if (!first) throw new ApiError('HTTPBadRequest', 'Invalid peer_address: it is not the address of another machine.');
  if (![first, ...others].some((address) => gatewayFor(gateway, address))) {
    throw new ApiError(
      'ExternalNetworkHasNoSubnet',
      `peer_address is IPv${versionOf(first)}, and the router's gateway has no such address.`,
    );
  }
}

export const TRANSPORT_RULE =
  'The encapsulation_mode transport reaches only the peer itself; make peer_address an IP address and the only peer CIDR, or use tunnel.';

/** A packet in transport mode has one pair of addresses, so they must be those of the two gateways. */
export function fitsTransportMode(peerAddress: string, peerCidrs: readonly string[]): boolean {
  return isAddress(peerAddress) && peerCidrs.every((cidr) => canonicalCidr(cidr) === hostCidr(peerAddress));
}

export function checkPolicies(
  ike: Proposal & { readonly ike_version: string },
  ipsec: Proposal & { readonly transform_protocol: string },
): void {
  if (ipsec.transform_protocol === 'ah-esp') {
    throw new ApiError('IpsecValidationFailure', 'The transform_protocol ah-esp is not supported; use esp.');
  }
  if (ike.ike_version !== 'v1') return;
  const { encryption_algorithm: cipher, auth_algorithm: hash } = ike;
  const unusable = isAead(cipher) || cipher.endsWith('-ctr') ? cipher : hash.startsWith('aes-') ? hash : undefined;
  if (unusable) {
    throw new ApiError('IkeValidationFailure', `IKEv1 cannot use ${unusable} in an IKE policy; use ike_version v2.`);
  }
  if (
    ipsec.auth_algorithm === 'aes-cmac' &&
    (ipsec.transform_protocol === 'ah' || !isAead(ipsec.encryption_algorithm))
  ) {
    throw new ApiError('IpsecValidationFailure', 'IKEv1 cannot use aes-cmac in an IPsec policy; use ike_version v2.');
  }
}
