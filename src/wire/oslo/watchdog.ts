/**
 * Ends a link to a node of a cluster that no longer carries messages.
 *
 * AMQP's heartbeats show only that the node runs. One that is cut off from its peers goes on sending them, while it
 * confirms no message to a quorum queue and delivers none. A process that only consumes would never find out. So each
 * link sends a message to its own reply queue now and then, and ends unless the broker confirms it.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { TimeoutError, within } from '../../runtime/wait.js';
import type { Link } from './link.js';

/** With oslo's default of a minute, an agent would count as dead before it had noticed. */
const LONGEST_INTERVAL_SECONDS = 10;

export const PROBE = Buffer.from('probe');

/** Resolves when the link has ended. As with heartbeats, a node is given up after two intervals. */
export async function watchLink(
  link: Pick<Link, 'blocked' | 'end' | 'publish' | 'signal'>,
  replyQueue: string,
  heartbeatSeconds: number,
): Promise<void> {
  const intervalMs = Math.min(heartbeatSeconds, LONGEST_INTERVAL_SECONDS) * 1000;
  while (!link.signal.aborted) {
    try {
      await sleep(intervalMs, undefined, { signal: link.signal });
      // A broker with an alarm takes no messages on any node, and says so.
      if (link.blocked) continue;
      const sent = link.publish({ exchange: '', routingKey: replyQueue, body: PROBE, mandatory: true });
      if (!(await within('the node to confirm a message', intervalMs, sent)))
        throw new Error('The reply queue is gone.');
    } catch (error) {
      if (!(error instanceof TimeoutError && link.blocked)) link.end(error);
    }
  }
}
