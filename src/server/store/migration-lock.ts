/**
 * Lets one server at a time migrate MariaDB, which takes a named lock unless the database is Galera.
 *
 * A named lock holds on one node only, and some releases of MariaDB refuse it in a cluster. There the lock is the row
 * that Kysely keeps for databases without named locks. It is 0 while free, and its holder keeps changing it. A waiter takes
 * over a row that has stopped changing. It counts its own looks at the row rather than time: a long change of the schema
 * stalls the whole cluster, and with it both the holder and the waiter.
 */
import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { DEFAULT_MIGRATION_LOCK_TABLE, type MigrationLockOptions, MysqlAdapter, sql } from 'kysely';
import { Conflict } from './failures.js';
import { SHOW_GALERA, type Variable } from './galera.js';
import type { Db } from './tables.js';

const TABLE = sql.table(DEFAULT_MIGRATION_LOCK_TABLE);
const ABANDONED_AFTER_LOOKS = 30;
/** The row's integer is the holder's number times this, plus a count. */
const COUNTS = 256;

export class MariadbAdapter extends MysqlAdapter {
  readonly #connect: () => Db;
  #release: (() => Promise<void>) | undefined;

  constructor(connect: () => Db) {
    super();
    this.#connect = connect;
  }

  override async acquireMigrationLock(db: Db, options: MigrationLockOptions): Promise<void> {
    const { rows } = await sql.raw<Variable>(SHOW_GALERA).execute(db);
    if (rows[0]?.Value !== 'ON') {
      await super.acquireMigrationLock(db, options);
      this.#release = () => super.releaseMigrationLock(db, options);
      return;
    }
    const own = this.#connect();
    this.#release = () => own.destroy();
    const release = await takeMigrationLock(own);
    this.#release = () => release().finally(() => own.destroy());
  }

  /** Kysely calls this even if the lock could not be taken. */
  override async releaseMigrationLock(): Promise<void> {
    await this.#release?.();
  }
}

/** Returns the function that releases the lock. `db` must not be the connection that migrates. */
export async function takeMigrationLock(db: Db, everyMs = 500): Promise<() => Promise<void>> {
  const holder = randomInt(1, 2 ** 31 / COUNTS);
  for (let last = 0, looks = 0; ; await sleep(everyMs)) {
    const { rows } = await sql<{ is_locked: number }>`select is_locked from ${TABLE}`.execute(db);
    const seen = rows[0]?.is_locked ?? 0;
    looks = seen === last ? looks + 1 : 0;
    last = seen;
    if ((seen === 0 || looks >= ABANDONED_AFTER_LOOKS) && (await swap(db, seen, holder * COUNTS))) break;
  }

  // A failure here is left to the next renewal, or to the next holder, who then waits as after a crash.
  const write = (value: number): Promise<unknown> =>
    sql`update ${TABLE} set is_locked = ${value} where is_locked div ${COUNTS} = ${holder}`
      .execute(db)
      .catch(() => undefined);
  let held = true;
  const renewing = (async () => {
    for (let count = 1; held; count++) {
      await write(holder * COUNTS + (count % COUNTS));
      await sleep(everyMs);
    }
  })();
  return async () => {
    held = false;
    await renewing;
    await write(0);
  };
}

async function swap(db: Db, from: number, to: number): Promise<boolean> {
  try {
    const result = await sql`update ${TABLE} set is_locked = ${to} where is_locked = ${from}`.execute(db);
    return result.numAffectedRows === 1n;
  } catch (error) {
    if (error instanceof Conflict) return false;
    throw error;
  }
}
