/** Chooses where a server's notifications go. */
import { loggingNotifier, type Notifier, RabbitNotifier } from '../../bus/notifier.js';
import type { Config } from '../../config/options.js';
import type { Log } from '../../runtime/log.js';
import { brokerOptions } from './connections.js';

const SECTION = '[oslo_messaging_notifications]';
const KNOWN_DRIVERS = ['messagingv2', 'messaging', 'log', 'noop'];

/** What cannot be served is a warning: the file may be Neutron's, and no tunnel depends on notifications. */
export function openNotifier(config: Config, log: Log): Notifier | undefined {
  const { drivers } = config.notifications;
  for (const driver of drivers.filter((each) => !KNOWN_DRIVERS.includes(each))) {
    log.warn(`${SECTION} driver ${driver} is ignored. Culvert has ${KNOWN_DRIVERS.join(', ')}.`);
  }
  const toBroker = openRabbitNotifier(config, log);
  return drivers.includes('log') ? loggingNotifier(log, toBroker) : toBroker;
}

function openRabbitNotifier({ notifications, transportUrl }: Config, log: Log): Notifier | undefined {
  const { drivers, topics, url = transportUrl } = notifications;
  const format = (['messagingv2', 'messaging'] as const).find((each) => drivers.includes(each));
  if (!format) return undefined;
  if (url && !(url instanceof Error) && topics.length > 0) {
    const options = brokerOptions(notifications, url, log.child({ for: 'notifications' }));
    return new RabbitNotifier({ ...options, topics, format });
  }
  const cause = url instanceof Error ? url.message : `It has no ${url ? 'topics' : 'transport_url'}.`;
  log.warn(`${SECTION} cannot be used, so no notification is sent to a broker. ${cause}`);
  return undefined;
}
