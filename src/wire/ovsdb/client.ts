/**
 * The client of one OVSDB database, which may be served by a Raft cluster.
 *
 * A server can fail, lose its leadership or fall behind at any time. The client tries the remotes in turn and runs one
 * `Session` at a time, which feeds a replica of the monitored tables. The replica outlives the sessions, and a server
 * that is behind it is refused, so callers never see the data go back in time.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { createSecureContext, type SecureContext } from 'node:tls';
import { backoffMs } from '../../runtime/backoff.js';
import { messageOf } from '../../runtime/failure.js';
import type { Log } from '../../runtime/log.js';
import { ClusterView } from './cluster.js';
import { dial, limitConnect } from './dial.js';
import { OvsdbUnavailable } from './errors.js';
import type { Monitor } from './monitor.js';
import { formatRemote, type Remote } from './remote.js';
import { type Change, Replica } from './replica.js';
import { Session } from './session.js';
import type { Operation, Result, Row } from './values.js';

export interface OvsdbOptions {
  readonly database: string;
  readonly remotes: readonly Remote[];
  readonly log: Log;
  /** PEM text. The server's chain is verified against `ca`; its host name is not. */
  readonly tls?: { readonly key: string; readonly cert: string; readonly ca: string };
  readonly leaderOnly?: boolean;
  /** A server is probed after this much silence, and given up after twice as much. 5 s by default; 0 is never. */
  readonly probeMs?: number;
  /** For each request, 10 s by default. A server that takes longer is given up. */
  readonly timeoutMs?: number;
  /** The longest pause between two rounds of the remotes, 180 s by default. */
  readonly maxBackoffMs?: number;
  readonly monitor?: Monitor;
}

/** Where a database is, and the timeouts for reaching it. */
export type OvsdbEndpoint = Pick<OvsdbOptions, 'remotes' | 'tls' | 'probeMs' | 'timeoutMs' | 'maxBackoffMs'>;

/** Where there are other servers to try. It allows for one lost SYN. */
const CONNECT_TIMEOUT_MS = 1500;

type Listener<T> = (event: T) => void;

interface Lock {
  held: boolean;
  readonly listeners: Listener<boolean>[];
}

/** Reconnects until it is closed. */
export class OvsdbClient {
  readonly #options: OvsdbOptions;
  readonly #secureContext: SecureContext | undefined;
  readonly #replica: Replica;
  readonly #cluster: ClusterView;
  readonly #closing = new AbortController();
  readonly #changeListeners: Listener<readonly Change[]>[] = [];
  readonly #connectionListeners: Listener<boolean>[] = [];
  readonly #locks = new Map<string, Lock>();
  readonly #waiters = new Set<() => void>();
  /** Why each remote failed last, since the last good connection began. */
  readonly #faults = new Map<string, string>();
  #session: Session | undefined;
  #connected = false;

  /** Starts connecting. Throws only for options that could never work. */
  constructor(options: OvsdbOptions) {
    const { database, remotes, tls, monitor = {}, leaderOnly = false } = options;
    if (remotes.length === 0) throw new Error(`No remote is given for ${database}.`);
    if (remotes.some((remote) => remote.kind === 'ssl')) {
      // With an empty `ca`, Node would trust the public authorities instead.
      if (!tls?.ca) throw new Error(`An ssl: remote of ${database} needs a key, a certificate and a CA certificate.`);
      this.#secureContext = createSecureContext(tls);
    }
    this.#options = options;
    this.#replica = new Replica(Object.keys(monitor));
    this.#cluster = new ClusterView(database, leaderOnly);
    void this.#stayConnected();
  }

  /** True once the replica holds the initial contents of the present connection. */
  get connected(): boolean {
    return this.#connected;
  }

  /** The id of the Raft cluster of the last server that could be used. A standalone server has none. */
  get clusterId(): string | undefined {
    return this.#cluster.id;
  }

