// The workloads against stock Neutron on OVN, with two API workers and Keystone's tokens cached.
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { Stock } from '../test/openstack/support/stock.js';
import { handOver, memoryOf } from './figures.js';
import { runWorkloads } from './workloads.js';

/** The processes on a node's network that are the service itself, with its workers and privileged helpers. */
function processesOn(node, pattern) {
  const { ino } = statSync(`/run/netns/${process.env.UPSTREAM_NETNS_PREFIX}-${node}`);
  return readdirSync('/proc').filter((pid) => {
    try {
      return statSync(`/proc/${pid}/ns/net`).ino === ino && pattern.test(readFileSync(`/proc/${pid}/cmdline`, 'utf8'));
    } catch {
      return false;
    }
  });
}

const stock = await Stock.up([], { fresh: true });
try {
  const figures = await runWorkloads({
    url: stock.env.NEUTRON_URL,
    token: stock.env.TOKEN_MEMBER,
    externalId: await stock.publicNetwork(),
    peer: await stock.addPeer(1),
    serverMemory: () => memoryOf(...processesOn('ctl', /neutron/)),
    agentMemory: () => Math.max(...['host1', 'host2'].map((node) => memoryOf(...processesOn(node, /neutron/)))),
    stopAgents: () => stock.stop('agent1', 'agent2'),
  });
  handOver('stock', figures);
} finally {
  await stock.down();
}
