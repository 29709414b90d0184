/**
 * Neutron's notifications of changes to the VPN resources, which billing reads.
 *
 * They are stored in the change's own transaction, so there is one for each change that was committed and for no other.
 * Neutron sends a `.start` before it looks at a request. Here it is stored with its `.end`, so its payload is known to
 * hold only the resource's own fields, and leaving out the secret ones leaves out every key.
 */
import { randomUUID } from 'node:crypto';
import type { Caller } from '../../model/caller.js';
import type { Attributes } from '../../model/input.js';
import type { Resource } from '../../model/resource.js';
import type { Notification } from '../../wire/oslo/notification.js';
import type { Change } from '../core/context.js';

/** Who has asked for a change, and by which request. */
export interface Origin {
  readonly caller: Caller;
  readonly requestId: string;
}

export interface ResourceChange {
  readonly action: 'create' | 'update' | 'delete';
  readonly origin: Origin;
  /** The attributes of the request. */
  readonly sent: Attributes;
  /** The resource as the change leaves it, or as it was before its deletion. */
  readonly view: Attributes & { readonly id: string };
}

export function isNotified({ context }: Change, resource: Resource): boolean {
  return context.notifier !== undefined && resource.path.startsWith('vpn/');
}

/** Each resource must be new or locked, so that no other transaction takes the same positions. */
export async function recordNotifications(
  change: Change,
  resource: Resource,
  changes: readonly ResourceChange[],
): Promise<void> {
  if (!isNotified(change, resource)) return;
  const { db, context } = change;
  const now = context.now();
  const ids = changes.flatMap(({ action, view }) => (action === 'create' ? [] : view.id));
  const waiting =
    ids.length > 0
      ? await db
          .selectFrom('notifications')
          .select('position')
          .where('resource_id', 'in', ids)
          .orderBy('position', 'desc')
          .limit(1)
          .executeTakeFirst()
      : undefined;
  // The time alone would put a change before the last one, if that was made by a server whose clock is ahead.
  const first = Math.max(now, (waiting?.position ?? 0) + 1);
  const rows = changes.flatMap((each) => {
    const { action, origin, view } = each;
    const { projectId, userId = null, role } = origin.caller;
    return payloadsOf(resource, each).map(([stage, payload], index) => {
      const notification: Notification = {
        id: randomUUID(),
        publisher: `network.${context.settings.host}`,
        eventType: `${resource.singular}.${action}.${stage}`,
        time: now,
        request: { id: origin.requestId, projectId, userId, role },
        payload,
      };
      const position = first + index;
      return { id: notification.id, resource_id: view.id, position, notification: JSON.stringify(notification) };
    });
  });
  await db.insertInto('notifications').values(rows).execute();
}

function payloadsOf({ singular, secret }: Resource, { action, sent, view }: ResourceChange): [string, object][] {
  const wrapped = (attributes: Attributes): object => ({
    [singular]: Object.fromEntries(Object.entries(attributes).filter(([field]) => !secret.includes(field))),
  });
  const named = { [`${singular}_id`]: view.id };
  const start = { create: wrapped(sent), update: { ...wrapped(sent), id: view.id }, delete: named }[action];
  return [
    ['start', start],
    ['end', { ...wrapped(view), ...(action === 'delete' && named) }],
  ];
}
