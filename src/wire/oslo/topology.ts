/** Exchanges and queues as oslo.messaging declares them. RabbitMQ refuses a declaration that differs from the first. */
import type { Channel, ChannelModel, Options } from 'amqplib';
import { messageOf } from '../../runtime/failure.js';
import type { Log } from '../../runtime/log.js';

export interface Topology {
  readonly exchange: string;
  readonly quorumQueues: boolean;
  readonly durableQueues: boolean;
  /** For the reply queue. */
  readonly transientQuorumQueues: boolean;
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
  const options = queueOptions(isDurable(topology), topology.quorumQueues);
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
  const options = { ...queueOptions(quorum, quorum), expires: REPLY_QUEUE_EXPIRY_MS };
  await onTemporaryChannel(model, (channel) => channel.assertQueue(name, options));
}

function isDurable({ durableQueues, quorumQueues }: Topology): boolean {
  return durableQueues || quorumQueues;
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
