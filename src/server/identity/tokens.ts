/** The built-in identity: random bearer tokens, of which the database keeps only a digest. */
import { createHash, randomBytes } from 'node:crypto';
import type { Caller } from '../../model/caller.js';
import type { Store } from '../store/store.js';

/** `expiresAt` is null for a token that lasts as long as the database. */
export async function issueToken(store: Store, caller: Caller, expiresAt: number | null): Promise<string> {
  // Hex, because a token that starts with a dash would be read as a flag.
  const token = randomBytes(32).toString('hex');
  await store.write((db) =>
    db
      .insertInto('tokens')
      .values({ digest: digestOf(token), project_id: caller.projectId, role: caller.role, expires_at: expiresAt })
      .execute(),
  );
  return token;
}

export async function authenticate(store: Store, token: string, now: number): Promise<Caller | undefined> {
  const row = await store.read((db) =>
    db.selectFrom('tokens').selectAll().where('digest', '=', digestOf(token)).executeTakeFirst(),
  );
  if (!row || (row.expires_at !== null && row.expires_at <= now)) return undefined;
  return { projectId: row.project_id, role: row.role };
}

export async function purgeExpiredTokens(store: Store, now: number): Promise<void> {
  await store.write((db) => db.deleteFrom('tokens').where('expires_at', '<=', now).execute());
}

function digestOf(token: string): string {
  return createHash('sha256').update(token).digest('hex');
}
