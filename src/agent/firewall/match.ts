/** Renders address matches in nftables syntax. */
import { cidrsOf, formatAddress, type IpVersion, type Range, rangeOf, union } from '../../model/addresses.js';

type Field = 'saddr' | 'daddr';

export const familyOf = (version: IpVersion): string => (version === 4 ? 'ip' : 'ip6');

/** One rule for each family that `ranges` has. */
export function rules(field: Field, ranges: readonly Range[], action: string): string[] {
  return ([4, 6] as const).flatMap((version) => {
    const ofFamily = ranges.filter((range) => range.version === version);
    return ofFamily.length > 0 ? `${match(version, field, ofFamily)} ${action}` : [];
  });
}

/** Packets from one of `sources` to one of `destinations`, which are all of one family. */
export function between(version: IpVersion, sources: readonly string[], destinations: readonly string[]): string {
  return `${match(version, 'saddr', sources.map(rangeOf))} ${match(version, 'daddr', destinations.map(rangeOf))}`;
}

/** nft refuses a set whose elements overlap. */
function match(version: IpVersion, field: Field, ranges: readonly Range[]): string {
  const elements = union(ranges).map(elementOf);
  return `${familyOf(version)} ${field} { ${elements.join(', ')} }`;
}

/** A range that is one CIDR is written as such, since that is what an operator will search for. */
function elementOf(range: Range): string {
  const [cidr, another] = cidrsOf(range);
  return cidr && !another ? cidr : [range.first, range.last].map((end) => formatAddress(range.version, end)).join('-');
}
