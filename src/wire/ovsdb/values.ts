import type { Atom, Datum } from './datum.js';

export type { Atom };

/** A value in the form that it has on the wire. */
export type Value = Atom | ['uuid', string] | ['named-uuid', string] | ['set', Value[]] | ['map', [Value, Value][]];

export function uuid(id: string): Value {
  return ['uuid', id];
}

/** The row that an `insert` of the same transaction makes under this `uuid-name`. */
export function namedUuid(name: string): Value {
  return ['named-uuid', name];
}

export function set(items: readonly Value[]): Value {
  return ['set', [...items]];
}

export function map(entries: Readonly<Record<string, string>>): Value {
  return ['map', Object.entries(entries)];
}

export type Condition = [
  column: string,
  fn: '==' | '!=' | 'includes' | 'excludes' | '<' | '<=' | '>' | '>=',
  value: Value,
];

/** On a map, `insert` leaves a key that exists as it is; to replace one, `delete` it first. */
export type Mutation = [column: string, mutator: 'insert' | 'delete' | '+=' | '-=' | '*=' | '/=' | '%=', value: Value];

export type Columns = Readonly<Record<string, Value>>;

interface OnRows {
  readonly table: string;
  /** All of them must hold. */
  readonly where: readonly Condition[];
}

export type Operation =
  | { readonly op: 'insert'; readonly table: string; readonly row: Columns; readonly 'uuid-name'?: string }
  | (OnRows & { readonly op: 'select'; readonly columns?: readonly string[] })
  | (OnRows & { readonly op: 'update'; readonly row: Columns })
  | (OnRows & { readonly op: 'mutate'; readonly mutations: readonly Mutation[] })
  | (OnRows & { readonly op: 'delete' })
  | (OnRows & {
      readonly op: 'wait';
      readonly columns: readonly string[];
      readonly until: '==' | '!=';
      readonly rows: readonly Columns[];
      /** In milliseconds. With 0 this is a precondition, refused as `timed out` if it does not hold. */
      readonly timeout?: number;
    })
  | { readonly op: 'assert'; readonly lock: string }
  | { readonly op: 'comment'; readonly comment: string };

/** What one operation gave: `uuid` for insert, `rows` for select, `count` for update, mutate and delete. */
export interface Result {
  readonly uuid?: string;
  readonly count?: number;
  readonly rows?: Row[];
}

const NO_PAIRS = Object.freeze({});

/** One version of a row; a change makes a new object. A column that is absent, or of another type, reads as empty. */
export class Row {
  readonly uuid: string;
  readonly columns: ReadonlyMap<string, Datum>;

  constructor(id: string, columns: ReadonlyMap<string, Datum>) {
    this.uuid = id;
    this.columns = columns;
  }

  /** A string or uuid. A mandatory string that was never set is '', an optional one is undefined. */
  text(column: string): string | undefined {
    const [atom] = this.#atoms(column);
    return typeof atom === 'string' ? atom : undefined;
  }

  number(column: string): number | undefined {
    const [atom] = this.#atoms(column);
    return typeof atom === 'number' ? atom : undefined;
  }

  flag(column: string): boolean | undefined {
    const [atom] = this.#atoms(column);
    return typeof atom === 'boolean' ? atom : undefined;
  }

  /** A set, sorted. Numbers and booleans are given as text, here and in `map`. */
  list(column: string): string[] {
    return this.#atoms(column).map(String);
  }

  map(column: string): Readonly<Record<string, string>> {
    const datum = this.columns.get(column);
    return datum?.kind === 'map' ? datum.pairs : NO_PAIRS;
  }

  #atoms(column: string): readonly Atom[] {
    const datum = this.columns.get(column);
    return datum?.kind === 'set' ? datum.atoms : [];
  }
}
