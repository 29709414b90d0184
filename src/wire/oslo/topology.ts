/**
 * Exchanges and queues as oslo.messaging declares them. RabbitMQ refuses a declaration that differs from the first.
 *
 * oslo's default queues are transient: neither durable nor exclusive. From 4.3 RabbitMQ denies those by default, and it
 * says so only by closing the connection that declares one. Where it does, and only there, topics get quorum queues and
 * replies an exclusive queue. No peer can have made a transient queue on such a broker, so none is in conflict. Durable
 * classic queues would be allowed too, but in a cluster they are unavailable for as long as their node is down.
 */
import type { Channel, ChannelModel, Options } from 'amqplib';
import { messageOf } from '../../runtime/failure.js';
import type { Log } from '../../runtime/log.js';

export interface Topology {
  readonly exchange: string;
  readonly quorumQueues: boolean;
  readonly durableQueues: boolean;
  /** For the reply queue. */
  readonly transientQuorumQueues: boolean;
  /** Set by `adaptToFault`. */
  transientDenied?: boolean;
}

/** Takes note if `fault` ended a link because of a transient queue. True if the declarations have changed by that. */
export function adaptToFault(topology: Topology, fault: unknown, log: Log): boolean {
  if (topology.transientDenied || !messageOf(fault).includes('transient_nonexcl_queues')) return false;
  topology.transientDenied = true;
  log.warn(
    "RabbitMQ denies transient queues, so Culvert declares quorum and exclusive ones. OpenStack's services and Culvert " +
      '0.1 work on this broker only with [oslo_messaging_rabbit] rabbit_quorum_queue and rabbit_transient_quorum_queue.',
  );
  return true;
}

/** Such a queue goes with its connection, and the broker may not yet know that the last connection has ended. */
export function hasExclusiveReplyQueue({ transientDenied = false, transientQuorumQueues }: Topology): boolean {
  return transientDenied && !transientQuorumQueues;
}

const PRECONDITION_FAILED = 406;
/** A reply queue whose owner has crashed goes after this long. */
const REPLY_QUEUE_EXPIRY_MS = 1_800_000;

/** Services with other settings share the exchange, so like oslo this takes it as it is found. */
export async function declareExchange(model: ChannelModel, topology: Topology, log: Log): Promise<void> {
  const { exchange } = topology;
  const options = { durable: isDurable(topology), autoDelete: false };
  const difference = await declare(model, (channel) => channel.assertExchange(exchange, 'topic', options));
  if (difference) log.debug(`The exchange ${exchange} exists with another "${difference}", and is used as it is.`);
}

/** A queue that exists with other arguments still carries messages, and only an operator may delete it. */
export async function declareTopic(model: ChannelModel, topology: Topology, topic: string, log: Log): Promise<void> {
  const options = queueOptions(isDurable(topology), isQuorum(topology));
  const difference = await declare(model, (channel) => channel.assertQueue(topic, options));
  if (difference) {
    log.warn(
      `The queue ${topic} exists with another "${difference}", and is used as it is. Set [oslo_messaging_rabbit] ` +
        `${optionBehind(difference)} as its other users do, or delete the queue.`,
    );
  }
  await onTemporaryChannel(model, (channel) => channel.bindQueue(topic, topology.exchange, topic));
}

export async function declareReplyQueue(model: ChannelModel, topology: Topology, name: string): Promise<void> {
  const quorum = topology.transientQuorumQueues;
  const lifetime = hasExclusiveReplyQueue(topology) ? { exclusive: true } : { expires: REPLY_QUEUE_EXPIRY_MS };
  const options = { ...queueOptions(quorum, quorum), ...lifetime };
  await onTemporaryChannel(model, (channel) => channel.assertQueue(name, options));
}

function isQuorum({ quorumQueues, durableQueues, transientDenied = false }: Topology): boolean {
  return quorumQueues || (transientDenied && !durableQueues);
}

function isDurable(topology: Topology): boolean {
  return topology.durableQueues || isQuorum(topology);
}

function queueOptions(durable: boolean, quorum: boolean): Options.AssertQueue {
  return { durable, autoDelete: false, arguments: quorum ? { 'x-queue-type': 'quorum' } : {} };
}

const OPTION_BEHIND = new Map([
  // A quorum queue is durable too, and the broker names only the first difference.
  ['durable', 'amqp_durable_queues and rabbit_quorum_queue'],
  ['auto_delete', 'amqp_auto_delete'],
  ['x-queue-type', 'rabbit_quorum_queue'],
  ['x-delivery-limit', 'rabbit_quorum_delivery_limit'],
  ['x-max-in-memory-length', 'rabbit_quorum_max_memory_length'],
  ['x-max-in-memory-bytes', 'rabbit_quorum_max_memory_bytes'],
]);

function optionBehind(argument: string): string {
  return OPTION_BEHIND.get(argument) ?? 'rabbit_quorum_queue and amqp_durable_queues';
}

/** Gives the argument in which the thing that exists differs, if it does. */
async function declare(model: ChannelModel, work: (channel: Channel) => Promise<unknown>): Promise<string | undefined> {
  try {
    await onTemporaryChannel(model, work);
    return undefined;
  } catch (error) {
    const refused = error instanceof Error && 'code' in error && error.code === PRECONDITION_FAILED;
    const argument = refused ? /inequivalent arg '([\w-]+)'/.exec(messageOf(error))?.[1] : undefined;
    if (!argument) throw error;
    return argument;
  }
}

/** A refusal closes the channel that it happens on. */
async function onTemporaryChannel(model: ChannelModel, work: (channel: Channel) => Promise<unknown>): Promise<void> {
  const channel = await model.createChannel();
  // `work` rejects with the same error.
  channel.on('error', () => undefined);
  await work(channel);
  await channel.close();
}
