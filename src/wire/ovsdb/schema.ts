import { z } from 'zod';
import { type Datum, decodeDatum } from './datum.js';
import { validate } from './validate.js';

const DEFAULT_ATOMS = {
  integer: 0,
  real: 0,
  boolean: false,
  string: '',
  uuid: '00000000-0000-0000-0000-000000000000',
};

const atomicType = z.enum(['integer', 'real', 'boolean', 'string', 'uuid']);
const baseType = z.union([atomicType, z.object({ type: atomicType }).transform(({ type }) => type)]);
const fullType = z.object({
  key: baseType,
  value: baseType.optional(),
  min: z.number().default(1),
  max: z.union([z.number(), z.literal('unlimited')]).default(1),
});
const columnType = z.preprocess((type) => (typeof type === 'string' ? { key: type } : type), fullType);
const wireSchema = z.object({
  tables: z.record(z.string(), z.object({ columns: z.record(z.string(), z.object({ type: columnType })) })),
});

export interface ColumnType {
  /** What the column holds when a new row does not mention it. */
  readonly initial: Datum;
  /** Whether a change comes as a difference. If at most one element fits, it comes as the new contents. */
  readonly differential: boolean;
}

export type TableType = ReadonlyMap<string, ColumnType>;
export type Schema = ReadonlyMap<string, TableType>;

/** Keeps what is needed to read `update2` messages. */
export function parseSchema(wire: unknown): Schema {
  return new Map(
    Object.entries(validate(wireSchema, wire).tables).map(([table, { columns }]) => [
      table,
      new Map(Object.entries(columns).map(([column, { type }]) => [column, describe(type)])),
    ]),
  );
}

function describe({ key, value, min, max }: z.infer<typeof fullType>): ColumnType {
  const element = value ? [DEFAULT_ATOMS[key], DEFAULT_ATOMS[value]] : DEFAULT_ATOMS[key];
  return { initial: decodeDatum([value ? 'map' : 'set', min === 0 ? [] : [element]]), differential: max !== 1 };
}
