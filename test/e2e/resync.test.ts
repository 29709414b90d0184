// Takes about 5 s.
import { expect, test } from 'vitest';
import { Resync } from '../../dist/agent/gateway/resync.js';
import { ping } from '../../dist/lab/topology.js';
import { deleteNamespace } from '../../dist/linux/namespaces.js';
import { run } from '../../dist/linux/run.js';
import { createLog } from '../../dist/runtime/log.js';
import { waitFor } from '../../dist/runtime/wait.js';
import { newWorld } from '../support/tunnels.js';

test('a router that carries traffic is left alone, and one that someone has changed is built again', async () => {
  const world = await newWorld();
  const peer = await world.addPeer(2);
  await world.tunnelTo(peer);
  const { namespace } = world;
  const resync = new Resync({ outerNamespaces: async () => [undefined] }, createLog('silent'));
  let rebuilt = false;
  const worker = {
    namespace,
    fingerprintable: true,
    check: async (rebuild) => {
      rebuilt = rebuild;
      return true;
    },
  };
  const rebuilds = () => resync.runRound([worker]).then(() => rebuilt);
  const inSync = () =>
    waitFor('the router to count as in sync', async () => !(await rebuilds()), { timeoutMs: 60_000 });
  const links = JSON.parse(await run('ip', ['-json', 'link'], { namespace }));
  const inner = links.find(({ ifname }) => ifname.startsWith('qr-')).ifname;
  const outer = inner.replace('qr-', 'tap');

  expect(await rebuilds()).toBe(true);
  await waitFor('IPv6 to settle', async () => !(await run('ip', ['address', 'show', 'tentative'], { namespace })), {
    timeoutMs: 60_000,
  });
  await inSync();
  expect((await ping('host-a', peer.host, 3, 10)).received).toBe(3);
  expect(await rebuilds()).toBe(false);

  for (const [where, command] of [
    [namespace, 'nft flush table inet culvert_vpn'],
    [namespace, 'ip route delete default'],
    [namespace, 'ip rule add from 10.1.0.0/24 lookup 7'],
    [namespace, 'ip -6 rule add from fd00:1::/64 lookup 7'],
    [namespace, 'ip xfrm policy add src 192.0.2.0/25 dst 192.0.2.128/25 dir out priority 9'],
    [namespace, 'ip xfrm state allocspi src 192.0.2.1 dst 192.0.2.2 proto esp'],
    [namespace, `ip link set ${inner} mtu 1300`],
    [namespace, 'ip address flush to 10.1.0.0/24'],
    [namespace, 'echo 0 >/proc/sys/net/ipv4/ip_forward'],
    [undefined, `ip link set ${outer} nomaster`],
  ]) {
    await inSync();
    await run('sh', ['-c', command], { namespace: where });
    expect(await rebuilds(), command).toBe(true);
  }
  await inSync();
  await deleteNamespace(namespace);
  expect([await rebuilds(), await rebuilds()]).toEqual([true, true]);
});
