/** Reads a collection for a caller, and turns its rows into what the API shows. */
import type { Caller } from '../../model/caller.js';
import type { Attributes } from '../../model/input.js';
import type { ServerContext } from '../core/context.js';
import type { ResourceTable, Row } from '../store/tables.js';
import type { Collection, ReadRequest } from './collection.js';

export type View = Attributes & { readonly id: string };

/** Waits for the turn of the caller's project, and opens a transaction only if the collection needs one. */
export function readAs<Result>(
  context: ServerContext,
  caller: Caller,
  { selfContained }: { readonly selfContained?: true },
  work: (reading: ReadRequest) => Promise<Result>,
): Promise<Result> {
  return context.store[selfContained ? 'readWithoutTransaction' : 'read'](
    (db) => work({ context, db, caller }),
    caller.projectId,
  );
}

/** The collection's own presenter, with the fields that every resource has. */
export async function presenterOf<T extends ResourceTable, Create, Update, Field extends string>(
  collection: Collection<T, Create, Update, Field>,
  reading: ReadRequest,
  rows: Row<T>[],
): Promise<(row: Row<T>) => View> {
  const present = await collection.presenter(reading, rows);
  return (row) => ({ id: row.id, project_id: row.project_id, tenant_id: row.project_id, ...present(row) });
}
