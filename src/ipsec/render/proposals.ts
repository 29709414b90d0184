/** Splits what a policy allows into the proposals of IKE, whichever daemon is to send them. */
import { combinationsOf, isAead, NO_PFS, type Offer, type Pfs } from '../../model/algorithms.js';

/**
 * An IKEv2 proposal lists several algorithms of each kind, but cannot mix AEAD ciphers with others. Nor do all peers
 * take "no group" as one of its groups. An IKEv1 proposal has one algorithm of each kind.
 */
export function proposalsOf<Exchange extends Pfs>(offer: Offer<Exchange>, version: 'v1' | 'v2'): Offer<Exchange>[] {
  return version === 'v1'
    ? combinationsOf(offer).map((each) => ({
        ciphers: [each.encryption_algorithm],
        hashes: [each.auth_algorithm],
        groups: [each.pfs],
      }))
    : runsOf(offer.ciphers, isAead).flatMap((ciphers) =>
        runsOf(offer.groups, (group) => group === NO_PFS).map((groups) => ({ ...offer, ciphers, groups })),
      );
}

/** Splits a list wherever `test` changes its answer. */
function runsOf<T>(items: readonly T[], test: (item: T) => boolean): T[][] {
  const runs: T[][] = [];
  for (const item of items) {
    const last = runs.at(-1);
    if (last?.some((each) => test(each) === test(item))) last.push(item);
    else runs.push([item]);
  }
  return runs;
}
