/** What a resource must supply to be served, and how a caller's ids are turned into rows. */
import { randomUUID } from 'node:crypto';
import { sql } from 'kysely';
import { type Caller, owns, readsAll } from '../../model/caller.js';
import { ApiError, quote } from '../../model/errors.js';
import type { Resource } from '../../model/resource.js';
import type { BatcherOptions } from '../../runtime/batcher.js';
import type { Change, ServerContext } from '../core/context.js';
import { rowById } from '../queries/shared-statements.js';
import { type Condition, oneOf, selectRows } from '../store/rows.js';
import type { Db, Owned, ResourceTable, Row } from '../store/tables.js';
import type { Fields } from './fields.js';

/** Where a resource is kept, and who sees it. */
export interface Source<T extends ResourceTable> {
  readonly resource: Resource;
  readonly table: T;
  /** The rows that a project sees besides its own. */
  readonly alsoVisible?: (projectId: string) => Condition;
}

export interface ReadRequest {
  readonly context: ServerContext;
  readonly db: Db;
  readonly caller: Caller;
  /** Set if the answer keeps only these. A presenter need not work out any other. */
  readonly fields?: Fields;
}

/** A caller's transaction. */
export type Request = Change & ReadRequest;

/** The columns of a new row that do not come from its attributes. */
export type BaseColumns = Omit<Owned, 'name' | 'description'>;

export interface Creation<Create> {
  readonly input: Create;
  readonly base: BaseColumns;
}

/** Creates rows one by one, or all that a project has posted at the same moment in one transaction; see `batching.ts`. */
export type Creator<Create> =
  | { create(request: Request, input: Create, base: BaseColumns): Promise<void> }
  | {
      /** For a costly transaction: how long to wait after one batch, so that its clients' next requests join the next. */
      readonly linger?: BatcherOptions['linger'];
      /**
       * It may be run again for some of the creations, so it must refuse nothing after the commit. For rows that are on
       * a router, it gives each one's router by its id.
       */
      createAll(
        request: Request,
        creations: readonly Creation<Create>[],
      ): Promise<ReadonlyMap<string, string>> | Promise<void>;
    };

/** A kind of resource. `operations.ts` supplies its look-up, access control, transaction and common fields. */
export type Collection<T extends ResourceTable, Create, Update, Field extends string> = Creator<NoInfer<Create>> &
  Served<T, Create, Update, Field>;

interface Served<T extends ResourceTable, Create, Update, Field extends string> extends Source<T> {
  readonly resource: Resource<Create, Update, Field>;
  /** Filters besides the resource's own keys. */
  readonly filters?: ReadonlyMap<string, (values: string[]) => Condition>;
  /** Fields that only an admin or support may filter or sort by, since either would reveal the value. */
  readonly adminKeys?: readonly string[];
  /** Loads what the rows refer to, and returns the function that turns a row into its API fields. */
  presenter(reading: ReadRequest, rows: Row<T>[]): Promise<(row: Row<T>) => Record<NoInfer<Field>, unknown>>;
  /**
   * Set if the presenter loads nothing and there is no `alsoVisible`, so that reading needs no transaction. The presenter
   * must then show each query key as its column has it, since a list of only such fields does without the presenter.
   */
  readonly selfContained?: true;
  /** Fills in what is slow to work out, and so before the transaction. */
  complete?(input: Create, caller: Caller): Promise<Create>;
  /** Checks that wait on the network, and so run before the transaction. */
  beforeCreate?(context: ServerContext, caller: Caller, input: Create): Promise<void>;
  beforeUpdate?(context: ServerContext, caller: Caller, id: string, input: Update): Promise<void>;
  /** Returns the fields that are known only after the commit. It may instead take the row back by `remove`, and refuse. */
  afterCreate?(
    context: ServerContext,
    id: string,
    input: Create,
    remove: (change: Change) => Promise<void>,
  ): Promise<object | undefined>;
  update(request: Request, row: Row<T>, input: Update): Promise<void>;
  /** Refuses if the row is in use; else removes what depends on it. The row itself is deleted afterwards. */
  release(request: Request, row: Row<T>): Promise<void>;
}

