/**
 * Plans an import, as a three-way merge. It does no I/O.
 *
 * An import can be repeated while both Neutron and Culvert are in use, so a difference may come from either side. The
 * ledger tells which: it holds a digest of each object as the last import left it in Culvert.
 *
 * An object follows Neutron only while it is unmodified in Culvert. Nothing is removed that a remaining object refers to.
 */
import { differingFields, type Finding, type Item, keyOf, nameOf, referencesOf, type SourceItem } from './items.js';
import type { TargetItem, TargetState } from './target.js';
import type { SourceState } from './translate.js';

export interface Plan {
  /** In `add` and `update`, an item comes after those that it refers to. In `remove`, it comes before them. */
  readonly add: SourceItem[];
  readonly update: SourceItem[];
  readonly remove: Item[];
  readonly same: TargetItem[];
  /** Keys of what is gone on both sides. */
  readonly forget: string[];
  readonly refused: Finding[];
  /** Where Culvert differs from Neutron, and stays so. */
  readonly kept: Finding[];
}

export function merge(source: Pick<SourceState, 'items' | 'refused'>, { items: target, ledger }: TargetState): Plan {
  const plan: Plan = { add: [], update: [], remove: [], same: [], forget: [], refused: [...source.refused], kept: [] };
  const refused = new Set(source.refused.map(({ about }) => keyOf(about)));
  const inNeutron = (key: string): boolean => source.items.has(key) || refused.has(key);
  const isUnmodified = (item: TargetItem): boolean => ledger.get(keyOf(item)) === item.digest;
  const keep = (about: Item, text: string, detail?: string): void => void plan.kept.push({ about, text, detail });

  /** For each object, one that refers to it and that is kept as it is in Culvert. */
  const users = new Map<string, Item>();
  const pin = (item: Item): void => {
    for (const reference of referencesOf(item)) users.set(keyOf(reference), item);
  };
  const dependantsFirst = [...target.values()].reverse();
  for (const item of dependantsFirst) {
    const key = keyOf(item);
    const wanted = source.items.get(key);
    if (wanted && (isUnmodified(item) || differingFields(wanted, item).length === 0)) continue;
    const user = users.get(key);
    if (!inNeutron(key) && isUnmodified(item) && !user) {
      plan.remove.push(item);
      continue;
    }
    pin(item);
    if (wanted) keep(item, 'Changed in Culvert.', fieldNames(differingFields(wanted, item)));
    else if (refused.has(key)) keep(item, "Neutron's is not taken, so Culvert's stays as it is.");
    else if (!ledger.has(key)) keep(item, 'Made in Culvert.');
    else if (user) keep(item, 'Gone from Neutron, but in use in Culvert.', `by ${nameOf(user)}`);
    else keep(item, 'Gone from Neutron, but changed in Culvert.');
  }

  const remaining = new Set(target.keys());
  for (const [key, wanted] of source.items) {
    const item = target.get(key);
    const differing = item && differingFields(wanted, item);
    const missing = referencesOf(wanted).find((reference) => !remaining.has(keyOf(reference)));
    const user = users.get(key);
    if (item && differing?.length === 0) plan.same.push(item);
    else if (item && !isUnmodified(item)) continue;
    else if (!item && ledger.has(key)) keep(wanted, 'Deleted in Culvert.');
    else if (missing) plan.refused.push({ about: wanted, text: `Its ${nameOf(missing)} is no longer in Culvert.` });
    else if (!item) {
      plan.add.push(wanted);
      remaining.add(key);
    } else if (user && isFixedInUse(wanted)) {
      keep(item, 'Changed in Neutron, but in use in Culvert.', `by ${nameOf(user)}`);
    } else plan.update.push(wanted);
  }

  // A connection that could not be updated still needs the objects that it refers to in Culvert.
  for (const { about } of plan.refused) {
    const item = target.get(keyOf(about));
    for (const reference of item ? referencesOf(item) : []) {
      const index = plan.remove.findIndex((each) => keyOf(each) === keyOf(reference));
      for (const used of index < 0 ? [] : plan.remove.splice(index, 1)) {
        keep(used, 'Gone from Neutron, but in use in Culvert.', `by ${nameOf(about)}`);
      }
    }
  }
  plan.forget.push(...[...ledger.keys()].filter((key) => !target.has(key) && !inNeutron(key)));
  return plan;
}

/** By the API's names for them. A device number follows from other fields. */
function fieldNames(columns: readonly string[]): string {
  return columns.flatMap((column) => (column === 'device_number' ? [] : column.replace(/^sealed_/, ''))).join(', ');
}

/** As in the API: changing a policy would change the tunnels that use it. */
function isFixedInUse({ kind }: Item): boolean {
  return kind === 'ikepolicies' || kind === 'ipsecpolicies';
}
