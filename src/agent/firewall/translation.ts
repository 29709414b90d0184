/**
 * The chains that translate a connection's addresses one to one, at its device. This module only computes them.
 *
 * They keep no state. So two far ends can use the same addresses and ports at once, and the rest of the namespace, with
 * its connection tracking, sees only the router's side of the translation.
 *
 * An ICMP error quotes the header of the packet that caused it, which is translated too. nft mends the checksums for
 * the outer header only. Between two CIDRs of one size the sum of the quoted header changes by a constant, and that is
 * made up for in one word: the quoted header's own checksum in IPv4, and the ICMPv6 checksum in IPv6.
 */
import type { TunnelSpec } from '../../contract/tunnel-spec.js';
import type { Chain, Table } from '../../linux/nftables.js';
import { formatAddress, type IpVersion, rangeOf } from '../../model/addresses.js';
import { hex } from './marks.js';
import { DROP, familyOf, ICMP_ERRORS, rules } from './match.js';
import { inwardMappings, ipVersionOf, type Mapping } from './reach.js';

type Field = 'saddr' | 'daddr';

/** Offsets in bits from the start of an ICMP error. */
const QUOTED = {
  4: { saddr: 160, daddr: 192, checksum: 144 },
  6: { saddr: 128, daddr: 256, checksum: 16 },
} as const;

const ONES = 0xffff;

export interface Translator {
  /** The rules that translate a packet and then go on to the next rule. */
  readonly inward: readonly string[];
  readonly outward: readonly string[];
  /** For the router's own packets, before anything else. */
  readonly originated: readonly string[];
  /** The chains that those rules jump to. Some are the same for every device. */
  readonly chains: Table;
}

export function translatorOf(device: number, traffic: TunnelSpec['traffic']): Translator {
  const version = ipVersionOf(traffic);
  const chains: Record<string, Chain> = {};
  const jump = (name: string, chainRules: readonly string[]): string[] => {
    if (chainRules.length === 0) return [];
    chains[name] = { rules: chainRules };
    return [`jump ${name}`];
  };
  const add = (constant: number): string[] =>
    bitsOf(constant).flatMap((bit) => jump(`checksum${version}_plus_${1 << bit}`, addition(version, bit)));
  const direction = (name: string, sources: readonly Mapping[], destinations: readonly Mapping[]): string[] => {
    const outer = (field: Field, mappings: readonly Mapping[]): string[] =>
      jump(
        `${name}_${field}`,
        mappings.map((mapping) => `${rewrite(version, field, mapping)} return`),
      );
    const quoted = (field: Field, mappings: readonly Mapping[]): string[] =>
      jump(
        `${name}_quoted_${field}`,
        mappings.flatMap((mapping) => {
          const selected = quotes(version, field, mapping.from);
          const steps = [...add(checksumChange(mapping)), `${rewriteQuoted(version, field, mapping)} return`];
          return steps.map((step) => `${selected} ${step}`);
        }),
      ).map((action) => `${ICMP_ERRORS[version]} ${action}`);
    // The quoted packet went the other way.
    const inError = [...quoted('saddr', destinations), ...quoted('daddr', sources)];
    return [...outer('saddr', sources), ...outer('daddr', destinations), ...inError];
  };

  const { local, peer } = inwardMappings(traffic);
  const reversed = (mappings: readonly Mapping[]): Mapping[] =>
    mappings.map(({ from, to }) => ({ from: to, to: from }));
  const inward = direction(`in_${device}`, peer, local);
  const outward = direction(`out_${device}`, reversed(local), reversed(peer));
  // If an xfrm interface cannot send a packet, the kernel reports that to the translated source, which is nobody here.
  // The error would take the default route, and quote the packet in clear.
  const shown = local.map(({ from }) => rangeOf(from));
  const unsent = shown.length > 0 ? traffic.peer_cidrs.map((cidr) => `${quotes(version, 'daddr', cidr)} ${DROP}`) : [];
  const originated = jump(`unsent_${device}`, unsent).flatMap((action) =>
    rules('daddr', shown, `${ICMP_ERRORS[version]} ${action}`),
  );
  return { inward, outward, originated, chains };
}

function rewrite(version: IpVersion, field: Field, { from, to }: Mapping): string {
  const address = `${familyOf(version)} ${field}`;
  const difference = formatAddress(version, rangeOf(from).first ^ rangeOf(to).first);
  return `${address} ${from} ${address} set ${address} ^ ${difference}`;
}

/** An address, or a mask, as the 16-bit words that a checksum is made of. */
function wordsOf(version: IpVersion, value: bigint): number[] {
  const count = version === 4 ? 2 : 8;
  return Array.from({ length: count }, (_, index) => Number((value >> BigInt(16 * (count - 1 - index))) & 0xffffn));
}

const wordAt = (bit: number): string => `@th,${bit},16`;

/** Matches an error whose quoted header has an address of the CIDR in that field. */
function quotes(version: IpVersion, field: Field, cidr: string): string {
  const { first, last } = rangeOf(cidr);
  const hostMasks = wordsOf(version, last - first);
  return wordsOf(version, first)
    .flatMap((word, index) => {
      const mask = ONES & ~(hostMasks[index] ?? 0);
      const masked = mask === ONES ? '' : ` & ${hex(mask)}`;
      return mask === 0 ? [] : `${wordAt(QUOTED[version][field] + 16 * index)}${masked} == ${hex(word)}`;
    })
    .join(' ');
}

function rewriteQuoted(version: IpVersion, field: Field, { from, to }: Mapping): string {
  return wordsOf(version, rangeOf(from).first ^ rangeOf(to).first)
    .flatMap((difference, index) => {
      const word = wordAt(QUOTED[version][field] + 16 * index);
      return difference === 0 ? [] : `${word} set ${word} ^ ${hex(difference)}`;
    })
    .join(' ');
}

/** What a checksum gains, in ones' complement, when one address that it covers is translated. */
function checksumChange({ from, to }: Mapping): number {
  const modulus = BigInt(ONES);
  return Number((((rangeOf(from).first - rangeOf(to).first) % modulus) + modulus) % modulus);
}

function bitsOf(value: number): number[] {
  return Array.from({ length: 16 }, (_, bit) => bit).filter((bit) => value & (1 << bit));
}

/**
 * nft cannot add. But adding one bit only flips the run of ones that starts there and the zero after it, with the carry
 * going round from the highest bit to the lowest. So there is a rule for each length of that run.
 */
function addition(version: IpVersion, bit: number): string[] {
  const word = wordAt(QUOTED[version].checksum);
  const run = (length: number): number => {
    const bits = (2 ** length - 1) * 2 ** bit;
    return (bits % 0x10000) + Math.floor(bits / 0x10000);
  };
  const carries = Array.from({ length: 16 }, (_, ones) => {
    const flipped = hex(run(ones + 1));
    return `${word} & ${flipped} == ${hex(run(ones))} ${word} set ${word} ^ ${flipped} return`;
  });
  // All ones are another way to write zero.
  return [...carries, `${word} set ${hex(1 << bit)}`];
}
