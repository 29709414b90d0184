// Takes about 60 s.
import { cpSync, mkdtempSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { GatewayFiles } from '../../dist/agent/stage/gateway-files.js';
import { Detached } from '../../dist/linux/detached.js';
import { deleteNamespace, ensureNamespace } from '../../dist/linux/namespaces.js';
import { isAlive, processesIn } from '../../dist/linux/processes.js';
import { run } from '../../dist/linux/run.js';
import { siteConnection } from '../../dist/model/vpn.js';
import { createLog } from '../../dist/runtime/log.js';
import { start } from '../support/culvert.js';
import { newWorld, prove, reaches, spisOf } from '../support/tunnels.js';

const QUICK_CHECKS = '[ipsec]\nipsec_status_check_interval = 0.5\n';

test("the periodic check repairs the daemon's routes, rules and link, and keeps the SAs unless the link is gone", async () => {
  const world = await newWorld(QUICK_CHECKS);
  const [peer, peer6] = [await world.addPeer(2), await world.addPeer(3)];
  const connection = await world.tunnelTo(peer);
  await world.tunnelTo(
    peer6,
    { peerCidrs: ['fd00:3::/64'], subnetIds: [world.subnets.a6] },
    { children: [['fd00:3::/64', 'fd00:1::/64']] },
  );
  const shell = (command) => run('sh', ['-c', command], { namespace: world.namespace });
  const spis = spisOf(await world.children());

  for (const command of [
    'ip route flush table 220; ip -6 route flush table 220',
    'ip rule delete table 220; ip -6 rule delete table 220',
    'ip route flush table 220',
    'ip link set ipsec0 down',
  ]) {
    await shell(command);
    await reaches('host-a', peer.host).toBe(1);
    await reaches('host-a', 'fd00:3::10').toBe(1);
    expect(spisOf(await world.children()), command).toEqual(spis);
  }

  await shell('ip link delete ipsec0');
  await reaches('host-a', peer.host).toBe(1);
  await world.active(connection);
  await prove(world, peer);

  await shell('ip route flush table 220');
  await reaches('host-a', peer.host).toBe(1);
  await world.update(connection, { admin_state_up: false });
  await expect.poll(() => shell('ip route show table all')).not.toContain(peer.cidr);
});

test('a daemon from another state directory is replaced, even if it hangs, and a replaced key stops working', async () => {
  const world = await newWorld();
  const { box, namespace } = world;
  const peer = await world.addPeer(2);
  const connection = await world.tunnelTo(peer);
  const daemons = () => processesIn(namespace, ['charon']);
  const [stray] = await daemons();
  await box.stop();
  renameSync(box.dir, `${box.dir}.old`);
  cpSync(`${box.dir}.old`, box.dir, { recursive: true, filter: (path) => !/routers$|\.sock$/.test(path) });
  process.kill(stray, 'SIGSTOP');
  await box.start();

  await world.update(connection, { psk: 'a key that the peer does not have' });
  await world.down(connection, 'authentication_failed');
  expect(isAlive(stray)).toBe(false);
  expect(await daemons()).toEqual([box.daemonPid(world.site.routerId)]);
  // The new daemon may have come up with the old key first. That SA is closed once the new key has been refused.
  await expect.poll(() => world.children()).toEqual([]);
});

test('a daemon that hangs when the agent starts is replaced, and one that keeps dying is started ever later', async () => {
  const world = await newWorld();
  const { box, namespace } = world;
  const peer = await world.addPeer(2);
  const connection = await world.tunnelTo(peer);
  const daemons = () => processesIn(namespace, ['charon']);
  const [hung] = await daemons();
  await box.stop();
  process.kill(hung, 'SIGSTOP');
  await box.start();
  await expect.poll(() => isAlive(hung), { timeout: 60_000 }).toBe(false);
  await reaches('host-a', peer.host).toBe(1);

  const starts = () => box.log.match(/Started the IKE daemon/g).length;
  // The reason lasts only until the next start, which on a busy machine can come before it has been reported.
  const wasReported = async () => {
    const { status_history } = await world.api.request('GET', `${siteConnection.path}/${connection.id}/status-history`);
    return status_history.some(({ status_reason }) => status_reason === 'daemon_failed');
  };
  for (let kills = 0; kills < 5 || !(await wasReported()); kills++) {
    await expect.poll(daemons).not.toEqual([]);
    const before = starts();
    for (const pid of await daemons()) process.kill(pid, 'SIGKILL');
    await expect.poll(starts).toBeGreaterThan(before);
  }
  expect(box.log).toMatch(/charon has ended just after its start \d times in a row/);
  await world.active(connection);
});

test('a daemon that no agent has started is no stray, and a full disk sends ours to the spare folder', async () => {
  const namespace = 'shared';
  const root = mkdtempSync(join(tmpdir(), 'culvert-test-'));
  await ensureNamespace(namespace);
  await run('ip', ['link', 'add', 'd0', 'type', 'veth', 'peer', 'name', 'd1'], { namespace });
  await run('mount', ['--no-mtab', '-t', 'tmpfs', '-o', 'size=64k', 'tmpfs', root]);
  const faults = [];
  const spare = { folder: '/run/spare', noteFault: (error) => faults.push(error.code), removeLater() {}, keep() {} };
  const make = () => new Detached('keepalived', join(root, 'vrrp'), namespace, spare);
  const settings = 'vrrp_instance a {\n interface d0\n virtual_router_id 1\n virtual_ipaddress {\n 192.0.2.1\n }\n}\n';
  const flags = (base) => [
    '-n',
    '-l',
    '-G',
    '-P',
    `--use-file=${base}.conf`,
    `--pid=${base}.a`,
    `--vrrp_pid=${base}.b`,
  ];
  writeFileSync('/run/neutron.conf', settings);
  const foreign = start('ip', ['netns', 'exec', namespace, 'keepalived', ...flags('/run/neutron')]);
  onTestFinished(async () => {
    foreign.child.kill();
    await foreign.done;
    await run('umount', ['--no-mtab', '--lazy', root]);
    rmSync(root, { recursive: true });
    await deleteNamespace(namespace);
  });
  const count = async () => (await processesIn(namespace, ['keepalived'])).length;
  await expect.poll(count).toBe(2);

  const first = make();
  await first.configure(settings);
  await first.launch(flags('/run/keepalived'), {});
  await expect.poll(count).toBe(4);
  expect([first.folder, faults]).toEqual([spare.folder, ['ENOSPC']]);

  rmSync(first.file('pid'));
  const next = make();
  expect([await next.pid(), next.folder]).toEqual([await first.pid(), spare.folder]);
  expect(await next.terminate(3000)).toBe(true);
  await expect.poll(count).toBe(2);
  expect(isAlive(foreign.child.pid)).toBe(true);
});

test("a daemon's folder that a read-only disk kept goes once the disk is writable, unless it is needed again", async () => {
  const root = mkdtempSync(join(tmpdir(), 'culvert-test-'));
  const mount = (...args) => run('mount', ['--no-mtab', ...args, root]);
  await mount('-t', 'tmpfs', 'tmpfs');
  onTestFinished(async () => {
    await run('umount', ['--no-mtab', '--lazy', root]);
    rmSync(root, { recursive: true });
  });
  const files = new GatewayFiles(root, 'router', createLog('silent'));
  const make = (name) => new Detached('bird', join(files.folder, name), 'absent', files.spareFor(name));
  for (const name of ['gone', 'needed']) await make(name).configure('');

  await mount('-o', 'remount,bind,ro');
  for (const name of ['gone', 'needed']) await make(name).removeFiles();
  await files.recover();
  expect([files.failing, readdirSync(files.folder)]).toEqual([true, ['gone', 'needed']]);

  await mount('-o', 'remount,bind,rw');
  await make('needed').configure('');
  await files.recover();
  expect([files.failing, readdirSync(files.folder)]).toEqual([false, ['needed']]);
});
