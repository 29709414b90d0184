/** What Galera needs of a session, and what its nodes say of themselves. */
import { createConnection, type RowDataPacket } from 'mysql2/promise';
import type { DatabaseUrl } from '../../model/database-url.js';
import { within } from '../../runtime/wait.js';
import { mysqlOptions } from './mysql-options.js';

/**
 * A node applies the other nodes' commits some time after they were acknowledged. With these, every transaction first
 * waits for that, and a node that has lost the majority refuses to read. Otherwise an agent could be told that a gateway
 * is gone by a node that has not heard of it yet.
 */
export const GALERA_SESSION = ['set session wsrep_sync_wait = 15', 'set session wsrep_dirty_reads = 0'];

export const SHOW_GALERA = "show variables like 'wsrep_on'";

/** Enough to meet each node behind a load balancer that takes them in turn. */
const SAMPLES = 6;
const TIMEOUT_MS = 3000;

export interface Variable {
  readonly Variable_name: string;
  readonly Value: string;
}

export interface GaleraNode {
  readonly name: string;
  readonly ready: boolean;
  readonly clusterSize: number;
  readonly flushesAtCommit: boolean;
}

/** The nodes that new connections lead to, by name. None if the database is not Galera. */
export async function sampleNodes(url: DatabaseUrl): Promise<GaleraNode[]> {
  const nodes = new Map<string, GaleraNode>();
  for (let count = 0; count < SAMPLES; count++) {
    const node = await askNode(url);
    if (!node) return [];
    nodes.set(node.name, node);
  }
  return [...nodes.values()].sort((a, b) => a.name.localeCompare(b.name));
}

async function askNode(url: DatabaseUrl): Promise<GaleraNode | undefined> {
  const connection = await createConnection({ ...mysqlOptions(url), connectTimeout: TIMEOUT_MS });
  // The statement fails too, and says why.
  connection.on('error', () => undefined);
  const show = async (what: string, names: readonly string[]): Promise<Map<string, string>> => {
    const answer = connection.query<(Variable & RowDataPacket)[]>(`show global ${what} where variable_name in (?)`, [
      names,
    ]);
    const [rows] = await within('an answer', TIMEOUT_MS, answer);
    return new Map(rows.map((row) => [row.Variable_name, row.Value]));
  };
  try {
    const settings = await show('variables', ['wsrep_on', 'wsrep_node_name', 'innodb_flush_log_at_trx_commit']);
    if (settings.get('wsrep_on') !== 'ON') return undefined;
    const status = await show('status', ['wsrep_ready', 'wsrep_cluster_size']);
    return {
      name: settings.get('wsrep_node_name') ?? '',
      ready: status.get('wsrep_ready') === 'ON',
      clusterSize: Number(status.get('wsrep_cluster_size')),
      flushesAtCommit: ['1', '3'].includes(settings.get('innodb_flush_log_at_trx_commit') ?? ''),
    };
  } finally {
    connection.destroy();
  }
}
