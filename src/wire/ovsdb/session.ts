import type { Socket } from 'node:net';
import { z } from 'zod';
import { messageOf } from '../../runtime/failure.js';
import type { Log } from '../../runtime/log.js';
import { type ClusterView, STATUS_DATABASE, STATUS_TABLE, statusMonitor } from './cluster.js';
import { OvsdbRefusal } from './errors.js';
import { type Monitor, planMonitor } from './monitor.js';
import { type Change, Replica } from './replica.js';
import { Rpc } from './rpc.js';
import { parseSchema } from './schema.js';
import { decodeResults, encodeOperation } from './transaction.js';
import { validate } from './validate.js';
import type { Operation, Result } from './values.js';

const lockAnswer = z.object({ locked: z.boolean() });

export interface SessionOptions {
  readonly database: string;
  readonly monitor: Monitor;
  readonly replica: Replica;
  readonly cluster: ClusterView;
  readonly probeMs: number;
  readonly timeoutMs: number;
  readonly log: Log;
  /** The replica has been updated. The first call is for the initial contents, and comes even if nothing differs. */
  readonly onUpdate: (changes: readonly Change[]) => void;
  readonly onLock: (name: string, held: boolean) => void;
  readonly onEnd: (reason: string) => void;
}

/**
 * One connection to one server: checks that the server is fit for use, and feeds the replica for as long as it is.
 * It does not declare itself aware of database changes, so the server hangs up when a schema is converted, and
 * the next session reads the new one.
 */
export class Session {
  readonly #options: SessionOptions;
  readonly #rpc: Rpc;
  readonly #monitors = new Map<string, (updates: unknown) => void>();

  constructor(socket: Socket, options: SessionOptions) {
    this.#options = options;
    this.#rpc = new Rpc(socket, {
      probeMs: options.probeMs,
      timeoutMs: options.timeoutMs,
      onNotification: (method, params) => this.#onNotification(method, params),
      onEnd: (reason) => options.onEnd(reason.message),
    });
    this.#start().catch((error) => this.end(messageOf(error)));
  }

  transact(operations: readonly Operation[]): Promise<Result[]> {
    const count = operations.length;
    const params = [this.#options.database, ...operations.map(encodeOperation)];
    return this.#rpc.request('transact', params, (result) => decodeResults(result, count));
  }

  lock(name: string): void {
    const { log, onLock } = this.#options;
    this.#rpc
      .request('lock', [name], (result) => onLock(name, validate(lockAnswer, result).locked))
      .catch((error) => {
        // A read-only backup refuses locks. It hangs up when it becomes active, and is then asked again.
        if (error instanceof OvsdbRefusal) log.warn(`Could not ask for the OVSDB lock ${name}: ${error.message}`);
      });
  }

  requeue(name: string): void {
    this.#options.onLock(name, false);
    // If this fails, the connection has ended, and the next one asks for the lock.
    this.#rpc.request('unlock', [name], () => this.lock(name)).catch(() => undefined);
  }

  end(reason: string): void {
    this.#rpc.end(reason);
  }

  async #start(): Promise<void> {
    const { database, monitor, replica, cluster, onUpdate } = this.#options;
    const status = new Replica([STATUS_TABLE]);
    await this.#follow('status', STATUS_DATABASE, statusMonitor(database), status, () => {
      const [row] = status.rows(STATUS_TABLE).values();
      const problem = cluster.whyUnusable(row);
      if (problem !== undefined) this.end(problem);
    });
    await this.#follow('data', database, monitor, replica, onUpdate);
  }

  async #follow(
    id: string,
    database: string,
    monitor: Monitor,
    replica: Replica,
    onUpdate: (changes: readonly Change[]) => void,
  ): Promise<void> {
    const available = await this.#rpc.request('get_schema', [database], parseSchema);
    const { requests, schema, missing } = planMonitor(monitor, available);
    if (missing.length > 0) this.#options.log.info({ missing }, `The schema of ${database} lacks monitored parts.`);
    await this.#rpc.request('monitor_cond', [database, id, requests], (contents) => {
      this.#monitors.set(id, (updates) => onUpdate(replica.update(schema, updates)));
      onUpdate(replica.replace(schema, contents));
    });
  }

  #onNotification(method: string, [subject, updates]: unknown[]): void {
    if (method === 'update2') this.#monitors.get(validate(z.string(), subject))?.(updates);
    else if (method === 'locked') this.#options.onLock(validate(z.string(), subject), true);
    else if (method === 'stolen') this.#options.onLock(validate(z.string(), subject), false);
    else if (method === 'monitor_canceled') this.end('The server cancelled a monitor.');
  }
}