export function defineCollection<T extends ResourceTable, Create, Update, Field extends string>(
  collection: Collection<T, Create, Update, Field>,
): Collection<T, Create, Update, Field> {
  return collection;
}

export function newBaseColumns(context: ServerContext, projectId: string): BaseColumns {
  return { id: randomUUID(), project_id: projectId, revision: 0, created_at: context.now() };
}

export function visibleTo<T extends ResourceTable>(caller: Caller, source: Source<T>): Condition[] {
  if (readsAll(caller)) return [];
  const own = oneOf('project_id', [caller.projectId]);
  return [source.alsoVisible ? sql`(${own} or ${source.alsoVisible(caller.projectId)})` : own];
}

/** `visibleTo` for a row that has been read already, of a source that no other project sees. */
export function visibleOrNotFound<T extends ResourceTable>(
  caller: Caller,
  source: Source<T>,
  id: string,
  row: Row<T> | undefined,
): Row<T> {
  return ifVisible(caller, row) ?? notFound(source, id);
}

export async function findVisible<T extends ResourceTable>(
  { db, caller }: Pick<ReadRequest, 'db' | 'caller'>,
  source: Source<T>,
  id: string,
): Promise<Row<T> | undefined> {
  if (!source.alsoVisible) return ifVisible(caller, await rowById(db, source.table, id));
  const [row] = await selectRows(db, source.table, { where: [oneOf('id', [id]), ...visibleTo(caller, source)] });
  return row;
}

function ifVisible<T extends Owned>(caller: Caller, row: T | undefined): T | undefined {
  return row && (readsAll(caller) || owns(caller, row)) ? row : undefined;
}

/** `getVisible` for several ids with one statement. It gives a look-up of the rows. */
export async function getAllVisible<T extends ResourceTable>(
  { db, caller }: Pick<ReadRequest, 'db' | 'caller'>,
  source: Source<T>,
  ids: readonly string[],
): Promise<(id: string) => Row<T>> {
  const rows = await selectRows(db, source.table, { where: [oneOf('id', ids), ...visibleTo(caller, source)] });
  const rowOf = (id: string): Row<T> => rows.find((row) => row.id === id) ?? notFound(source, id);
  for (const id of ids) rowOf(id);
  return rowOf;
}

/** The same for `lockVisible`. */
export async function lockAllVisible<T extends ResourceTable>(
  request: Request,
  source: Source<T>,
  ids: readonly string[],
): Promise<(id: string) => Row<T>> {
  await getAllVisible(request, source, ids);
  await request.lock(source.table, ...ids);
  return getAllVisible(request, source, ids);
}

/** Another project's row is answered as one that does not exist. */
export async function getVisible<T extends ResourceTable>(
  reading: Pick<ReadRequest, 'db' | 'caller'>,
  source: Source<T>,
  id: string,
): Promise<Row<T>> {
  return (await findVisible(reading, source, id)) ?? notFound(source, id);
}

/** Locks and reads a row that the transaction depends on. It stays as it is returned until the commit. */
export async function lockVisible<T extends ResourceTable>(
  request: Request,
  source: Source<T>,
  id: string,
): Promise<Row<T>> {
  await request.lock(source.table, (await getVisible(request, source, id)).id);
  return getVisible(request, source, id);
}

export async function findRow<T extends ResourceTable>(
  db: Db,
  source: Source<T>,
  id: string,
): Promise<Row<T> | undefined> {
  return rowById(db, source.table, id);
}

/** Reads a row without checking the caller's access. Use it for a stored id, which was checked when it was written. */
export async function getRow<T extends ResourceTable>(db: Db, source: Source<T>, id: string): Promise<Row<T>> {
  return (await findRow(db, source, id)) ?? notFound(source, id);
}

function notFound({ resource }: Source<ResourceTable>, id: string): never {
  throw new ApiError(resource.notFound, `${resource.title} ${quote(id)} does not exist.`);
}
