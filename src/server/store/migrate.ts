import { type Migration, Migrator } from 'kysely';
import { messageOf, SetupError } from '../../runtime/failure.js';
import * as initial from './migrations/001-initial.js';
import type { Db } from './tables.js';

/** In order. A released migration is never edited: add another. */
const MIGRATIONS: Record<string, Migration> = { '001-initial': initial };

export async function migrate(db: Db): Promise<void> {
  const migrator = new Migrator({ db, provider: { getMigrations: async () => MIGRATIONS } });
  const { error } = await migrator.migrateToLatest();
  if (!error) return;
  if (messageOf(error).startsWith('corrupted migrations')) {
    throw new SetupError('The database was written by a newer Culvert. Run that version, or restore a backup.');
  }
  throw error;
}
