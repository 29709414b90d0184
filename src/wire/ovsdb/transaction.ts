import { z } from 'zod';
import { decodeDatum } from './datum.js';
import { OvsdbFormatError, OvsdbRefusal } from './errors.js';
import { validate } from './validate.js';
import { type Operation, type Result, Row } from './values.js';

const wireUuid = z.tuple([z.literal('uuid'), z.string()]).transform(([, id]) => id);
const wireResults = z.array(
  z
    .object({
      error: z.string().optional(),
      details: z.string().optional(),
      uuid: wireUuid.optional(),
      count: z.number().optional(),
      rows: z.array(z.record(z.string(), z.unknown()).transform(decodeRow)).optional(),
    })
    .nullable(),
);

/** Makes a select ask for the uuid that every `Row` has. */
export function encodeOperation(operation: Operation): Operation {
  if (operation.op !== 'select' || !operation.columns || operation.columns.includes('_uuid')) return operation;
  return { ...operation, columns: ['_uuid', ...operation.columns] };
}

/**
 * One result for each of `count` operations. A commit that fails adds its error after results that all look successful.
 */
export function decodeResults(wire: unknown, count: number): Result[] {
  const answers = validate(wireResults, wire).filter((answer) => answer !== null);
  for (const { error, details } of answers) if (error !== undefined) throw new OvsdbRefusal(error, details);
  if (answers.length !== count) throw new OvsdbFormatError(`${count} operations got ${answers.length} results.`);
  return answers;
}

function decodeRow({ _uuid, ...cells }: Record<string, unknown>): Row {
  const columns = new Map(Object.entries(cells).map(([name, wire]) => [name, decodeDatum(wire)]));
  return new Row(validate(wireUuid, _uuid), columns);
}
