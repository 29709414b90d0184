/**
 * Keeps OVN's northbound database in line with the store.
 *
 * It learns of changes from the outbox, and of drift from its replica of the database. Either way it reads the
 * resource's present rows from the store, and writes the difference. Only the server that holds the OVSDB lock writes,
 * so an older state never overwrites a newer one.
 */
import { z } from 'zod';
import { type Bus, cast, handle } from '../../../bus/bus.js';
import { method } from '../../../contract/method.js';
import { messageOf } from '../../../runtime/failure.js';
import type { Log } from '../../../runtime/log.js';
import { Loop } from '../../../runtime/loop.js';
import { OvsdbClient, type OvsdbEndpoint } from '../../../wire/ovsdb/client.js';
import { OvsdbRefusal } from '../../../wire/ovsdb/errors.js';
import type { Operation } from '../../../wire/ovsdb/values.js';
import type { ServerContext } from '../../core/context.js';
import { StoreUnavailable } from '../../store/failures.js';
import { drain } from '../../store/outbox.js';
import { updateRow } from '../../store/rows.js';
import { pingIntervalMs } from './liveness.js';
import { allResourceKeys, loadDesiredRows } from './resources.js';
import { MONITOR, RowDiff } from './row-diff.js';
import type { Chassis } from './southbound.js';
import { confirmRouted } from './vpn-routes.js';

/** Only the holder of the lock serves this topic. */
const TOPIC = 'culvert_northbound';
const outboxChanged = method('outbox_changed', z.object({}), z.null());

/** The outbox is also polled, because `outbox_changed` is lost while the broker is down. */
const POLL_MS = 500;
const FULL_COMPARISON_MS = 600_000;
const BATCH = 500;
/** How long the holder may be without its database before it lets another server try. */
const STORE_TIMEOUT_MS = 3000;

/** Tells whichever server holds the lock that the outbox has something new. */
export function wakeWriter(bus: Bus): void {
  cast(bus, TOPIC, outboxChanged, {});
}

export class Northbound {
  readonly client: OvsdbClient;
  readonly #diff: RowDiff;
  readonly #lock: string;
  readonly #chassis: () => readonly Chassis[];
  /**
   * The resources to compare again: those whose rows have changed in OVN, by us or by others, and those that OVN
   * refused.
   */
  readonly #dirty = new Set<string>();
  #compareAllAt = 0;
  /** When the holder last had its database, and its broker. */
  #lastAvailableAt = { store: 0, bus: 0 };
  #writing: Loop | undefined;
  #stopServing: (() => void) | undefined;

  constructor(endpoint: OvsdbEndpoint, cloudId: string, chassis: () => readonly Chassis[], log: Log) {
    // In a clustered database each member has locks of its own.
    this.client = new OvsdbClient({ ...endpoint, database: 'OVN_Northbound', leaderOnly: true, log, monitor: MONITOR });
    this.#diff = new RowDiff(cloudId);
    this.#lock = `culvert_${cloudId.replaceAll('-', '')}`;
    this.#chassis = chassis;
    this.client.onChange((changes) => {
      const resources = this.#diff.apply(changes);
      if (!this.leading || resources.length === 0) return;
      for (const resource of resources) this.#dirty.add(resource);
      this.#writing?.wake();
    });
  }

  get leading(): boolean {
    return this.#stopServing !== undefined;
  }

