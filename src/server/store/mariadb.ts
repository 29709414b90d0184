/**
 * MariaDB for Kysely. Its own driver sets no deadline on a statement, and would spend two round trips on the
 * isolation level of each transaction.
 */
import { readFileSync } from 'node:fs';
import {
  type CompiledQuery,
  type DatabaseConnection,
  type Dialect,
  type Driver,
  Kysely,
  MysqlAdapter,
  MysqlIntrospector,
  MysqlQueryCompiler,
  type QueryResult,
  sql,
} from 'kysely';
import { createPool, type Pool, type PoolConnection, type ResultSetHeader, type RowDataPacket } from 'mysql2/promise';
import type { DatabaseUrl } from '../../model/database-url.js';
import { codeOf, messageOf } from '../../runtime/failure.js';
import { TimeoutError, within } from '../../runtime/wait.js';
import { Conflict, StorageFault, type StorageFaultKind, StoreUnavailable } from './failures.js';
import type { Tables } from './tables.js';

/** Text compares byte for byte, trailing spaces included, as it does in SQLite. */
export const TABLE_OPTIONS = 'engine = InnoDB default character set utf8mb4 collate utf8mb4_nopad_bin';

/**
 * A read sees one snapshot. A write sees what others have committed, so once it has locked a row it reads the latest of
 * all that depends on that row. This holds with `innodb_snapshot_isolation` on or off. Without `autocommit`, a
 * transaction begins with its first statement, which saves a round trip.
 */
const PURPOSES = {
  read: { isolation: 'repeatable read', autocommit: 1, timeoutMs: 4000 },
  write: { isolation: 'read committed', autocommit: 0, timeoutMs: 4000 },
  migrate: { isolation: 'read committed', autocommit: 1, timeoutMs: 3_600_000 },
} as const;

const POOL_SIZE = 10;
const CONNECT_TIMEOUT_MS = 2000;
/** Requests queue for a connection this long while the database is busy but answers. */
const QUEUE_TIMEOUT_MS = 30_000;

/** A server that hangs in a transaction holds its locks for at most `idle_transaction_timeout` seconds. */
const SESSION = `set names utf8mb4 collate utf8mb4_nopad_bin, session sql_mode = 'STRICT_ALL_TABLES',
  session innodb_lock_wait_timeout = 2, session idle_transaction_timeout = 10`;

/** Deadlock (which is also how Galera refuses a commit), lock wait, changed row, duplicate key, foreign keys. */
const CONFLICTS = new Set([1213, 1205, 1020, 1062, 1451, 1452]);
/** Too many connections, Galera not ready, shutdown, killed (twice). */
const OUTAGES = new Set([1040, 1047, 1053, 1317, 1927]);
const FAULTS: readonly (readonly [StorageFaultKind, readonly number[]])[] = [
  // Disk full, table full.
  ['full', [1021, 1114]],
  // The option read_only, a read-only table, read-only mode (twice).
  ['read-only', [1290, 1036, 1836, 1874]],
  // A bad definition, a bad index (twice), a crashed table (twice), a corrupt one, one that the engine has lost.
  ['corrupt', [1033, 1034, 1712, 1194, 1195, 1877, 1932]],
  // Reading or writing a file (three), the engine's own error (twice), an error in the commit.
  ['io-error', [3, 1024, 1026, 1030, 1296, 1180]],
];

function faultOf(errno: number, message: string): StorageFault | undefined {
  const [kind] = FAULTS.find(([, numbers]) => numbers.includes(errno)) ?? [];
  if (kind !== 'io-error') return kind && new StorageFault(kind, message);
  // These pass on another error, which only their text names.
  if (/no space left/i.test(message)) return new StorageFault('full', message);
  return new StorageFault(/corrupt|crashed|decrypt/i.test(message) ? 'corrupt' : kind, message);
}

/** Changes nothing. It has MariaDB read every table, on a connection whose statements may take long. */
export async function checkStorage(url: DatabaseUrl): Promise<void> {
  const db = new Kysely<Tables>({ dialect: mariadbDialect(url, 'migrate') });
  try {
    for (const { name } of await db.introspection.getTables()) {
      // It matches no row, but is refused where nothing may be written.
      if (name === 'facts') await sql`delete from facts where name is null`.execute(db);
      const { rows } = await sql<{ Msg_type: string; Msg_text: string }>`check table ${sql.table(name)}`.execute(db);
      const bad = rows.find((row) => row.Msg_type.toLowerCase() === 'error');
      if (bad) throw new StorageFault('corrupt', `table ${name}: ${bad.Msg_text}`);
    }
  } finally {
    await db.destroy();
  }
}

export function mariadbDialect(url: DatabaseUrl, purpose: keyof typeof PURPOSES): Dialect {
  return {
    createDriver: () => new MariadbDriver(url, PURPOSES[purpose]),
    createAdapter: () => new MysqlAdapter(),
    createQueryCompiler: () => new MysqlQueryCompiler(),
    createIntrospector: (db) => new MysqlIntrospector(db),
  };
}

type Purpose = (typeof PURPOSES)[keyof typeof PURPOSES];

class MariadbDriver implements Driver {
  readonly #pool: Pool;
  readonly #purpose: Purpose;
  readonly #prepared = new WeakSet<object>();
  readonly #waiting = new Set<(outage: StoreUnavailable) => void>();

