/** What every connection to RabbitMQ is told, and the defaults that oslo.messaging has for it. */
import type { Log } from '../runtime/log.js';
import type { ConnectionOptions } from '../wire/oslo/connection.js';
import type { Tls } from '../wire/oslo/link.js';
import type { Topology } from '../wire/oslo/topology.js';
import { asksForTls, type TransportUrl } from '../wire/oslo/transport-url.js';

/** Each comment names the option of oslo.messaging. */
export interface BrokerOptions {
  /** `transport_url` */
  readonly url: TransportUrl;
  readonly log: Log;
  /** `control_exchange` */
  readonly exchange?: string;
  /** `heartbeat_timeout_threshold`; 0 turns heartbeats off. */
  readonly heartbeatSeconds?: number;
  /** `rabbit_quorum_queue` */
  readonly quorumQueues?: boolean;
  /** `rabbit_transient_quorum_queue` */
  readonly transientQuorumQueues?: boolean;
  /** `amqp_durable_queues` */
  readonly durableQueues?: boolean;
  /** `ssl`, with the contents of `ssl_ca_file`, `ssl_cert_file` and `ssl_key_file`. */
  readonly tls?: Tls;
}

export function settleOptions(options: BrokerOptions): {
  readonly topology: Topology;
  readonly connection: Pick<ConnectionOptions, 'url' | 'log' | 'heartbeatSeconds' | 'tls'>;
} {
  const { url, log, exchange = 'neutron', heartbeatSeconds = 60, tls = asksForTls(url) ? {} : undefined } = options;
  const { quorumQueues = false, transientQuorumQueues = false, durableQueues = false } = options;
  return {
    topology: { exchange, quorumQueues, transientQuorumQueues, durableQueues },
    connection: { url, log, heartbeatSeconds, tls },
  };
}
