import { type Bus, cast } from '../contract/bus.js';
import { agentTopic, routerChanged } from '../contract/methods.js';
import type { Algorithm } from '../model/algorithms.js';
import type { Log } from '../runtime/log.js';
import type { Resolver } from '../runtime/resolver.js';
import type { Sealer } from './store/sealer.js';
import type { Store } from './store/store.js';
import type { Db } from './store/tables.js';

export interface ServerSettings {
  readonly forbiddenAlgorithms: readonly Algorithm[];
  /** How long a new connection may stay PENDING_CREATE while its tunnel is not up. */
  readonly pendingTimeoutMs: number;
  readonly agentDownTimeMs: number;
}

/** What the server's use cases work with. */
export interface Cloud {
  readonly store: Store;
  readonly sealer: Sealer;
  readonly bus: Bus;
  readonly settings: ServerSettings;
  readonly resolve: Resolver;
  readonly now: () => number;
  readonly log: Log;
}

/** One transaction. */
export interface Change {
  readonly cloud: Cloud;
  readonly db: Db;
  /** Declares that what the router's host should run is changing. The host gets a hint after the commit. */
  touchRouter(routerId: string): Promise<void>;
}

export async function applyChange<T>(cloud: Cloud, work: (change: Change) => Promise<T>): Promise<T> {
  const hints = new Map<string, { host: string; routerId: string }>();
  const result = await cloud.store.write((db) =>
    work({
      cloud,
      db,
      async touchRouter(routerId) {
        const placement = await db
          .selectFrom('placements')
          .select('host')
          .where('router_id', '=', routerId)
          .executeTakeFirst();
        if (placement?.host) hints.set(`${routerId} ${placement.host}`, { host: placement.host, routerId });
      },
    }),
  );
  for (const { host, routerId } of hints.values()) {
    cast(cloud.bus, agentTopic(host), routerChanged, { router: { id: routerId } });
  }
  return result;
}
