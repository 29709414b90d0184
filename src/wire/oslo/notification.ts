/** A notification, as oslo.messaging's drivers `messaging` and `messagingv2` write it. */
import { osloTime, packContext, seal, toJson } from './envelope.js';

/** It is stored as JSON until it is sent, maybe by a server of the next release. */
export interface Notification {
  readonly id: string;
  readonly publisher: string;
  readonly eventType: string;
  readonly time: number;
  readonly request: {
    readonly id: string;
    readonly projectId: string;
    readonly userId: string | null;
    readonly role: string;
  };
  readonly payload: object;
}

export type NotificationFormat = 'messaging' | 'messagingv2';

/** Every notification here has the priority INFO, and oslo has a queue for each priority. */
export function notificationQueue(topic: string): string {
  return `${topic}.info`;
}

export function notificationMessage({ id, publisher, eventType, time, payload }: Notification): object {
  const timestamp = osloTime(time);
  return { message_id: id, publisher_id: publisher, event_type: eventType, priority: 'INFO', payload, timestamp };
}

/** An oslo listener drops a message whose `_unique_id` it has just seen, so one that is sent again keeps it. */
export function encodeNotification(notification: Notification, format: NotificationFormat, queue: string): Buffer {
  const { id, projectId, userId, role } = notification.request;
  const context = packContext({
    ...{ user: userId, user_id: userId, project: projectId, project_id: projectId, tenant_id: projectId },
    ...{ is_admin: role === 'admin', roles: [role], request_id: id, timestamp: osloTime(notification.time) },
    user_identity: `${userId ?? '-'} ${projectId} - - -`,
  });
  const message = { ...notificationMessage(notification), _unique_id: `${notification.id} ${queue}`, ...context };
  return format === 'messagingv2' ? seal(message) : Buffer.from(toJson(message));
}
