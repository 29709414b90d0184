/**
 * Decides what an import does, from three states: Neutron's, Culvert's, and what the last import left in Culvert.
 * An object follows Neutron only while nobody has touched it in Culvert. Pure.
 */
import { differingFields, type Finding, type Item, keyOf, nameOf, needsOf, type StockItem } from './items.js';
import type { Present, PresentItem } from './target.js';
import type { Stock } from './translate.js';

export interface Plan {
  /** These two have each item after those that it refers to, and `remove` has it before them. */
  readonly add: StockItem[];
  readonly update: StockItem[];
  readonly remove: Item[];
  readonly same: PresentItem[];
  /** Keys of what is gone on both sides. */
  readonly forget: string[];
  readonly refused: Finding[];
  /** Where Culvert differs from Neutron, and stays so. */
  readonly kept: Finding[];
}

export function merge(stock: Pick<Stock, 'items' | 'refused'>, { items: present, ledger }: Present): Plan {
  const plan: Plan = { add: [], update: [], remove: [], same: [], forget: [], refused: [...stock.refused], kept: [] };
  const refused = new Set(stock.refused.map(({ about }) => keyOf(about)));
  const inNeutron = (key: string): boolean => stock.items.has(key) || refused.has(key);
  const untouched = (item: PresentItem): boolean => ledger.get(keyOf(item)) === item.digest;
  const keep = (about: Item, text: string, detail?: string): void => void plan.kept.push({ about, text, detail });

  /** For each object, one that stays as Culvert has it and refers to it. */
  const users = new Map<string, Item>();
  const pin = (item: Item): void => {
    for (const need of needsOf(item)) users.set(keyOf(need), item);
  };
  const dependantsFirst = [...present.values()].reverse();
  for (const item of dependantsFirst) {
    const key = keyOf(item);
    const wanted = stock.items.get(key);
    if (wanted && (untouched(item) || differingFields(wanted, item).length === 0)) continue;
    const user = users.get(key);
    if (!inNeutron(key) && untouched(item) && !user) {
      plan.remove.push(item);
      continue;
    }
    pin(item);
    if (wanted) keep(item, 'Changed in Culvert.', differingFields(wanted, item).join(', '));
    else if (refused.has(key)) keep(item, "Neutron's is not taken, so Culvert's stays as it is.");
    else if (!ledger.has(key)) keep(item, 'Made in Culvert.');
    else if (user) keep(item, 'Gone from Neutron, but in use in Culvert.', `by ${nameOf(user)}`);
    else keep(item, 'Gone from Neutron, but changed in Culvert.');
  }

  const staying = new Set(present.keys());
  for (const [key, wanted] of stock.items) {
    const item = present.get(key);
    const differing = item && differingFields(wanted, item);
    const lacking = needsOf(wanted).find((need) => !staying.has(keyOf(need)));
    const user = users.get(key);
    if (item && differing?.length === 0) plan.same.push(item);
    else if (item && !untouched(item)) continue;
    else if (!item && ledger.has(key)) keep(wanted, 'Deleted in Culvert.');
    else if (lacking) plan.refused.push({ about: wanted, text: `Its ${nameOf(lacking)} is no longer in Culvert.` });
    else if (!item) {
      plan.add.push(wanted);
      staying.add(key);
    } else if (user && isFixedInUse(wanted)) {
      keep(item, 'Changed in Neutron, but in use in Culvert.', `by ${nameOf(user)}`);
    } else plan.update.push(wanted);
  }

  // A connection that could not follow still stands on what it had.
  for (const { about } of plan.refused) {
    const item = present.get(keyOf(about));
    for (const need of item ? needsOf(item) : []) {
      const index = plan.remove.findIndex((each) => keyOf(each) === keyOf(need));
      for (const used of index < 0 ? [] : plan.remove.splice(index, 1)) {
        keep(used, 'Gone from Neutron, but in use in Culvert.', `by ${nameOf(about)}`);
      }
    }
  }
  plan.forget.push(...[...ledger.keys()].filter((key) => !present.has(key) && !inNeutron(key)));
  return plan;
}

/** As in the API: changing a policy would change the tunnels that use it. */
function isFixedInUse({ kind }: Item): boolean {
  return kind === 'ikepolicies' || kind === 'ipsecpolicies';
}