  ready(timeoutMs: number): Promise<void> {
    return new Promise((resolve, reject) => {
      const settle = (): void => {
        clearTimeout(timer);
        this.#waiters.delete(settle);
        if (this.#connected) resolve();
        else reject(this.#unavailable());
      };
      const timer = setTimeout(settle, timeoutMs);
      this.#waiters.add(settle);
      if (this.#connected || this.#closed) settle();
    });
  }

  /**
   * When this resolves, the replica shows the transaction and the change listeners have run. ovsdb-server(7),
   * section 4.1.5, promises a client the updates for its own transaction before the reply. That holds on a
   * follower too, which keeps the reply back until it has applied the log entry itself. Messages are handled
   * here strictly in order, so nothing more is needed.
   */
  transact(operations: readonly Operation[]): Promise<Result[]> {
    return this.#connected && this.#session ? this.#session.transact(operations) : Promise.reject(this.#unavailable());
  }

  /** A live view of a monitored table. It keeps its last contents while there is no connection. */
  rows(table: string): ReadonlyMap<string, Row> {
    return this.#replica.rows(table);
  }

  /** Called after the replica is updated. A new connection reports only what differs from before. */
  onChange(listener: Listener<readonly Change[]>): void {
    this.#changeListeners.push(listener);
  }

  onConnection(listener: Listener<boolean>): void {
    this.#connectionListeners.push(listener);
  }

  /**
   * Queues for a lock, on this connection and every later one. The lock counts as not held until the listener hears
   * otherwise. Each member of a cluster has its own locks, so all clients that compete for one must be `leaderOnly`.
   */
  lock(name: string, listener: Listener<boolean>): void {
    if (!/^[A-Za-z_]\w*$/.test(name)) throw new Error(`"${name}" cannot name a lock: use letters, digits and _.`);
    const lock = this.#locks.get(name);
    if (lock) {
      lock.listeners.push(listener);
      if (lock.held) this.#notify([listener], true);
      return;
    }
    this.#locks.set(name, { held: false, listeners: [listener] });
    if (this.#connected) this.#session?.lock(name);
  }

  /** Lets go of a lock that is held, and queues for it again behind any others. */
  requeue(name: string): void {
    if (this.#locks.get(name)?.held) this.#session?.requeue(name);
  }

  /** Rejects whatever is waiting. No listener is called from here on. */
  close(): void {
    this.#closing.abort();
    this.#session?.end(this.#unavailable().message);
    for (const settle of this.#waiters) settle();
  }

  get #closed(): boolean {
    return this.#closing.signal.aborted;
  }

  async #stayConnected(): Promise<void> {
    const { remotes, maxBackoffMs = 180_000 } = this.#options;
    const { signal } = this.#closing;
    for (let rounds = 0; !this.#closed; rounds++) {
      for (const remote of remotes) {
        if (!this.#closed && (await this.#use(remote))) rounds = 0;
      }
      // Every round ends in a pause, so that servers which accept and then hang up cannot make this spin.
      await sleep(backoffMs(rounds, maxBackoffMs), undefined, { signal }).catch(() => undefined);
    }
  }

  /** Resolves when the connection has ended, to whether it was ever good. */
  #use(remote: Remote): Promise<boolean> {
    const { database, remotes, log, monitor = {}, probeMs = 5000, timeoutMs = 10_000 } = this.#options;
    const name = formatRemote(remote);
    return new Promise((resolve) => {
      const onEnd = (reason: string): void => {
        resolve(this.#connected);
        this.#onEnd(name, reason);
      };
      try {
        const socket = dial(remote, this.#secureContext);
        this.#session = new Session(remotes.length > 1 ? limitConnect(socket, remote, CONNECT_TIMEOUT_MS) : socket, {
          database,
          monitor,
          probeMs,
          timeoutMs,
          log,
          replica: this.#replica,
          cluster: this.#cluster,
          onUpdate: (changes) => this.#onUpdate(name, changes),
          onLock: (lock, held) => this.#setLock(lock, held),
          onEnd,
        });
      } catch (error) {
        onEnd(messageOf(error));
      }
    });
  }

  #onUpdate(remote: string, changes: readonly Change[]): void {
    const first = !this.#connected;
    if (first) {
      this.#connected = true;
      this.#faults.clear();
      this.#options.log.info({ remote }, `Connected to ${this.#options.database}.`);
      for (const name of this.#locks.keys()) this.#session?.lock(name);
      for (const settle of this.#waiters) settle();
    }
    if (changes.length > 0) this.#notify(this.#changeListeners, changes);
    if (first) this.#notify(this.#connectionListeners, true);
  }

  #onEnd(remote: string, reason: string): void {
    const { database, log } = this.#options;
    const wasConnected = this.#connected;
    this.#connected = false;
    this.#session = undefined;
    if (this.#closed) return;
    const repeated = this.#faults.get(remote) === reason;
    this.#faults.set(remote, reason);
    if (!wasConnected) {
      // Skipping followers is routine, so this is not a warning. Callers get the reason if no server is usable.
      log[repeated ? 'debug' : 'info']({ remote }, `Could not use a server of ${database}: ${reason}`);
      return;
    }
    log.warn({ remote }, `Lost the connection to ${database}: ${reason}`);
    for (const name of this.#locks.keys()) this.#setLock(name, false);
    this.#notify(this.#connectionListeners, false);
  }

  #setLock(name: string, held: boolean): void {
    const lock = this.#locks.get(name);
    if (!lock || lock.held === held) return;
    lock.held = held;
    this.#notify(lock.listeners, held);
  }

  #notify<T>(listeners: readonly Listener<T>[], event: T): void {
    const { database, log } = this.#options;
    const report = (error: unknown): void => log.error({ err: error }, `A listener to ${database} failed.`);
    for (const listener of [...listeners]) {
      if (this.#closed) return;
      try {
        const outcome: unknown = listener(event);
        if (outcome instanceof Promise) outcome.catch(report);
      } catch (error) {
        report(error);
      }
    }
  }

  #unavailable(): OvsdbUnavailable {
    const { database } = this.#options;
    if (this.#closed) return new OvsdbUnavailable(`The client of ${database} was closed.`);
    const faults = [...this.#faults].map(([remote, reason]) => `${remote}: ${reason}`).join('; ');
    return new OvsdbUnavailable(`Not connected to ${database}. ${faults || 'No server has answered yet.'}`);
  }
}
