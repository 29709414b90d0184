/** Sends the hints that make agents fetch a router again, and repeats them in case one was lost. */
import { cast } from '../../bus/bus.js';
import { agentTopic, routerChanged, routerRemoved } from '../../contract/methods.js';
import { drain, enqueue } from '../store/outbox.js';
import type { Change, Hint, ServerContext } from './context.js';

export const REPEAT_HINTS_AFTER_MS = 1000;

export function sendHints({ bus }: ServerContext, hints: readonly Hint[]): void {
  for (const { host, routerId, revision, removed } of hints) {
    if (removed) cast(bus, agentTopic(host), routerRemoved, { router_id: routerId });
    else cast(bus, agentTopic(host), routerChanged, { router: { id: routerId }, revision });
  }
}

/**
 * Stores the hints in the outbox, as a server may die between its commit and its cast. A server that has its database
 * to itself skips this, because its agents fetch everything when it is back.
 */
export async function storeHints({ context, db }: Change, hints: readonly Hint[]): Promise<void> {
  if (!context.store.shared) return;
  const items = hints.map(({ host, routerId, revision = '' }) => `${routerId} ${host} ${revision}`);
  await enqueue(db, 'hints', items, context.now());
}

/** Sends each stored hint once more. */
export async function repeatHints(context: ServerContext): Promise<void> {
  const send = async (items: ReadonlySet<string>): Promise<void> =>
    sendHints(
      context,
      [...items]
        .map((item) => item.split(' '))
        .map(([routerId = '', host = '', revision]) => ({
          routerId,
          host,
          revision: revision ? Number(revision) : undefined,
        })),
    );
  let more = context.bus.connected;
  while (more) more = await drain(context.store, 'hints', context.now() - REPEAT_HINTS_AFTER_MS, send);
}
