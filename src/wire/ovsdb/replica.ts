import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { applyDifference, type Datum, decodeDatum } from './datum.js';
import { OvsdbFormatError } from './errors.js';
import type { Schema, TableType } from './schema.js';
import { validate } from './validate.js';
import { Row } from './values.js';

export interface Change {
  readonly table: string;
  readonly before: Row | undefined;
  readonly after: Row | undefined;
}

const cells = z.record(z.string(), z.unknown()).optional();
const rowUpdate = z.object({ initial: cells, insert: cells, modify: cells, delete: z.null().optional() });
const tableUpdates = z.record(z.string(), z.record(z.string(), rowUpdate));

/**
 * The local copy of some tables. A message is read to its end before any of it is stored, so a faulty one
 * changes nothing, and the changes that are returned always add up to the contents.
 */
export class Replica {
  readonly #tables: ReadonlyMap<string, Map<string, Row>>;

  constructor(tables: readonly string[]) {
    this.#tables = new Map(tables.map((table) => [table, new Map()]));
  }

  rows(table: string): ReadonlyMap<string, Row> {
    const rows = this.#tables.get(table);
    if (!rows) throw new Error(`The table ${table} is not monitored.`);
    return rows;
  }

  /** Takes a new monitor's initial contents. Rows that have not changed stay the same objects. */
  replace(schema: Schema, wire: unknown): Change[] {
    const contents = validate(tableUpdates, wire);
    const changes = this.#read(schema, contents);
    for (const [table, rows] of this.#tables) {
      const sent = contents[table] ?? {};
      for (const [id, before] of rows) if (!Object.hasOwn(sent, id)) changes.push({ table, before, after: undefined });
    }
    return this.#store(changes);
  }

  /** Takes an `update2` notification. */
  update(schema: Schema, wire: unknown): Change[] {
    return this.#store(this.#read(schema, validate(tableUpdates, wire)));
  }

  #read(schema: Schema, updates: z.infer<typeof tableUpdates>): Change[] {
    const changes: Change[] = [];
    for (const [table, rowUpdates] of Object.entries(updates)) {
      const type = schema.get(table);
      if (!type) throw new OvsdbFormatError(`The table ${table} was not asked for.`);
      const rows = this.rows(table);
      for (const [id, update] of Object.entries(rowUpdates)) {
        const before = rows.get(id);
        const after = nextVersion(type, id, before, update);
        if (!isDeepStrictEqual(before?.columns, after?.columns)) changes.push({ table, before, after });
      }
    }
    return changes;
  }

  #store(changes: Change[]): Change[] {
    for (const { table, before, after } of changes) {
      if (after) this.#tables.get(table)?.set(after.uuid, after);
      else if (before) this.#tables.get(table)?.delete(before.uuid);
    }
    return changes;
  }
}

function nextVersion(
  type: TableType,
  id: string,
  before: Row | undefined,
  update: z.infer<typeof rowUpdate>,
): Row | undefined {
  const fresh = update.initial ?? update.insert;
  if (fresh) {
    const columns = new Map<string, Datum>();
    for (const [name, { initial }] of type) {
      columns.set(name, Object.hasOwn(fresh, name) ? decodeDatum(fresh[name]) : initial);
    }
    return new Row(id, columns);
  }
  if (!before) throw new OvsdbFormatError(`The row ${id} was changed before it was sent.`);
  if (update.delete === null) return undefined;
  if (!update.modify) throw new OvsdbFormatError(`The update of row ${id} is empty.`);
  const columns = new Map(before.columns);
  for (const [name, wire] of Object.entries(update.modify)) {
    const old = columns.get(name);
    if (!old) throw new OvsdbFormatError(`The column ${name} was not asked for.`);
    columns.set(name, type.get(name)?.differential ? applyDifference(old, decodeDatum(wire)) : decodeDatum(wire));
  }
  return new Row(id, columns);
}
