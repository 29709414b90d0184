// An HA router whose keepalived, uplink or disk fails, or whose host is drained.
// Takes about 45 s.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { createSite } from '../../dist/lab/provisioning.js';
import { isAlive } from '../../dist/linux/processes.js';
import { run } from '../../dist/linux/run.js';
import { culvert } from '../support/culvert.js';
import { newHaSite } from '../support/ha-site.js';
import { reaches } from '../support/tunnels.js';

async function newTunnel() {
  const site = await newHaSite();
  const { cloud, routerId, holders, roles } = site;
  const peer = await cloud.addPeer(2);
  const connection = await cloud.tunnelTo(peer);
  const read = (host, name) => readFileSync(cloud.routerFile(host, routerId, `vrrp/keepalived.${name}`), 'utf8');
  const isPrimary = async (host) => {
    await expect.poll(holders).toEqual([host]);
    await expect.poll(async () => (await roles())[0]).toBe(host);
    await cloud.active(connection);
    await reaches('host-a', peer.host).toBe(1);
  };
  const standsBy = (host) => expect.poll(() => read(host, 'state')).toMatch(/^BACKUP/);
  await expect.poll(async () => (await roles()).every(Boolean)).toBe(true);
  const [first, second] = await roles();
  await standsBy(second);
  const pidsOf = (host) => ({ parent: Number(read(host, 'pid')), child: Number(read(host, 'child')) });
  return { ...site, first, second, read, pidsOf, isPrimary, standsBy };
}

const end = (pids) => expect.poll(() => Object.values(pids).map(isAlive)).toEqual([false, false]);

test('a keepalived that hangs or is killed is replaced, and leaves no second primary', async () => {
  const { first, second, pidsOf, isPrimary, standsBy, holders } = await newTunnel();
  const send = (signal, ...pids) => pids.map((pid) => process.kill(pid, signal));

  let pids = pidsOf(first);
  send('SIGSTOP', pids.parent, pids.child);
  await end(pids);
  await isPrimary(second);
  await standsBy(first);

  // The backup's child hangs, and the primary's parent. The backup is replaced first.
  pids = pidsOf(second);
  const backup = pidsOf(first);
  send('SIGSTOP', backup.child, pids.parent);
  await Promise.all([end(backup), end(pids)]);
  await isPrimary(first);
  await standsBy(second);

  pids = pidsOf(first);
  send('SIGSTOP', pids.parent);
  send('SIGKILL', pids.child, pids.parent);
  await isPrimary(second);
  await standsBy(first);

  // Resumed before its agent has noticed.
  pids = pidsOf(second);
  send('SIGSTOP', second.agent.pid, pids.child);
  await expect.poll(holders).toHaveLength(2);
  send('SIGCONT', pids.child, second.agent.pid);
  await expect.poll(holders).toHaveLength(1);
  await isPrimary((await holders())[0]);
});

test('the better connected host is primary, and one stays so when both lose their uplink', async () => {
  const { first, second, read, isPrimary, holders } = await newTunnel();
  const [WAN, LAN] = [1, 3];
  const set = (host, cable, state) => run('ip', ['link', 'set', host.machine.cable(cable), state]);
  const hasPriority = (host, value) => expect.poll(() => read(host, 'conf')).toContain(`priority ${value}\n`);

  await set(first, WAN, 'down');
  await isPrimary(second);

  await set(second, WAN, 'down');
  await hasPriority(second, 60);
  await reaches('host-a', '10.1.1.10').toBe(1);
  expect(await holders()).toEqual([second]);

  await set(second, WAN, 'up');
  await hasPriority(second, 100);
  await set(first, WAN, 'up');
  await hasPriority(first, 100);
  await isPrimary(second);

  await set(second, LAN, 'down');
  await isPrimary(first);
  await reaches('host-a', '10.1.1.10').toBe(1);
});

test('elections go on while the state directories are read-only', async () => {
  const { cloud, first, second, pidsOf, holders, roles, standsBy, isPrimary } = await newTunnel();
  for (const { machine, agent } of cloud.lab.hosts) {
    const folder = join(machine.dir, 'state/routers');
    const inAgent = (...args) => run('nsenter', [`--mount=/proc/${agent.pid}/ns/mnt`, ...args]);
    await inAgent('mount', '-n', '--bind', '-o', 'ro', folder, folder);
    onTestFinished(() => inAgent('umount', '-n', '--lazy', folder));
  }
  const pids = pidsOf(first);
  process.kill(pids.parent, 'SIGKILL');
  await end(pids);
  await expect.poll(() => pidsOf(first).child).not.toBe(pids.child);
  await standsBy(first);
  await expect.poll(async () => [await holders(), await roles()]).toEqual([[second], [second, first]]);
  await isPrimary(second);
});

test('draining one of two hosts hands an HA router to its standby, and moves the rest', async () => {
  const { cloud, routerId, first, second, isPrimary, roles } = await newTunnel();
  const { api, lab } = cloud;
  for (const name of ['b', 'c']) await createSite(api, name, cloud.wan.id, []);
  const drain = (...args) => culvert(['drain', ...args, '--state-dir', lab.stateDir]);
  expect((await drain(first.name, '--dry-run')).stdout).toContain(`leaving it on ${second.name} alone`);

  const said = `1/2. router .* done.*2/2. HA router .* with 1 ACTIVE\nWithout a standby.*: ${routerId}.\n.* is empty`;
  expect(await drain(first.name)).toMatchObject({ status: 0, stdout: expect.stringMatching(new RegExp(said, 's')) });
  await isPrimary(second);
  await expect.poll(() => first.machine.namespaces()).toEqual([]);
  expect(await drain(second.name)).toMatchObject({
    status: 1,
    stderr: expect.stringContaining(`${first.name} cannot take router ${routerId}: its agent is disabled`),
  });

  await api.request('PUT', `agents/${(await cloud.agentOn(first)).id}`, { agent: { admin_state_up: true } });
  await first.agent.kill();
  await first.agent.start();
  await expect.poll(roles).toEqual([second, first]);
});
