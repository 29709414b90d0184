/** How a subnet's addresses are divided between its gateway and its pools, and which is handed out next. */
import { between, contains, formatAddress, hostRange, overlaps, type Range, rangeOf, versionOf } from './addresses.js';
import { ApiError } from './errors.js';
import type { Pool } from './network.js';

const UNUSABLE = ['0.0.0.0/8', '127.0.0.0/8', '224.0.0.0/4', '::/127', 'fe80::/10', 'ff00::/8'].map(rangeOf);

export function checkCidr(cidr: string, ipVersion: number): void {
  if (versionOf(cidr) !== ipVersion) {
    throw new ApiError('InvalidInput', `The cidr ${cidr} does not fit ip_version ${ipVersion}.`);
  }
  if (UNUSABLE.some((range) => overlaps(range, rangeOf(cidr)))) {
    throw new ApiError(
      'InvalidInput',
      `The cidr ${cidr} holds loopback, multicast or other addresses that no port can have.`,
    );
  }
}

export function isHostOf(cidr: string, address: string): boolean {
  return contains(hostRange(rangeOf(cidr)), rangeOf(address));
}

export function defaultGateway(cidr: string): string {
  const { version, first } = hostRange(rangeOf(cidr));
  return formatAddress(version, first);
}

/** Every host address but the gateway's. */
export function defaultPools(cidr: string, gateway: string | null): Pool[] {
  const { version, first, last } = hostRange(rangeOf(cidr));
  const gap = gateway && isHostOf(cidr, gateway) ? rangeOf(gateway).first : last + 1n;
  return [
    { from: first, to: gap - 1n },
    { from: gap + 1n, to: last },
  ]
    .filter(({ from, to }) => from <= to)
    .map(({ from, to }) => ({ start: formatAddress(version, from), end: formatAddress(version, to) }));
}

export function checkLayout(cidr: string, gateway: string | null, pools: readonly Pool[]): void {
  if (gateway) checkGateway(cidr, gateway);
  const earlier: Range[] = [];
  for (const { start, end } of pools) {
    const pool = between(start, end);
    const name = `allocation pool ${start} to ${end}`;
    if (versionOf(start) !== versionOf(end) || pool.first > pool.last) {
      throw new ApiError('InvalidAllocationPool', `The ${name} is not a range.`);
    }
    if (!contains(hostRange(rangeOf(cidr)), pool)) {
      throw new ApiError('OutOfBoundsAllocationPool', `The ${name} is not within the hosts of ${cidr}.`);
    }
    if (earlier.some((other) => overlaps(other, pool))) {
      throw new ApiError('OverlappingAllocationPools', `The ${name} overlaps another.`);
    }
    if (gateway && contains(pool, rangeOf(gateway))) {
      throw new ApiError('GatewayConflictWithAllocationPools', `The ${name} holds the gateway_ip ${gateway}.`);
    }
    earlier.push(pool);
  }
}

/** The gateway may lie outside the subnet, as `fe80::1` and some hosting providers' gateways do. */
function checkGateway(cidr: string, gateway: string): void {
  const reserved = contains(rangeOf(cidr), rangeOf(gateway)) && !isHostOf(cidr, gateway);
  const unusable = !gateway.startsWith('fe80:') && UNUSABLE.some((range) => contains(range, rangeOf(gateway)));
  if (versionOf(gateway) !== versionOf(cidr) || reserved || unusable) {
    throw new ApiError('InvalidInput', `The gateway_ip ${gateway} cannot be the gateway of ${cidr}.`);
  }
}

/** `taken` holds canonical addresses. */
export function firstFreeAddress(pools: readonly Pool[], taken: ReadonlySet<string>): string | undefined {
  for (const { start, end } of pools) {
    const { version, first, last } = between(start, end);
    for (let value = first; value <= last; value++) {
      const address = formatAddress(version, value);
      if (!taken.has(address)) return address;
    }
  }
  return undefined;
}
