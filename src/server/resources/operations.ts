/** Show, create, update and delete, for any collection. `listing.ts` has the lists. */
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { type Caller, isWriter, requireOwner, requireWriter } from '../../model/caller.js';
import { ApiError } from '../../model/errors.js';
import { projectId } from '../../model/fields.js';
import { type Attributes, parseCreate, parseInput, parseUpdate } from '../../model/input.js';
import { Batcher } from '../../runtime/batcher.js';
import type { Subject } from '../audit/audit.js';
import { applyRequest } from '../core/change.js';
import type { Change, ServerContext } from '../core/context.js';
import { isNotified, type Origin, type ResourceChange, recordNotifications } from '../notifications/record.js';
import { deleteRow, rowsById } from '../store/rows.js';
import type { ResourceTable, Row } from '../store/tables.js';
import { Creations } from './batching.js';
import {
  type Collection,
  getRow,
  getVisible,
  newBaseColumns,
  type ReadRequest,
  type Request,
  type Source,
  visibleOrNotFound,
} from './collection.js';
import type { Fields } from './fields.js';
import { AlreadyCreated, digestOf, releaseKey, requireUnused } from './idempotency.js';
import { Listing, type Page } from './listing.js';
import { presenterOf, readAs, type View } from './views.js';

const ownership = z.object({ project_id: projectId, tenant_id: projectId }).partial();

/** Runs `work` in a transaction, on a row that the caller may change. */
export async function changeRow<T extends ResourceTable, Result>(
  context: ServerContext,
  caller: Caller,
  source: Source<T>,
  id: string,
  subject: Subject,
  work: (request: Request, row: Row<T>) => Promise<Result>,
): Promise<Result> {
  return applyRequest(
    context,
    async (change) => {
      const request = { ...change, caller };
      const row = await getVisible(request, source, id);
      subject.owner = row.project_id;
      requireWriter(caller);
      requireOwner(caller, row, `change this ${source.resource.singular}`);
      await change.lock(source.table, row.id);
      return work(request, await getRow(change.db, source, row.id));
    },
    caller.projectId,
  );
}

export class Operations<T extends ResourceTable, Create, Update, Field extends string> {
  readonly #context: ServerContext;
  readonly #collection: Collection<T, Create, Update, Field>;
  /** Requests that arrive together share a statement. */
  readonly #lookUps: Batcher<string, Row<T>[]>;
  readonly #listing: Listing<T, Create, Update, Field>;
  readonly #creations: Creations<Create>;

