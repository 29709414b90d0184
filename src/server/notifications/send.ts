/**
 * Passes the stored notifications on, and deletes them once the broker has confirmed them. One server at a time does
 * this, so that those of one resource arrive in order. After a fault some may be sent again, with the same ids.
 */
import type { Notifier } from '../../bus/notifier.js';
import { Loop } from '../../runtime/loop.js';
import type { Notification } from '../../wire/oslo/notification.js';
import type { ServerContext } from '../core/context.js';
import { Lease } from '../core/leases.js';
import type { Db, Tables } from '../store/tables.js';

const BATCH = 200;
const EVERY_MS = 500;

/** No loop if notifications are off. */
export function notificationLoops(context: ServerContext): Loop[] {
  const { notifier, log } = context;
  if (!notifier) return [];
  const run = (): Promise<void> => sendNotifications(context, notifier);
  return [new Loop({ task: 'send notifications', log, everyMs: EVERY_MS, retryMs: 5000, run })];
}

export async function sendNotifications(context: ServerContext, notifier: Notifier): Promise<void> {
  const { store } = context;
  const oldest = (limit: number): Promise<Tables['notifications'][]> =>
    store.readWithoutTransaction((db) => firstWaiting(db, limit));
  // A server that cannot reach the broker leaves the lease to one that can.
  if (!notifier.connected || (await oldest(1)).length === 0) return;
  const lease = new Lease(context, 'notifications');
  await lease.during(async () => {
    for (let more = true; more && lease.held; ) {
      const rows = await oldest(BATCH);
      if (rows.length === 0) return;
      await notifier.send(rows.map((row): Notification => JSON.parse(row.notification)));
      const ids = rows.map((row) => row.id);
      await store.write((db) => db.deleteFrom('notifications').where('id', 'in', ids).execute());
      more = rows.length === BATCH;
    }
  });
}

export function firstWaiting(db: Db, limit: number): Promise<Tables['notifications'][]> {
  return db.selectFrom('notifications').selectAll().orderBy('position').limit(limit).execute();
}
