/**
 * Decides when a router gets a pass of convergence, and on which server.
 *
 * A router is due after a change, after a failure with backoff, and every so often in any case. Any server that finds
 * it due and gets its lease makes the pass. A server checks its lease before each request to Neutron, so one that has
 * lost it stops.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { Refused } from '../../../client/http.js';
import { backoffMs } from '../../../runtime/backoff.js';
import { messageOf } from '../../../runtime/failure.js';
import { Loop } from '../../../runtime/loop.js';
import type { ServerContext } from '../../core/context.js';
import { Lease } from '../../core/leases.js';
import { findRow } from '../../resources/collection.js';
import { ROUTERS } from '../../resources/sources.js';
import type { Neutron } from './client.js';
import { converge } from './converge.js';
import type { Owner } from './ownership.js';
import { loadSyncState, NEVER } from './sync-state.js';

const POLL_MS = 500;
/** How many due routers a server converges at once. The routers that requests wait for come on top. */
const AT_ONCE = 4;
const LONGEST_RETRY_MS = 30_000;
/** Each router gets a pass after one to two times this long in any case, as `drift.ts` does not see every change. */
const FULL_COMPARISON_MS = 600_000;

export class Converger {
  readonly #context: ServerContext;
  readonly #neutron: Neutron;
  readonly #owner: () => Promise<Owner>;
  readonly #loop: Loop;
  readonly #running = new Map<string, Promise<unknown>>();
  #stopped = false;

  constructor(context: ServerContext, neutron: Neutron, owner: () => Promise<Owner>) {
    this.#context = context;
    this.#neutron = neutron;
    this.#owner = owner;
    this.#loop = new Loop({
      task: 'find due routers',
      log: context.log,
      everyMs: POLL_MS,
      run: () => this.#check(),
    });
  }

  wake(): void {
    this.#loop.wake();
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    await this.#loop.stop();
    await Promise.all(this.#running.values());
  }

  /** Starts a pass if none is running, and waits until the router's present generation has been tried. */
  async waitFor(routerId: string, timeoutMs: number): Promise<void> {
    const deadline = performance.now() + timeoutMs;
    let wanted: number | undefined;
    while (performance.now() < deadline && !this.#stopped) {
      const row = await this.#context.store.read((db) => loadSyncState(db, routerId));
      if (!row) return;
      wanted ??= row.generation;
      if (row.tried >= wanted) return;
      // If it ends at once, another server has the lease.
      const pause = sleep(100);
      if ((await Promise.race([this.#start(routerId), pause])) !== true) await pause;
    }
  }

  async #check(): Promise<void> {
    const { store, now } = this.#context;
    if (this.#running.size >= AT_ONCE) return;
    const due = await store.read(async (db) => {
      const leased = db.selectFrom('leases').select('name').where('expires_at', '>', now());
      const rows = db.selectFrom('neutron_routers').select('router_id').where('due_at', '<=', now());
      return rows.where('router_id', 'not in', leased).orderBy('due_at').limit(AT_ONCE).execute();
    });
    for (const { router_id } of due) if (this.#running.size < AT_ONCE) void this.#start(router_id);
  }

  /** Never rejects. True if an attempt was made and recorded. */
  #start(routerId: string): Promise<unknown> {
    const running = this.#running.get(routerId);
    if (running) return running;
    const lease = new Lease(this.#context, routerId);
    const started = lease
      .during(() => this.#attempt(routerId, lease))
      .catch((error) =>
        this.#logFailure('warn', routerId, `Could not start converging the router: ${messageOf(error)}`),
      )
      .then((done) => {
        this.#running.delete(routerId);
        if (done) this.wake();
        return done;
      });
    this.#running.set(routerId, started);
    return started;
  }

  /** The database may be what has failed, and then the line has only the router's id. */
  async #logFailure(level: 'warn' | 'debug', id: string, message: string): Promise<void> {
    const { store, log } = this.#context;
    if (!log.isLevelEnabled(level)) return;
    const router = await store.read((db) => findRow(db, ROUTERS, id)).catch(() => undefined);
    log[level]({ router: id, router_name: router?.name, project: router?.project_id }, message);
  }

  async #attempt(routerId: string, lease: Lease): Promise<void> {
    const { store, now } = this.#context;
    const before = await store.read((db) => loadSyncState(db, routerId));
    if (!before || before.due_at > now()) return;
    const neutron = this.#neutron.withPrecondition(() => {
      if (this.#stopped || !lease.held) throw new Error('This server no longer has its lease.');
    });
    let failure: string | null = null;
    try {
      await converge(this.#context, neutron, await this.#owner(), routerId);
    } catch (error) {
      if (this.#stopped) return;
      failure = error instanceof Refused && error.status < 500 ? error.type : '';
      const level = Number.isInteger(Math.log2(before.failures + 1)) ? 'warn' : 'debug';
      await this.#logFailure(level, routerId, `Could not converge the router in Neutron: ${messageOf(error)}`);
    }
    const failures = failure === null ? 0 : before.failures + 1;
    await store.write(async (db) => {
      const row = db.updateTable('neutron_routers').where('router_id', '=', routerId);
      await row.set({ tried: before.generation, failure, failures }).execute();
      const idle = !(await loadSyncState(db, routerId))?.claimed && failures === 0;
      const delayMs = failures ? backoffMs(failures, LONGEST_RETRY_MS) : FULL_COMPARISON_MS * (1 + Math.random());
      // What has changed meanwhile stays due.
      const unchanged = row.where('generation', '=', before.generation);
      await unchanged.set({ due_at: idle ? NEVER : Math.round(now() + delayMs) }).execute();
    });
  }
}
