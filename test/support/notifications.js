import { sendNotifications } from '../../src/server/notifications/send.js';

/** Turns a server's notifications on. `heard` gives those that have been sent since it was last called. */
export function listenTo(cloud) {
  const sent = [];
  cloud.notifier = { connected: true, send: async (all) => void sent.push(...all) };
  return { heard: () => sendNotifications(cloud, cloud.notifier).then(() => sent.splice(0)) };
}