  constructor({ tls, ...place }: DatabaseUrl, purpose: Purpose) {
    const [ca, cert, key] = [tls?.ca, tls?.cert, tls?.key].map((path) => path && readFileSync(path, 'utf8'));
    this.#purpose = purpose;
    this.#pool = createPool({
      ...place,
      ssl: tls && { ca, cert, key, verifyIdentity: true },
      charset: 'utf8mb4',
      connectionLimit: POOL_SIZE,
      connectTimeout: CONNECT_TIMEOUT_MS,
      // Capturing a stack trace for each statement costs more than the statement.
      trace: false,
      flags: ['-LOCAL_FILES'],
    });
  }

  async init(): Promise<void> {}

  async acquireConnection(): Promise<Session> {
    const connection = await this.#fromPool();
    const session = new Session(connection, this.#purpose.timeoutMs, (outage) => this.#failWaiters(outage));
    if (this.#prepared.has(connection.connection)) return session;
    try {
      await session.send(`${SESSION}, session autocommit = ${this.#purpose.autocommit}`);
      await session.send(`set session transaction isolation level ${this.#purpose.isolation}`);
    } catch (error) {
      session.discard();
      throw error;
    }
    this.#prepared.add(connection.connection);
    return session;
  }

  async beginTransaction(session: Session): Promise<void> {
    if (this.#purpose.autocommit) await session.send('begin');
  }

  async commitTransaction(session: Session): Promise<void> {
    await session.send('commit');
  }

  /** Closing a connection rolls back too, and the error that matters is the one that caused the rollback. */
  async rollbackTransaction(session: Session): Promise<void> {
    await session.send('rollback').catch(() => session.discard());
  }

  async releaseConnection(session: Session): Promise<void> {
    session.release();
  }

  async destroy(): Promise<void> {
    await within('the database connections to close', CONNECT_TIMEOUT_MS, this.#pool.end()).catch(() => undefined);
  }

  async #fromPool(): Promise<PoolConnection> {
    const wanted = this.#pool.getConnection();
    let refuse: (outage: StoreUnavailable) => void = () => undefined;
    const refused = new Promise<never>((_, reject) => (refuse = reject));
    this.#waiting.add(refuse);
    try {
      return await within('a free connection', QUEUE_TIMEOUT_MS, Promise.race([wanted, refused]));
    } catch (error) {
      wanted.then(
        (late) => late.release(),
        () => undefined,
      );
      const outage = error instanceof StoreUnavailable ? error : unavailable(error);
      this.#failWaiters(outage);
      throw outage;
    } finally {
      this.#waiting.delete(refuse);
    }
  }

  /**
   * Fails all the requests that wait for a connection. Each would otherwise meet the same outage, one timeout after
   * another.
   */
  #failWaiters(outage: StoreUnavailable): void {
    for (const refuse of this.#waiting) refuse(outage);
  }
}

class Session implements DatabaseConnection {
  #connection: PoolConnection | undefined;
  readonly #timeoutMs: number;
  readonly #onTimeout: (outage: StoreUnavailable) => void;

  constructor(connection: PoolConnection, timeoutMs: number, onTimeout: (outage: StoreUnavailable) => void) {
    this.#connection = connection;
    this.#timeoutMs = timeoutMs;
    this.#onTimeout = onTimeout;
  }

  async executeQuery<R>({ sql, parameters }: CompiledQuery): Promise<QueryResult<R>> {
    const result = await this.send<R>(sql, parameters);
    return Array.isArray(result) ? { rows: result } : { rows: [], numAffectedRows: BigInt(result.affectedRows) };
  }

  async *streamQuery<R>(query: CompiledQuery): AsyncIterableIterator<QueryResult<R>> {
    yield await this.executeQuery<R>(query);
  }

  async send<R>(sql: string, parameters: readonly unknown[] = []): Promise<R[] | ResultSetHeader> {
    if (!this.#connection) throw new StoreUnavailable('The connection to the database was lost.');
    try {
      const answer = this.#connection.query<(R & RowDataPacket)[] | ResultSetHeader>(sql, [...parameters]);
      return (await within('an answer', this.#timeoutMs, answer))[0];
    } catch (error) {
      const errno = error instanceof Error && 'sqlState' in error && 'errno' in error ? Number(error.errno) : 0;
      // The library's error holds the statement with its values, so only the message goes on.
      if (CONFLICTS.has(errno)) throw new Conflict(messageOf(error));
      const fault = faultOf(errno, messageOf(error));
      if (errno > 0 && !fault && !OUTAGES.has(errno)) {
        throw new Error(`The database refused a statement: ${messageOf(error)}`);
      }
      // After a switchover, a new connection may reach a server that works.
      this.discard();
      if (error instanceof TimeoutError) this.#onTimeout(unavailable(error));
      throw fault ?? unavailable(error);
    }
  }

  discard(): void {
    this.#connection?.destroy();
    this.#connection = undefined;
  }

  release(): void {
    this.#connection?.release();
    this.#connection = undefined;
  }
}

function unavailable(error: unknown): StoreUnavailable {
  const lasting = /DENIED|BAD_DB|SSL|CERT/.test(codeOf(error) ?? '');
  return new StoreUnavailable(`The database is not available: ${messageOf(error) || codeOf(error)}`, lasting);
}
