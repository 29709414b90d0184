/** A list of words in one column, which is null while the list is empty. */
export type ListColumn = string | null;

export function joinList(items: readonly string[]): ListColumn {
  return items.join(',') || null;
}

/** `Item` is what the column was checked to hold when it was written. */
export function splitList<Item extends string = string>(column: ListColumn): Item[] {
  return column ? (column.split(',') as Item[]) : [];
}

/** Joins those of the named lists that `input` has. */
export function joinLists<Field extends string>(
  input: { readonly [Name in Field]?: readonly string[] | undefined },
  fields: readonly Field[],
): { [Name in Field]?: ListColumn } {
  const columns: { [Name in Field]?: ListColumn } = {};
  for (const field of fields) if (input[field]) columns[field] = joinList(input[field]);
  return columns;
}
