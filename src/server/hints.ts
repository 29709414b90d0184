/** Tells agents which routers to look at. */
import { cast } from '../contract/bus.js';
import { agentTopic, routerChanged, routerRemoved } from '../contract/methods.js';
import type { Change } from './change.js';
import type { Cloud } from './cloud.js';
import { drain, enqueue } from './store/outbox.js';

export const REPEAT_HINTS_AFTER_MS = 1000;

export interface Hint {
  readonly host: string;
  readonly routerId: string;
  readonly revision?: number | undefined;
  /** Set if the router has left the host. */
  readonly removed?: true;
}

export function sendHints({ bus }: Cloud, hints: readonly Hint[]): void {
  for (const { host, routerId, revision, removed } of hints) {
    if (removed) cast(bus, agentTopic(host), routerRemoved, { router_id: routerId });
    else cast(bus, agentTopic(host), routerChanged, { router: { id: routerId }, revision });
  }
}

/** A server may die between its commit and its cast. Where it is alone, its agents fetch everything when it is back. */
export async function rememberHints({ cloud, db }: Change, hints: readonly Hint[]): Promise<void> {
  if (!cloud.store.shared) return;
  const items = hints.map(({ host, routerId, revision = '' }) => `${routerId} ${host} ${revision}`);
  await enqueue(db, 'hints', items, cloud.now());
}

/** Sends each remembered hint once more. */
export async function repeatHints(cloud: Cloud): Promise<void> {
  const send = async (items: ReadonlySet<string>): Promise<void> =>
    sendHints(
      cloud,
      [...items]
        .map((item) => item.split(' '))
        .map(([routerId = '', host = '', revision]) => ({
          routerId,
          host,
          revision: revision ? Number(revision) : undefined,
        })),
    );
  let more = cloud.bus.connected;
  while (more) more = await drain(cloud.store, 'hints', cloud.now() - REPEAT_HINTS_AFTER_MS, send);
}
