// Takes about 15 s.
import { expect, onTestFinished, test } from 'vitest';
import { Resync } from '../../dist/agent/gateway/resync.js';
import { ping } from '../../dist/lab/topology.js';
import { NamespaceWatch } from '../../dist/linux/namespace-watch.js';
import { deleteNamespace, ensureNamespace } from '../../dist/linux/namespaces.js';
import { BIRD_PROTOCOL } from '../../dist/linux/policy-routing.js';
import { childrenOf, signal, wasGiven } from '../../dist/linux/processes.js';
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
  onTestFinished(() => resync.stop());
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
    [namespace, 'ip xfrm policy flush'],
    [namespace, `ip link set ${inner} mtu 1300`],
    [namespace, 'ip address flush to 10.1.0.0/24'],
    [namespace, 'echo 0 >/proc/sys/net/ipv4/ip_forward'],
    [namespace, 'echo 0 >/proc/sys/net/ipv4/conf/all/arp_ignore'],
    [undefined, `ip link set ${outer} nomaster`],
  ]) {
    await inSync();
    await run('sh', ['-c', command], { namespace: where });
    // The event may take a moment to arrive. A rebuild that comes only with time takes 30 rounds or more.
    let rounds = 1;
    while (!(await rebuilds())) rounds += 1;
    expect(rounds, command).toBeLessThan(20);
  }
  await inSync();
  await deleteNamespace(namespace);
  expect([await rebuilds(), await rebuilds()]).toEqual([true, true]);
});

test('a gateway whose rebuild outlasts the round holds up no round, and is not rebuilt for ever', async () => {
  await ensureNamespace('slow');
  onTestFinished(() => deleteNamespace('slow'));
  const resync = new Resync({ outerNamespaces: async () => [] }, createLog('silent'));
  onTestFinished(() => resync.stop());
  const finishes = [];
  const check = (rebuild) => (rebuild ? new Promise((resolve) => finishes.push(resolve)) : Promise.resolve(true));
  const rebuilds = async () => {
    await resync.runRound([worker]);
    const finish = finishes.pop();
    finish?.(true);
    return finish !== undefined;
  };
  const worker = { namespace: 'slow', fingerprintable: true, check };

  expect(await rebuilds()).toBe(true);
  await expect.poll(rebuilds).toBe(false);
});

async function watched(...names) {
  const watch = new NamespaceWatch();
  onTestFinished(() => watch.stop());
  for (const name of names) {
    await ensureNamespace(name);
    await run('ip', ['link', 'set', 'lo', 'up'], { namespace: name });
    onTestFinished(() => deleteNamespace(name));
  }
  const next = (what, isAwaited) => {
    const look = () => watch.changedAmong(names).then((changed) => isAwaited(changed) && changed);
    return waitFor(what, look, { timeoutMs: 60_000, everyMs: 50 });
  };
  return {
    quiet: () => next('no more events', ({ length }) => length === 0),
    changed: () => next('an event', ({ length }) => length > 0),
  };
}

test('each kind of change is told of, for its own namespace alone, and a route of BGP is not', async () => {
  const { quiet, changed } = await watched('one', 'two');
  for (const command of [
    'link add left type veth peer name right',
    'address add 192.0.2.1/24 dev left',
    'route add 198.51.100.0/24 dev lo table 7',
    '-6 route add 2001:db8::/32 dev lo',
    'rule add from 192.0.2.1 lookup 7',
    '-6 rule add from 2001:db8::1 lookup 7',
    'xfrm policy add src 192.0.2.0/25 dst 192.0.2.128/25 dir out',
    'xfrm policy flush',
  ]) {
    await quiet();
    await run('ip', ['route', 'replace', '203.0.113.0/24', 'dev', 'lo', 'proto', `${BIRD_PROTOCOL}`], {
      namespace: 'two',
    });
    await run('ip', command.split(' '), { namespace: 'one' });
    expect(await changed(), command).toEqual(['one']);
  }
  await quiet();
  await deleteNamespace('one');
  await ensureNamespace('one');
  expect(await changed()).toEqual(['one']);
});

test.each([
  ['ends', (pid) => signal(pid, 'SIGKILL')],
  [
    'falls behind',
    async (pid) => {
      signal(pid, 'SIGSTOP');
      const routes = Array.from(
        { length: 20_000 },
        (_, n) => `10.0.${n >> 8}.${n & 255} dev lo proto ${BIRD_PROTOCOL}`,
      );
      const input = routes.map((route) => `route add ${route}\n`).join('');
      await run('ip', ['-batch', '-'], { namespace: 'one', input });
      signal(pid, 'SIGCONT');
    },
  ],
])('when a monitor %s, every namespace may have changed, and a new monitor takes over', async (_, fault) => {
  const { quiet, changed } = await watched('one', 'two');
  await quiet();
  for (const pid of childrenOf(process.pid)) if (await wasGiven(pid, 'route')) await fault(pid);
  expect(await changed()).toEqual(['one', 'two']);
  await quiet();
});