  constructor(context: ServerContext, collection: Collection<T, Create, Update, Field>) {
    this.#context = context;
    this.#collection = collection;
    this.#lookUps = new Batcher(
      (ids) => context.store.readWithoutTransaction((db) => rowsById(db, collection.table, ids)),
      () => false,
    );
    this.#listing = new Listing(context, collection);
    this.#creations = new Creations(context, collection, (request, ids) => this.viewsByIds(request, ids));
  }

  list(caller: Caller, parameters: URLSearchParams): Promise<Page> {
    return this.#listing.list(caller, parameters);
  }

  async show(caller: Caller, id: string, fields?: Fields): Promise<View> {
    const collection = this.#collection;
    if (!collection.selfContained) {
      return readAs(this.#context, caller, this.#collection, async (reading) =>
        this.#view({ ...reading, fields }, await getVisible(reading, collection, id)),
      );
    }
    const row = (await this.#lookUps.run([id]))?.find((each) => each.id === id);
    const visible = visibleOrNotFound(caller, collection, id, row);
    // The presenter sends no statement, so this needs no turn.
    const context = this.#context;
    return context.store.readWithoutTransaction((db) => this.#view({ context, db, caller, fields }, visible));
  }

  /** A request with the `idempotencyKey` of an earlier one gets what that has created, as it is now. */
  async create(origin: Origin, attributes: Attributes, subject: Subject, idempotencyKey?: string): Promise<View> {
    const digest = idempotencyKey ? digestOf(idempotencyKey, origin.caller, this.#collection.table) : undefined;
    try {
      return await this.#create(origin, attributes, subject, digest);
    } catch (error) {
      if (!(error instanceof AlreadyCreated)) throw error;
      subject.id = error.id;
      return this.show(origin.caller, error.id);
    }
  }

  async #create(origin: Origin, attributes: Attributes, subject: Subject, digest: string | undefined): Promise<View> {
    const { caller } = origin;
    requireWriter(caller);
    const { project_id, tenant_id, ...rest } = attributes;
    const base = newBaseColumns(this.#context, ownerOf(caller, { project_id, tenant_id }));
    subject.owner = base.project_id;
    // The checks below might now refuse what the earlier request has created.
    if (digest) await this.#context.store.readWithoutTransaction((db) => requireUnused(db, digest));
    const given = parseCreate(this.#collection.resource, rest);
    const input = (await this.#collection.complete?.(given, caller)) ?? given;
    await this.#collection.beforeCreate?.(this.#context, caller, input);
    const created = await this.#creations.make({ input, base, subject, origin, sent: attributes, digest });
    const remove = async (change: Change): Promise<void> => {
      await deleteRow(change.db, this.#collection.table, base.id);
      if (digest) await releaseKey(change, digest);
      await this.#notify(change, { action: 'delete', origin, sent: {}, view: created });
    };
    return { ...created, ...(await this.#collection.afterCreate?.(this.#context, base.id, input, remove)) };
  }

  async update(origin: Origin, id: string, attributes: Attributes, subject: Subject): Promise<View> {
    const { caller } = origin;
    const input = parseUpdate(this.#collection.resource, attributes);
    if (isWriter(caller)) await this.#collection.beforeUpdate?.(this.#context, caller, id, input);
    return this.change(origin, id, attributes, subject, (request, row) => this.#collection.update(request, row, input));
  }

  /** An update that `work` makes. `attributes` are the fields that the request names. */
  change(
    origin: Origin,
    id: string,
    attributes: Attributes,
    subject: Subject,
    work: (request: Request, row: Row<T>) => Promise<void>,
  ): Promise<View> {
    return changeRow(this.#context, origin.caller, this.#collection, id, subject, async (request, row) => {
      const before = await this.#view(request, row);
      await work(request, row);
      const view = await this.viewById(request, row.id);
      const fields = Object.keys(attributes).filter((field) => !isDeepStrictEqual(before[field], view[field]));
      request.afterCommit(() => Object.assign(subject, { fields }));
      await this.#notify(request, { action: 'update', origin, sent: attributes, view });
      return view;
    });
  }

  remove(origin: Origin, id: string, subject: Subject): Promise<void> {
    return changeRow(this.#context, origin.caller, this.#collection, id, subject, async (request, row) => {
      // A reader's view unseals no secret, so a row whose secret is lost can still be deleted.
      const reading = { ...request, caller: { ...request.caller, role: 'reader' } } as const;
      const view = isNotified(request, this.#collection.resource) && (await this.#view(reading, row));
      if (view) await this.#notify(request, { action: 'delete', origin, sent: {}, view });
      await this.#collection.release(request, row);
      await deleteRow(request.db, this.#collection.table, row.id);
    });
  }

  /** The row as the request leaves it. */
  async viewById(request: Request, id: string): Promise<View> {
    await request.reconcile();
    return this.#view(request, await getRow(request.db, this.#collection, id));
  }

  async viewsByIds(reading: ReadRequest, ids: readonly string[]): Promise<View[]> {
    const rows = await rowsById(reading.db, this.#collection.table, ids);
    return rows.map(await presenterOf(this.#collection, reading, rows));
  }

  #notify(change: Change, what: ResourceChange): Promise<void> {
    return recordNotifications(change, this.#collection.resource, [what]);
  }

  async #view(reading: ReadRequest, row: Row<T>): Promise<View> {
    return (await presenterOf(this.#collection, reading, [row]))(row);
  }
}

function ownerOf(caller: Caller, attributes: Attributes): string {
  const { project_id, tenant_id } = parseInput(ownership, attributes);
  if (project_id && tenant_id && project_id !== tenant_id) {
    throw new ApiError('HTTPBadRequest', 'project_id and tenant_id differ; they are two names for one thing.');
  }
  const owner = project_id ?? tenant_id ?? caller.projectId;
  if (owner !== caller.projectId && caller.role !== 'admin') {
    throw new ApiError('HTTPBadRequest', 'Only an admin may give a project_id other than that of the token.');
  }
  return owner;
}
