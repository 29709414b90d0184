/** Splits a connection's CIDRs into the traffic selectors of IKEv2 child SAs. */
import { versionOf } from '../model/addresses.js';

/** A payload counts its selectors in one byte. With IPv6, so many would be more than strongSwan takes in a message. */
const MAX_SELECTORS = { 4: 255, 6: 220 } as const;
const SELECTORS_IN_A_PART = 128;

/** One entry for each SA. Together they cover every pair of a local and a peer CIDR once. */
export function selectorLists(
  local: readonly string[],
  peer: readonly string[],
): { readonly local: readonly string[]; readonly peer: readonly string[] }[] {
  return partsOf(local).flatMap((locals) => partsOf(peer).map((peers) => ({ local: locals, peer: peers })));
}

function partsOf(cidrs: readonly string[]): (readonly string[])[] {
  if (cidrs.length <= MAX_SELECTORS[versionOf(cidrs[0] ?? '')]) return [cidrs];
  const count = Math.ceil(cidrs.length / SELECTORS_IN_A_PART);
  return Array.from({ length: count }, (_, index) =>
    cidrs.slice(index * SELECTORS_IN_A_PART, (index + 1) * SELECTORS_IN_A_PART),
  );
}
