// The workloads against Culvert on OVN, MariaDB and RabbitMQ. The requests go to one of its two servers.
import { Cloud } from '../test/support/cloud.js';
import { tokenFor } from '../test/support/tenant.js';
import { handOver, memoryOf } from './figures.js';
import { runWorkloads } from './workloads.js';

const cloud = new Cloud({ provider: 'ovn', cluster: true });
try {
  await cloud.start();
  const { servers, hosts } = cloud.lab;
  const figures = await runWorkloads({
    url: servers[0].url,
    token: await tokenFor(cloud, 'demo', 'member'),
    externalId: cloud.wan.id,
    peer: await cloud.addPeer(2),
    serverMemory: () => memoryOf(servers[0].service.pid),
    agentMemory: () => Math.max(...hosts.map(({ agent }) => memoryOf(agent.pid))),
    stopAgents: () => Promise.all(hosts.map(({ agent }) => agent.stop())),
  });
  handOver('api', figures);
} finally {
  await cloud.destroy();
}