  start(context: ServerContext): () => Promise<void> {
    const { log, bus, settings } = context;
    const writing = new Loop({ task: 'write to OVN', log, everyMs: POLL_MS, run: () => this.#lead(context) });
    const everyMs = pingIntervalMs(settings.agentDownTimeMs);
    const pinging = new Loop({ task: 'ping the agents', log, everyMs, run: () => this.#ping() });
    const wake = handle(outboxChanged, async () => {
      writing.wake();
      return null;
    });
    this.#writing = writing;
    this.client.lock(this.#lock, (held) => {
      log.info(held ? 'Holding the northbound lock' : 'Lost the northbound lock');
      this.#stopServing?.();
      this.#stopServing = held ? bus.serve(TOPIC, new Map([wake])) : undefined;
      this.#lastAvailableAt = { store: performance.now(), bus: performance.now() };
      this.compareAll();
      pinging.wake();
    });
    return async () => {
      await Promise.all([writing.stop(), pinging.stop()]);
      this.#stopServing?.();
    };
  }

  /** The outbox has something new. */
  wake({ bus }: ServerContext): void {
    if (this.leading) this.#writing?.wake();
    else wakeWriter(bus);
  }

  compareAll(): void {
    this.#compareAllAt = 0;
    this.#writing?.wake();
  }

  async #ping(): Promise<void> {
    if (this.leading)
      await this.#transact([{ op: 'mutate', table: 'NB_Global', where: [], mutations: [['nb_cfg', '+=', 1]] }]);
  }

  /** A holder that cannot do its work goes to the back of the queue for the lock. */
  async #lead(context: ServerContext): Promise<void> {
    if (!this.leading || !this.client.connected) return;
    try {
      await this.#write(context);
      this.#lastAvailableAt.store = performance.now();
    } catch (error) {
      if (!(error instanceof StoreUnavailable)) this.#lastAvailableAt.store = performance.now();
      throw error;
    } finally {
      const now = performance.now();
      if (context.bus.connected) this.#lastAvailableAt.bus = now;
      const busTimeoutMs = Math.max(context.settings.agentDownTimeMs, STORE_TIMEOUT_MS);
      if (now - this.#lastAvailableAt.store > STORE_TIMEOUT_MS || now - this.#lastAvailableAt.bus > busTimeoutMs)
        this.client.requeue(this.#lock);
    }
  }

  async #write(context: ServerContext): Promise<void> {
    if (performance.now() >= this.#compareAllAt) {
      const due = this.#compareAllAt;
      for (const resource of [...(await context.store.read(allResourceKeys)), ...this.#diff.resources()])
        this.#dirty.add(resource);
      if (this.#compareAllAt === due) this.#compareAllAt = performance.now() + FULL_COMPARISON_MS;
    }
    const refusals: string[] = [];
    const more = await drain(context.store, 'northbound', Number.MAX_SAFE_INTEGER, async (changed) => {
      const resources = [...new Set([...changed, ...[...this.#dirty].slice(0, BATCH)])];
      for (const resource of resources) this.#dirty.delete(resource);
      try {
        if (resources.length > 0) await this.#converge(context, resources, refusals);
      } catch (error) {
        for (const resource of resources) this.#dirty.add(resource);
        throw error;
      }
    });
    if (more || this.#dirty.size > refusals.length) this.#writing?.wake();
    if (refusals.length > 0) throw new Error(refusals.slice(0, 3).join('; '));
  }

  /** If OVN refuses the whole transaction, each half is tried, so that one bad resource holds up no other. */
  async #converge(context: ServerContext, resources: readonly string[], refusals: string[]): Promise<void> {
    const { rows, boundPorts, routers } = await context.store.read((db) =>
      loadDesiredRows(context, db, resources, this.#chassis()),
    );
    const operations = this.#diff.plan(rows);
    try {
      if (operations.length > 0) await this.#transact(operations);
    } catch (error) {
      if (!(error instanceof OvsdbRefusal) || error.error === 'not owner') throw error;
      const half = Math.ceil(resources.length / 2);
      if (resources.length > 1) {
        for (const part of [resources.slice(0, half), resources.slice(half)])
          await this.#converge(context, part, refusals);
        return;
      }
      for (const resource of resources) this.#dirty.add(resource);
      refusals.push(`${resources[0]}: ${messageOf(error)}`);
      return;
    }
    for (const router of routers) if (router.unrouted !== '[]') await confirmRouted(context, router);

    const outdated = boundPorts.flatMap(({ id, status }) => {
      const seen = this.#diff.find('Logical_Switch_Port', id)?.flag('up') ? 'ACTIVE' : 'DOWN';
      return seen === status ? [] : ({ id, status: seen } as const);
    });
    if (outdated.length === 0) return;
    await context.store.write(async (db) => {
      for (const { id, status } of outdated) await updateRow(db, 'ports', id, { status });
    });
  }

  async #transact(operations: readonly Operation[]): Promise<void> {
    await this.client.transact([{ op: 'assert', lock: this.#lock }, ...operations]);
  }
}
