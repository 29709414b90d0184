// Under l3, a router is given to another host while its former one still runs it.
// Takes about 25 s.
import { expect, test } from 'vitest';
import { ping } from '../../dist/lab/topology.js';
import { run } from '../../dist/linux/run.js';
import { siteConnection } from '../../dist/model/vpn.js';
import { startPing } from '../support/ping.js';
import { newCloud, reaches, spisOf } from '../support/tunnels.js';

async function newSite() {
  const config =
    '[DEFAULT]\nagent_down_time = 3\nallow_automatic_vpnagent_failover = true\n[agent]\nreport_interval = 0.5\n';
  const cloud = await newCloud({ provider: 'l3', config });
  await cloud.addLans();
  const { routerId } = await cloud.addSite();
  const peer = await cloud.addPeer(2);
  const connection = await cloud.tunnelTo(peer);
  const name = `qrouter-${routerId}`;
  const inside = ({ machine }, ...args) => run('ip', args, { namespace: machine.labNameOf(name) ?? 'none' });
  const holds = async (host) => (await inside(host, '-br', 'address').catch(() => '')).includes(' fd00:1::1/');
  const holders = async () => {
    const held = await Promise.all(cloud.lab.hosts.map(holds));
    return cloud.lab.hosts.filter((_, index) => held[index]);
  };
  const waits = (address) =>
    expect
      .poll(() => cloud.api.show(siteConnection, connection.id))
      .toMatchObject({ status: 'DOWN', status_detail: expect.stringMatching(`still answers for ${address}`) });
  const runsOn = async (host) => {
    await expect.poll(holders).toEqual([host]);
    await cloud.active(connection);
    await reaches('host-a', peer.host).toBe(1);
  };
  const [first] = await cloud.hostsOf();
  const second = cloud.lab.hosts.find((host) => host !== first);
  return { cloud, peer, first, second, inside, holders, waits, runsOn };
}

test('the new host waits while the former one answers, costs it no packet, and takes over when it stops', async () => {
  const { cloud, peer, first, second, inside, holders, waits, runsOn } = await newSite();
  const spis = spisOf(await peer.children());
  const traffic = await startPing('host-a', peer.host);
  await first.agent.kill();
  await waits('');
  await second.agent.kill();
  await second.agent.start();
  await second.agent.says(/still answers/);
  expect([await cloud.hostsOf(), await holders()]).toEqual([[second], [first]]);
  expect([(await traffic.stop()).lost, spisOf(await peer.children())]).toEqual([[], spis]);

  await first.agent.start();
  await runsOn(second);

  // Back again. Only an IPv6 address on an inside network shows that the former host is there.
  await second.agent.kill();
  await inside(second, '-4', 'address', 'flush', 'scope', 'global');
  await run('ip', ['link', 'set', second.machine.cable(1), 'down']);
  await waits('fd00:1::1');
  expect(await holders()).toEqual([second]);
  await cloud.lab.crash(second);
  await runsOn(first);
});

test('a former host that comes back from a partition is not left to share the addresses', async () => {
  const { first, second, inside, waits, runsOn, holders } = await newSite();
  await first.agent.kill();
  await first.machine.setConnected(false);
  await expect.poll(holders).toHaveLength(2);

  await first.machine.setConnected(true);
  // As after any partition that lasts, it has to find its neighbours again.
  await inside(first, 'neigh', 'flush', 'all');
  await ping(first.machine.labNameOf(first.machine.namespaces()[0]), '10.1.0.10', 1, 1);
  await waits('');
  expect(await holders()).toEqual([first]);

  await first.agent.start();
  await runsOn(second);
  expect(second.machine.namespaces()).toHaveLength(1);
});
