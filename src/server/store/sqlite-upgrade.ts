/**
 * Migrates one box's database, after it has been backed up.
 *
 * An older Culvert that still runs would go on writing rows in the old form, and what it wrote after the backup would
 * be missing from the way back. Every process that has the database open holds a shared lock on the file, whatever its
 * release. So the backup and the migration both run under SQLite's exclusive lock, which is granted only to the sole user.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { Kysely, sql } from 'kysely';
import { codeOf, messageOf, SetupError } from '../../runtime/failure.js';
import { migrate, refuseIncompatible, type Schema, schemaOf } from './migrate.js';
import { peekSchema } from './peek.js';
import { explainSqliteError, openSqlite } from './sqlite.js';
import type { Db, Tables } from './tables.js';

/** Writes the database, as of one moment, to the new file `copy`. */
export type Snapshot = (copy: string) => Promise<unknown>;

/** A command has the database open only for a moment, and a server for longer than this. */
const LOCK_TIMEOUT_MS = 2000;
const RETRY_MS = 100;

/** Does nothing to a database that is up to date or has no tables yet. If `backUp` rejects, nothing is migrated. */
export async function upgradeSqlite(path: string, backUp: (snapshot: Snapshot) => Promise<void>): Promise<void> {
  const deadline = performance.now() + LOCK_TIMEOUT_MS;
  for (;;) {
    const { applied, pending } = await peekSchema(path);
    if (applied.length === 0 || pending.length === 0) return;
    const db = openAlone(path);
    if (db) return backUpAndMigrate(db, path, backUp).finally(() => db.destroy());
    if (performance.now() > deadline) {
      throw new SetupError(
        `${path} must be migrated, but another process has it open. Stop the older Culvert first. Nothing was changed.`,
      );
    }
    await sleep(Math.random() * RETRY_MS);
  }
}

function openAlone(path: string): Db | undefined {
  try {
    return new Kysely<Tables>({ dialect: openSqlite(path, 'exclusive').dialect });
  } catch (error) {
    if (codeOf(error)?.startsWith('SQLITE_BUSY')) return undefined;
    throw cannotMigrate(path, error);
  }
}

async function backUpAndMigrate(db: Db, path: string, backUp: (snapshot: Snapshot) => Promise<void>): Promise<void> {
  try {
    // Another process may have migrated it before this one got the lock.
    const schema = await schemaUnderLock(db);
    refuseIncompatible(schema);
    if (schema.pending.length === 0) return;
    await backUp((copy) => sql`vacuum into ${copy}`.execute(db));
    await migrate(db, schema, '');
  } catch (error) {
    throw codeOf(error)?.startsWith('SQLITE_') ? cannotMigrate(path, error) : error;
  }
}

async function schemaUnderLock(db: Db): Promise<Schema> {
  const declares = (await db.introspection.getTables()).some(({ name }) => name === 'migration_compatibility');
  return schemaOf(
    await db.selectFrom('kysely_migration').selectAll().execute(),
    declares ? await db.selectFrom('migration_compatibility').selectAll().execute() : [],
  );
}

function cannotMigrate(path: string, error: unknown): SetupError {
  return new SetupError(`Cannot migrate ${path}. ${messageOf(explainSqliteError(error))}. Nothing was changed.`);
}
