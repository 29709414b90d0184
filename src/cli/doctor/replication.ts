/** What `doctor` finds out about services that are clusters: settings with which the loss of one node is an outage. */
import type { Config } from '../../config/options.js';
import type { DatabaseUrl } from '../../model/database-url.js';
import { messageOf } from '../../runtime/failure.js';
import type { GaleraNode } from '../../server/store/galera.js';
import type { OvsdbEndpoint } from '../../wire/ovsdb/client.js';
import { formatRemote } from '../../wire/ovsdb/remote.js';
import type { Finding } from '../wiring/host-checks.js';
import { withClient } from './ovsdb.js';

export const warn = (text: string): Finding => ({ level: 'warn', text });

export async function checkGalera(url: DatabaseUrl): Promise<Finding[]> {
  return galeraFindings(await (await import('../../server/store/galera.js')).sampleNodes(url));
}

function galeraFindings(nodes: readonly GaleraNode[]): Finding[] {
  const namesOf = (some: readonly GaleraNode[]): string => some.map(({ name }) => name).join(', ');
  const ready = nodes.filter((node) => node.ready);
  const [unready, unflushed] = [nodes.filter((node) => !node.ready), nodes.filter((node) => !node.flushesAtCommit)];
  const size = ready[0]?.clusterSize;
  const findings: Finding[] = [];
  if (size !== undefined) {
    const text = `Galera has ${size} ${size === 1 ? 'node' : 'nodes'}, and connections lead to ${namesOf(ready)}.`;
    findings.push(size < 3 ? warn(`${text} It takes three to outlast the loss of one.`) : { level: 'ok', text });
  }
  if (unready.length > 0) {
    const text = `Connections lead to ${namesOf(unready)}, which is not a working node of Galera. Have the load balancer check wsrep_local_state.`;
    findings.push(warn(text));
  }
  if (unflushed.length > 0) {
    const text = `If all of Galera's nodes crash together, acknowledged writes may be lost. Set innodb_flush_log_at_trx_commit = 1 on ${namesOf(unflushed)}.`;
    findings.push(warn(text));
  }
  return findings;
}

export function checkBrokerCluster({ transportUrl, rabbit }: Pick<Config, 'transportUrl' | 'rabbit'>): Finding[] {
  if (!transportUrl || transportUrl.hosts.length < 2) return [];
  const options = '[oslo_messaging_rabbit]';
  const texts = [
    !rabbit.quorumQueues &&
      `transport_url has several nodes, but a classic queue is on only one of them. Set ${options} rabbit_quorum_queue on all servers and agents.`,
    rabbit.quorumQueues &&
      !rabbit.transientQuorumQueues &&
      `A RabbitMQ node that is cut off from its peers goes unnoticed. Set ${options} rabbit_transient_quorum_queue.`,
    rabbit.heartbeatSeconds === 0 &&
      `A RabbitMQ node that falls silent goes unnoticed. Set ${options} heartbeat_timeout_threshold above 0.`,
  ];
  return texts.flatMap((text) => (text ? warn(text) : []));
}

/** Connects to each remote alone, to find those that are down or belong to another cluster. */
export async function checkOvsdbCluster(endpoint: OvsdbEndpoint, database: string, option: string): Promise<Finding[]> {
  const findings: Finding[] = [];
  const clusters = new Set<string | undefined>();
  const ask = async (remote: OvsdbEndpoint['remotes'][number]): Promise<void> => {
    await withClient({ ...endpoint, database, remotes: [remote] }, async ({ clusterId }) =>
      clusters.add(clusterId),
    ).catch((error) => findings.push(warn(`${formatRemote(remote)} of ${option} cannot be used. ${messageOf(error)}`)));
  };
  await Promise.all(endpoint.remotes.map(ask));
  if (clusters.size > 1) {
    findings.push({ level: 'fail', text: `The servers in ${option} are not all members of one cluster.` });
  } else if ([...clusters].some(Boolean) && endpoint.remotes.length < 3) {
    const why = database === 'OVN_Northbound' ? 'Culvert can write only to the leader' : 'any of them may fail';
    findings.push(warn(`${database} is a cluster. List all its members in ${option}, as ${why}.`));
  }
  return findings;
}
