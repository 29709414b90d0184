/** Counts the traffic of strongSwan's SAs, from its listings and its events. */
import type { Message } from '../../../wire/vici/message.js';
import type { CountSa } from '../engine.js';
import { connectionIdOfChild } from '../sa-names.js';

/** Reports the counters of every child SA in the message, at whatever depth it is. */
export function countChildren(message: Message, count: CountSa): void {
  const { name, 'spi-in': spi } = message;
  if (typeof name === 'string' && typeof spi === 'string') {
    const counter = (key: string): number => Number(message[key]) || 0;
    count(connectionIdOfChild(name), spi, {
      packets_in: counter('packets-in'),
      packets_out: counter('packets-out'),
      bytes_in: counter('bytes-in'),
      bytes_out: counter('bytes-out'),
    });
    return;
  }
  for (const part of Object.values(message)) if (isSection(part)) countChildren(part, count);
}

function isSection(value: Message[string]): value is Message {
  return typeof value === 'object' && !Array.isArray(value);
}
