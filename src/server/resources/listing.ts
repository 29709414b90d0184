/**
 * Lists any collection.
 *
 * A list is read in ranges of up to `MAX_PAGE` rows, each starting after the last row of the one before. `parts.ts` cuts
 * a range further, so that no step holds the event loop for long.
 */
import { type Caller, readsAll } from '../../model/caller.js';
import type { QueryKey } from '../../model/resource.js';
import type { ServerContext } from '../core/context.js';
import { after, oneOf, selectColumns, selectRows } from '../store/rows.js';
import type { ResourceTable } from '../store/tables.js';
import { type Collection, findVisible, type ReadRequest, visibleTo } from './collection.js';
import { storedFields } from './fields.js';
import { type ListQuery, MAX_PAGE, parseListQuery } from './list-query.js';
import { hasLongColumn, needsParts, partsOf, selectSizes } from './parts.js';
import { presenterOf, readAs, type View } from './views.js';

export interface Page {
  readonly items: View[];
  /** Present if the list is paged: the markers of the pages before and after it, where there may be one. */
  readonly paging?: { readonly previous: string | undefined; readonly next: string | undefined };
  /** Present if the items go on. Each part is read when it is asked for. */
  readonly rest?: AsyncIterator<View[]>;
}

/** Up to a page of a list's rows. `items` is its first part, and `otherParts` has the ids of those still to be read. */
interface Range {
  /** In the order in which they are shown. */
  readonly ids: readonly string[];
  readonly items: View[];
  readonly otherParts: readonly string[][];
  /** The last row that was read, if more may follow. It has at least the columns that the list is sorted by. */
  readonly last: object | undefined;
}

export class Listing<T extends ResourceTable, Create, Update, Field extends string> {
  readonly #context: ServerContext;
  readonly #collection: Collection<T, Create, Update, Field>;

  constructor(context: ServerContext, collection: Collection<T, Create, Update, Field>) {
    this.#context = context;
    this.#collection = collection;
  }

  async list(caller: Caller, parameters: URLSearchParams): Promise<Page> {
    const collection = this.#collection;
    const query = parseListQuery(
      { ...collection.resource, queryKeys: this.#queryKeys(caller) },
      collection.filters,
      parameters,
    );
    const { limit, marker, reverse } = query;
    const from =
      marker &&
      (await readAs(this.#context, caller, this.#collection, (reading) => findVisible(reading, collection, marker)));
    if (marker && !from) return { items: [] };
    const range = await this.#range(caller, query, from || undefined, 'first');
    const { ids, items, otherParts, last } = range;
    const isPaged = limit !== undefined || (reverse && last !== undefined);
    const goesOn = otherParts.length > 0 || (last && !isPaged);
    const rest = goesOn ? this.#rest(caller, query, isPaged ? { ...range, last: undefined } : range) : undefined;
    const paging = { previous: !reverse || last ? ids[0] : undefined, next: reverse || last ? ids.at(-1) : undefined };
    return { items, rest, paging: isPaged ? paging : undefined };
  }

  /**
   * The rows that come after `from`. Only a list's first range is one snapshot. The later ones are always read in parts,
   * whose rows are freed before they reach the old generation of the heap.
   */
  #range(caller: Caller, query: ListQuery, from: object | undefined, which: 'first' | 'later'): Promise<Range> {
    const { order, limit = MAX_PAGE, fields, reverse } = query;
    const { table, resource, selfContained } = this.#collection;
    const stored = selfContained && storedFields({ ...resource, queryKeys: this.#queryKeys(caller) }, fields);
    const isNarrow = stored && !hasLongColumn(table, stored.columns);
    const where = [...visibleTo(caller, this.#collection), ...query.where, ...(from ? [after(order, from)] : [])];
    const selection = { where, order, limit };
    const inOrder = <R extends { readonly id: string }>(found: R[]) => {
      const rows = reverse ? found.toReversed() : found;
      return { rows, ids: rows.map(({ id }) => id), last: found[limit - 1] };
    };
    return readAs(this.#context, caller, this.#collection, async (reading) => {
      const { db } = reading;
      if (isNarrow) {
        const columns = [...stored.columns, ...order.map(({ column }) => column)];
        const { rows, ...range } = inOrder(await selectColumns(db, table, columns, selection));
        return { ...range, items: rows.map(stored.present), otherParts: [] };
      }
      if (which === 'later' || (await needsParts(db, table, selection))) {
        const { rows, ...range } = inOrder(await selectSizes(db, table, selection));
        const [first = [], ...otherParts] = partsOf(rows);
        return { ...range, items: await this.#part(reading, query, first), otherParts };
      }
      // One statement reads the rows, so they are a snapshot also where there is no transaction.
      const { rows, ...range } = inOrder(await selectRows(db, table, selection));
      return {
        ...range,
        items: rows.map(await presenterOf(this.#collection, { ...reading, fields }, rows)),
        otherParts: [],
      };
    });
  }

  /** A row that has gone since its id was read, or that no longer matches, is left out. */
  async #part(reading: ReadRequest, { where, fields }: ListQuery, ids: readonly string[]): Promise<View[]> {
    const conditions = [oneOf('id', ids), ...visibleTo(reading.caller, this.#collection), ...where];
    const found = await selectRows(reading.db, this.#collection.table, { where: conditions });
    const byId = new Map(found.map((row) => [row.id, row]));
    const rows = ids.map((id) => byId.get(id)).filter((row) => row !== undefined);
    return rows.map(await presenterOf(this.#collection, { ...reading, fields }, rows));
  }

  async *#rest(caller: Caller, query: ListQuery, first: Range): AsyncGenerator<View[]> {
    for (let range = first; ; ) {
      for (const ids of range.otherParts)
        yield await readAs(this.#context, caller, this.#collection, (reading) => this.#part(reading, query, ids));
      if (!range.last) return;
      range = await this.#range(caller, query, range.last, 'later');
      yield range.items;
    }
  }

  #queryKeys(caller: Caller): ReadonlyMap<string, QueryKey> {
    const { resource, adminKeys = [] } = this.#collection;
    return new Map([...resource.queryKeys].filter(([field]) => readsAll(caller) || !adminKeys.includes(field)));
  }
}
