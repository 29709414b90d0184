/** oslo.messaging's options: the broker of servers and agents, and where notifications go. */
import { messageOf } from '../runtime/failure.js';
import { parseTransportUrl, type TransportUrl } from '../wire/oslo/transport-url.js';
import { type Get, option } from './option.js';
import { boolean, listOf, optional, path, type Read, whole, word } from './values.js';

/** The file may be Neutron's, whose notifications can go to a broker that is not RabbitMQ. That must not stop a start. */
const urlOrFault: Read<TransportUrl | Error> = (text) => {
  try {
    return parseTransportUrl(text);
  } catch (error) {
    return new Error(messageOf(error));
  }
};

export function brokerOptions(get: Get) {
  const set = <T>(...declaration: Parameters<typeof option<T>>): T => get(option(...declaration));
  const file = (section: string, name: string, about: string) => set(section, name, optional(path), '', about);
  const [rabbit, notifications] = ['oslo_messaging_rabbit', 'oslo_messaging_notifications'];
  const transportUrl = set(
    'DEFAULT',
    'transport_url',
    optional(parseTransportUrl),
    '',
    'RabbitMQ, as `rabbit://USER:PASSWORD@HOST:PORT,.../VHOST`. Hosts are tried in turn. Its query sets options of `[oslo_messaging_rabbit]`.',
  );
  const driver = {
    rabbit: {
      exchange: set('DEFAULT', 'control_exchange', word, 'neutron', 'The exchange on the broker.'),
      heartbeatSeconds: set(
        rabbit,
        'heartbeat_timeout_threshold',
        whole(0, 65535),
        '60',
        'Seconds between AMQP heartbeats; 0 turns them off.',
      ),
      quorumQueues: set(rabbit, 'rabbit_quorum_queue', boolean, 'false', 'Quorum queues rather than classic ones.'),
      transientQuorumQueues: set(
        rabbit,
        'rabbit_transient_quorum_queue',
        boolean,
        'false',
        'Quorum queues for replies too.',
      ),
      durableQueues: set(
        rabbit,
        'amqp_durable_queues',
        boolean,
        'false',
        'Classic queues outlast a restart of the broker.',
      ),
    },
    rabbitTls: {
      on: set(rabbit, 'ssl', boolean, 'false', 'TLS to the broker.'),
      ca: file(
        rabbit,
        'ssl_ca_file',
        "The authority of the broker's certificate, unless the system trusts it. Unlike OpenStack's services, Culvert [always checks](cluster.md#tls) the certificate.",
      ),
      cert: file(rabbit, 'ssl_cert_file', 'A client certificate.'),
      key: file(rabbit, 'ssl_key_file', "The client certificate's key."),
      checkName: set(
        rabbit,
        'ssl_enforce_hostname_verification',
        boolean,
        'true',
        "Whether the broker's certificate must have the name or address that is in `transport_url`.",
      ),
    },
  };
  return {
    transportUrl,
    ...driver,
    notifications: {
      drivers: get({
        ...option(
          notifications,
          'driver',
          listOf(String),
          '',
          '`messagingv2`, `messaging`, `log` or `noop`: how [notifications](notifications.md) are sent. It may be given more than once.',
        ),
        repeatable: true,
      }),
      url: set(
        notifications,
        'transport_url',
        optional(urlOrFault),
        '',
        'The broker for notifications, if it is not that of `[DEFAULT]`.',
      ),
      topics: set(notifications, 'topics', listOf(word), 'notifications', 'Each gets every notification.'),
      ...driver,
    },
  } as const;
}
