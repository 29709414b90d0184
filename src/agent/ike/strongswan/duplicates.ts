/**
 * Finds duplicate IKEv2 SAs. Pure.
 *
 * They remain when both ends initiate at once, or when a peer comes back without INITIAL_CONTACT. Left alone they would
 * be rekeyed for ever.
 */
import { contains } from '../../../model/addresses.js';
import { selectorRange } from '../../../model/narrowing.js';
import { groupBy } from '../../../runtime/group-by.js';
import { connectionIdOfChild, peerOfIke } from '../sa-names.js';
import { type ChildSa, type IkeSa, isCarrying } from './sas.js';

/** SAs that the two ends began within this many seconds of each other are both alive. */
const AT_ONCE_SECONDS = 2;

export function duplicatesAmong(sas: readonly IkeSa[]): IkeSa[] {
  const settled = sas.filter((sa) => !sa.v1 && sa.fields.state === 'ESTABLISHED' && !sa.makingChild);
  return [...groupBy(settled, ({ name }) => peerOfIke(name)).values()].flatMap((group) => {
    const [newest, ...older] = group
      .filter((sa) => sa.children.some(isCarrying))
      .sort((a, b) => Number(b.id) - Number(a.id));
    for (const other of older) {
      if (!newest) break;
      // The far end may be doing the same, and may count the other as the newer. Both ends see the same SPIs.
      const collided =
        other.initiator !== newest.initiator && Math.abs(ageOf(other) - ageOf(newest)) <= AT_ONCE_SECONDS;
      const [kept, duplicate] = collided && spiOf(other) > spiOf(newest) ? [other, newest] : [newest, other];
      if (repeats(duplicate, kept)) return duplicate;
    }
    return [];
  });
}

const ageOf = ({ fields }: IkeSa): number => Number(fields.established);
const spiOf = ({ fields }: IkeSa): string => String(fields['initiator-spi']);

function repeats(duplicate: IkeSa, kept: IkeSa): boolean {
  const isWithin = (inner: ChildSa, outer: ChildSa): boolean =>
    connectionIdOfChild(inner.name) === connectionIdOfChild(outer.name) &&
    (['local-ts', 'remote-ts'] as const).every((side) => {
      const ranges = outer[side].flatMap(selectorRange);
      return inner[side].flatMap(selectorRange).every((range) => ranges.some((each) => contains(each, range)));
    });
  const others = kept.children.filter(isCarrying);
  return duplicate.children.filter(isCarrying).every((child) => others.some((other) => isWithin(child, other)));
}
