import type { Monitor } from './monitor.js';
import type { Row } from './values.js';

/** Every ovsdb-server describes its own databases in this one. */
export const STATUS_DATABASE = '_Server';
export const STATUS_TABLE = 'Database';

export function statusMonitor(database: string): Monitor {
  return { [STATUS_TABLE]: { columns: ['connected', 'leader', 'cid', 'index'], where: [['name', '==', database]] } };
}

/**
 * Decides from a server's status whether it may be used. It outlives connections, so that the data never goes back in
 * time.
 */
export class ClusterView {
  readonly #database: string;
  readonly #leaderOnly: boolean;
  /** By cluster id, since a cluster that was built anew counts from the start. */
  readonly #newestIndex = new Map<string, number>();
  #id: string | undefined;

  constructor(database: string, leaderOnly: boolean) {
    this.#database = database;
    this.#leaderOnly = leaderOnly;
  }

  get id(): string | undefined {
    return this.#id;
  }

  /** Why the server must not be used, if so. A standalone one calls itself connected and leader, and has no index. */
  whyUnusable(status: Row | undefined): string | undefined {
    if (!status) return `The server has no database ${this.#database}.`;
    if (!status.flag('connected')) return 'The server is not connected to its cluster.';
    if (this.#leaderOnly && !status.flag('leader')) return 'The server is not the leader of its cluster.';
    const cluster = status.text('cid');
    this.#id = cluster;
    if (cluster === undefined) return undefined;
    const index = status.number('index') ?? 0;
    const newest = this.#newestIndex.get(cluster) ?? 0;
    if (index < newest) return `The server is behind: it has index ${index}, and ${newest} was already seen.`;
    this.#newestIndex.set(cluster, index);
    return undefined;
  }
}
