// What the control nodes of a replicated lab say of themselves, and a partition between them.
import { join } from 'node:path';
import { createConnection } from 'mysql2/promise';
import { namesIn, textOf } from '../../dist/lab/files.js';
import { applyTable, deleteTable } from '../../dist/linux/nftables.js';
import { run } from '../../dist/linux/run.js';
import { waitFor } from '../../dist/runtime/wait.js';

const DATABASES = { nb: 'OVN_Northbound', sb: 'OVN_Southbound' };

/** The node loses its peers without a sign, and keeps its clients. */
export function setPartitioned({ nodes }, node, partitioned) {
  if (!partitioned) return deleteTable(node.name, 'partition');
  const peers = `{ ${nodes.flatMap((each) => (each === node ? [] : each.address)).join(', ')} }`;
  return applyTable(node.name, 'partition', {
    input: { hook: 'type filter hook input priority 0', rules: [`ip saddr ${peers} drop`] },
    output: { hook: 'type filter hook output priority 0', rules: [`ip daddr ${peers} drop`] },
  });
}

export function connectToGalera({ galera }) {
  return createConnection({ socketPath: galera.socketPath, user: 'culvert' });
}

export async function galeraStatus(node) {
  const connection = await connectToGalera(node);
  const [rows] = await connection.query("show global status like 'wsrep%'").finally(() => connection.destroy());
  return Object.fromEntries(rows.map((row) => [row.Variable_name, row.Value]));
}

async function raftStatus({ ovn }, which) {
  const query = [
    '_Server',
    { op: 'select', table: 'Database', where: [['name', '==', DATABASES[which]]], columns: ['connected', 'leader'] },
  ];
  const [{ rows }] = JSON.parse(await run('ovsdb-client', ['query', ovn.localRemote(which), JSON.stringify(query)]));
  return rows[0];
}

export function brokerLog({ machine }) {
  const folder = join(machine.dir, 'rabbitmq/log');
  return namesIn(folder)
    .map((name) => textOf(join(folder, name)))
    .join('');
}

/** The last term in which the node's broker won the election for the servers' queue. */
function termOf(node) {
  const wins = brokerLog(node).matchAll(/queue 'ipsec_driver' .*-> leader in term: (\d+)/g);
  return Math.max(-1, ...[...wins].map(([, term]) => Number(term)));
}

/** What the node leads. Ask only while all nodes are up. */
export async function rolesOf({ nodes }, node) {
  const roles = nodes.every((other) => other === node || termOf(other) < termOf(node)) ? ['ipsec_driver'] : [];
  for (const [which, name] of node.ovn ? Object.entries(DATABASES) : [])
    if ((await raftStatus(node, which)).leader) roles.push(name);
  return roles;
}

/** Waits until every node is a working member of Galera and of OVN's databases. */
export function untilWhole({ nodes }) {
  const isMember = async (node) => {
    const status = await galeraStatus(node);
    if (status.wsrep_cluster_size !== `${nodes.length}` || status.wsrep_local_state_comment !== 'Synced') return false;
    const members = await Promise.all((node.ovn ? Object.keys(DATABASES) : []).map((which) => raftStatus(node, which)));
    return members.every(({ connected }) => connected);
  };
  const whole = async () =>
    !(await Promise.all(nodes.map((node) => isMember(node).catch(() => false)))).includes(false);
  return waitFor('the clusters to have all their nodes', whole, { timeoutMs: 180_000, everyMs: 500 });
}
