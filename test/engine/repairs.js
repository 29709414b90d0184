// Someone or something has damaged what a daemon needs: the kernel's state, its pid file or its disk.
import { readFileSync, rmSync } from 'node:fs';
import { dirname } from 'node:path';
import { expect } from 'vitest';
import { processesIn } from '../../dist/linux/processes.js';
import { run } from '../../dist/linux/run.js';
import { test } from './cases.js';
import { PROVEN } from './interop.js';
import { until } from './rig.js';

const daemonsOf = (rig) => processesIn(rig.namespace, ['charon', 'pluto']);
const shell = (rig, command) => run('sh', ['-c', command], { namespace: rig.namespace });

export function repairTests(rig) {
  if (rig.esp === 'kernel') {
    test('Repair: routes and pass policies come back under the same SAs, and flushed SAs or policies are made anew', async () => {
      const peer = await rig.peer();
      const children = [['10.0.0.0/8', '10.1.0.0/24']];
      const connection = await rig.tunnel(peer, { peerCidrs: ['10.0.0.0/8'] }, { children });
      const passPolicies = async () =>
        (await shell(rig, 'ip -oneline xfrm policy list priority 1'))
          .split('\n')
          .filter((line) => !/proto/.test(line))
          .sort();
      const [policies, spis, pid] = [await passPolicies(), await rig.spis(), rig.daemonPid()];
      expect(policies.join()).toMatch(/src 0\.0\.0\.0\/0 dst 10\.1\.0\.0\/24 .\sdir out/);
      // Diagnostics look at new SAs as the periodic check does, without its wait.
      const damage = async (command) => {
        await shell(rig, command);
        await rig.world.diagnose(connection);
      };
      const renewed = async (before) => {
        await until('new SAs', async () => (await rig.spis()).some((spi) => /[^0]/.test(spi) && !before.includes(spi)));
        await rig.active(connection);
        await rig.reaches('host-a', peer.host);
      };

      const stale = 'ip xfrm policy add src 10.1.0.0/24 dst 10.1.0.0/24 dir fwd priority 1';
      await damage(`ip route flush table 220; ip rule delete table 220; ip xfrm policy deleteall priority 1; ${stale}`);
      await expect.poll(passPolicies, { timeout: 120_000 }).toEqual(policies);
      expect(await shell(rig, 'ip rule')).toContain('lookup 220');
      if (rig.provider === 'l3') expect(await shell(rig, 'ip route show table 220')).toContain('10.0.0.0/8');
      await rig.reaches('host-a', peer.host);
      await rig.reaches('host-a', '10.1.1.10');
      expect(await rig.spis()).toEqual(spis);

      await damage('ip xfrm state flush');
      await renewed(spis);
      expect(rig.daemonPid()).toBe(pid);

      const second = await rig.spis();
      await damage('ip xfrm policy flush');
      await renewed(second);
      expect(await passPolicies()).toEqual(policies);
    });
  }

  test('Repair: on a read-only folder a daemon takes changes, and the next one starts elsewhere and is adopted there', async () => {
    const [first, second] = [await rig.peer(), await rig.peer()];
    const connection = await rig.tunnel(first);
    const [spis, pid, folder] = [await rig.spis(), rig.daemonPid(), dirname(rig.daemonFile('pid'))];
    const heard = rig.agentLog.length;
    await run('mount', ['--no-mtab', '--bind', '-o', 'ro', folder, folder]);
    try {
      await run('nsenter', [`--mount=/proc/${pid}/ns/mnt`, 'mount', '--no-mtab', '--bind', '-o', 'ro', '/run', '/run']);
      const dpd = { action: 'hold', interval: 30, timeout: 1000 };
      const added = await rig.tunnel(second, { psk: 'another key altogether', connection: { dpd } });
      await rig.reaches('host-a', second.host);
      if (rig.engine === 'strongswan')
        expect(readFileSync(`/proc/${pid}/root/run/charon.conf`, 'utf8')).toContain('retransmit_tries = 104');
      await rig.remove(added);
      await until('the second tunnel to go', async () => (await second.negotiated()).length === 0);
      expect([await rig.spis(), await daemonsOf(rig)]).toEqual([spis, [pid]]);
      expect(rig.agentLog.slice(heard)).toContain('Cannot write to the state directory');

      process.kill(pid, 'SIGKILL');
      await until('new SAs', async () => (await first.negotiated()).some((sa) => !spis.includes(sa.spis[0])));
      await rig.active(connection);
      await rig.reaches('host-a', first.host);
      const successors = await daemonsOf(rig);
      if (!rig.brief) {
        const theirs = await first.negotiated();
        await rig.killAgent();
        const before = rig.agentLog.length;
        await rig.startAgent();
        await until('the adoption', () => /Adopted the IKE daemon/.test(rig.agentLog.slice(before)));
        await rig.world.diagnose(connection);
        expect([await first.negotiated(), await daemonsOf(rig)]).toEqual([theirs, successors]);
      }
      await rig.remove(connection);
      await until('the daemon to end', async () => (await daemonsOf(rig)).length === 0);
    } finally {
      await run('umount', ['--no-mtab', '--lazy', folder]);
      rmSync(folder, { recursive: true, force: true });
    }
  });

  test('Repair: a daemon that has lost its pid file is adopted, and one that has lost its folder is replaced', async () => {
    const peer = await rig.peer();
    const connection = await rig.tunnel(peer);
    const [spis, pid] = [await rig.spis(), rig.daemonPid()];
    await rig.killAgent();
    rmSync(rig.daemonFile('pid'));
    const heard = rig.agentLog.length;
    await rig.startAgent();
    await until('the adoption', () => /Adopted the IKE daemon/.test(rig.agentLog.slice(heard)));
    await rig.world.diagnose(connection);
    expect([await rig.spis(), await daemonsOf(rig), rig.daemonPid()]).toEqual([spis, [pid], pid]);

    await rig.killAgent();
    rmSync(dirname(rig.daemonFile('pid')), { recursive: true });
    await rig.startAgent();
    await until('new SAs', async () => (await rig.spis()).some((spi) => !spis.includes(spi)));
    expect(await rig.traffic(peer)).toEqual(PROVEN);
    expect(await daemonsOf(rig)).toEqual([rig.daemonPid()]);
  });
}
