import { type Migration, Migrator } from 'kysely';
import { messageOf, SetupError } from '../../runtime/failure.js';
import * as initial from './migrations/001-initial.js';
import * as identity from './migrations/002-identity.js';
import * as sharing from './migrations/003-sharing.js';
import * as neutron from './migrations/004-neutron.js';
import * as generation from './migrations/005-generation.js';
import type { Db } from './tables.js';

/** In order. A released migration is never edited: add another. */
const MIGRATIONS = {
  '001-initial': initial,
  '002-identity': identity,
  '003-sharing': sharing,
  '004-neutron': neutron,
  '005-generation': generation,
};

/** `tableOptions` ends each `create table`. */
export async function migrate(db: Db, tableOptions: string): Promise<void> {
  const migrations = Object.entries(MIGRATIONS).map(([name, { up }]): [string, Migration] => [
    name,
    { up: (schema) => up(schema, tableOptions) },
  ]);
  const migrator = new Migrator({ db, provider: { getMigrations: async () => Object.fromEntries(migrations) } });
  const { error } = await migrator.migrateToLatest();
  if (!error) return;
  if (messageOf(error).startsWith('corrupted migrations')) {
    throw new SetupError('The database was written by a newer Culvert. Run that version, or restore a backup.');
  }
  throw error;
}
