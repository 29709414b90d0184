/**
 * Runs the transaction of a POST.
 *
 * A burst of creations would queue on the same locks, each with its own look-ups and commit. So where a collection
 * allows it, a project's requests that wait at the same moment share one transaction. If one of them is refused, each
 * is run again by itself, so a request never fails because of another.
 */
import type { Caller } from '../../model/caller.js';
import { ApiError } from '../../model/errors.js';
import type { Attributes } from '../../model/input.js';
import { Batcher } from '../../runtime/batcher.js';
import type { Subject } from '../audit/audit.js';
import { applyChange, waitForCore } from '../core/change.js';
import type { ServerContext } from '../core/context.js';
import { type Origin, recordNotifications } from '../notifications/record.js';
import { checkQuota } from '../quotas/quotas.js';
import type { ResourceTable } from '../store/tables.js';
import type { Creation, Creator, Request, Source } from './collection.js';
import { AlreadyCreated, useKey } from './idempotency.js';
import type { View } from './views.js';

/** A batch is limited so that others do not wait long for the rows that it locks. */
const MAX_BATCH = 32;

interface Posted<Create> extends Creation<Create> {
  readonly subject: Subject;
  readonly origin: Origin;
  readonly sent: Attributes;
  /** Of the request's Idempotency-Key. */
  readonly digest: string | undefined;
}

interface Created {
  readonly views: readonly View[];
  /** The routers that the transaction has touched. */
  readonly routers: ReadonlySet<string>;
  /** Each new row's router, by the row's id, if the collection says. */
  readonly routerOf: ReadonlyMap<string, string> | undefined;
}

type Present = (request: Request, ids: readonly string[]) => Promise<View[]>;

export class Creations<Create> {
  readonly #context: ServerContext;
  readonly #collection: Creator<Create> & Source<ResourceTable>;
  readonly #present: Present;
  readonly #queues = new Map<string, { readonly batcher: Batcher<Posted<Create>, Created>; waiting: number }>();

  constructor(context: ServerContext, collection: Creator<Create> & Source<ResourceTable>, present: Present) {
    this.#context = context;
    this.#collection = collection;
    this.#present = present;
  }

  /** Returns the row as its transaction leaves it. */
  async make(posted: Posted<Create>): Promise<View> {
    const { caller } = posted.origin;
    const { id, project_id: owner } = posted.base;
    const collection = this.#collection;
    const transact = (all: readonly Posted<Create>[]): Promise<Created> => this.#transact(caller, owner, all);
    // Callers of one project and role have the same rights, so any of them can stand for the rest.
    const key = 'createAll' in collection && [caller.projectId, caller.role, owner];
    const made = await (key ? this.#join(JSON.stringify(key), posted, transact) : transact([posted]));
    const view = made?.views.find((each) => each.id === id);
    if (!made || !view) throw new Error(`The new row ${id} is not in ${collection.table}.`);
    // This is outside the queue, which must not wait for Neutron.
    const routerId = made.routerOf?.get(id);
    await waitForCore(this.#context, routerId ? new Set([routerId]) : made.routers);
    return view;
  }

  async #join(
    key: string,
    posted: Posted<Create>,
    transact: (all: readonly Posted<Create>[]) => Promise<Created>,
  ): Promise<Created | undefined> {
    const queue = this.#queues.get(key) ?? {
      batcher: new Batcher(transact, (error) => error instanceof ApiError || error instanceof AlreadyCreated, {
        maxRequests: MAX_BATCH,
        linger: 'linger' in this.#collection ? this.#collection.linger : undefined,
      }),
      waiting: 0,
    };
    this.#queues.set(key, queue);
    queue.waiting += 1;
    try {
      return await queue.batcher.run([posted]);
    } finally {
      if (--queue.waiting === 0) this.#queues.delete(key);
    }
  }

  #transact(caller: Caller, owner: string, all: readonly Posted<Create>[]): Promise<Created> {
    const collection = this.#collection;
    return applyChange(
      this.#context,
      async (change) => {
        const request = { ...change, caller };
        for (const { base, subject, digest } of all) {
          if (digest) await useKey(change, digest, base.id);
          change.mark(collection.table, base.id);
          // This effect is the first, as a later one may refuse the request and leave the row in place.
          change.afterCommit(() => Object.assign(subject, { id: base.id }));
        }
        let routerOf: ReadonlyMap<string, string> | undefined;
        if ('createAll' in collection) routerOf = (await collection.createAll(request, all)) ?? undefined;
        else for (const { input, base } of all) await collection.create(request, input, base);
        await change.reconcile();
        const views = await this.#present(
          request,
          all.map(({ base }) => base.id),
        );
        await checkQuota(change, collection.table, owner);
        const created = all.flatMap(({ base, origin, sent }) =>
          views.filter(({ id }) => id === base.id).map((view) => ({ action: 'create', origin, sent, view }) as const),
        );
        await recordNotifications(change, collection.resource, created);
        return { views, routers: change.routers, routerOf };
      },
      caller.projectId,
    );
  }
}
