// A host with 50 routers loses power, on OVN, MariaDB and RabbitMQ. Each router's machine, on a third chassis, pings
// every 200 ms. The time is from the cut to the last router's first reply.
import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '../dist/runtime/wait.js';
import { audit } from '../test/support/audit.js';
import { Cloud } from '../test/support/cloud.js';
import { Stream } from '../test/support/stream.js';
import { report, rounds } from './figures.js';

const ROUTERS = 50;

const config = '[DEFAULT]\nagent_down_time = 3\nallow_automatic_vpnagent_failover = true\n';
const cloud = new Cloud({ provider: 'ovn', cluster: true, hosts: 3, gateway: 3, config });
const streams = [];
try {
  await cloud.start(1);
  const { lab } = cloud;
  const peer = await cloud.addPeer(2);
  const sites = await cloud.addFleet(ROUTERS, lab.hosts[2], peer);
  streams.push(...sites.map(({ guest }) => new Stream(guest, peer.host, 200)));
  await lab.hosts[1].agent.start();

  const times = await rounds(5, async (round) => {
    const host = lab.hosts[round % 2];
    await waitFor('both agents', async () => (await cloud.agents('alive=true')).length === 2, { timeoutMs: 60_000 });
    await waitFor('the cloud to settle', async () => (await audit(cloud)).length === 0, { timeoutMs: 120_000 });
    await Promise.all(streams.map((stream) => stream.flows(10)));
    // Cuts fall at different points between two pings of the agents.
    await sleep(round * 200);
    const start = Date.now();
    await lab.crash(host);
    await Promise.all(streams.map((stream) => stream.flows(10)));
    const backAt = streams.map((stream) => stream.longestGap(start).endedAt - start);
    await lab.boot(host);
    return [Math.min(...backAt), Math.max(...backAt)];
  });
  report(
    `Host with ${ROUTERS} routers dies, agent_down_time 3 s, to the first traffic`,
    times.map(([first]) => first),
  );
  report(
    'The same, to all traffic',
    times.map(([, last]) => last),
  );
} finally {
  for (const stream of streams) stream.stop();
  await cloud.destroy();
}
