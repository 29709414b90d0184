// It heals, and never leaks meanwhile.
import { existsSync, readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { expect } from 'vitest';
import { ping } from '../../dist/lab/topology.js';
import { namespaceExists } from '../../dist/linux/namespaces.js';
import { isAlive } from '../../dist/linux/processes.js';
import { run } from '../../dist/linux/run.js';
import { vpnService } from '../../dist/model/vpn.js';
import { test } from './cases.js';
import { PROVEN } from './interop.js';
import { watch } from './neighbours.js';
import { until } from './rig.js';

/** What reaches the Internet in clear when host-a pings the far host. */
async function leak(rig, peer) {
  const capture = await rig.world.capture();
  const { received } = await ping('host-a', peer.host, 3, 0.5);
  return { received, clear: (await capture.stop()).clear };
}

const SEALED = { received: 0, clear: [] };
const renewed = (peer, before) =>
  until(
    'a new SA',
    () => peer.negotiated(),
    (sas) => sas.length > 0 && sas.every(({ spis }) => !before.includes(spis[0])),
  );
const spisOf = async (peer) =>
  (
    await until(
      'an SA',
      () => peer.negotiated(),
      (sas) => sas.length > 0,
    )
  ).flatMap(({ spis }) => spis);

async function killDaemon(rig) {
  const pid = rig.daemonPid();
  process.kill(pid, 'SIGKILL');
  await until('the daemon to end', async () => !isAlive(pid));
}

export function sealTests(rig) {
  test('Healing: a killed daemon is started again, and nothing leaves in clear meanwhile', async () => {
    const peer = await rig.peer();
    const connection = await rig.tunnel(peer);
    const before = await spisOf(peer);
    const pinging = await watch(rig, peer);
    const capture = await rig.world.capture();
    await killDaemon(rig);
    await renewed(peer, before);
    await pinging.stop();
    expect((await capture.stop()).clear).toEqual([]);
    await rig.active(connection);
    expect(await rig.traffic(peer)).toEqual(PROVEN);
  });

  test('Healing: nothing leaves in clear for a disabled connection or service', async () => {
    const peer = await rig.peer();
    const connection = await rig.tunnel(peer);
    const switches = [
      (admin_state_up) => rig.world.update(connection, { admin_state_up }),
      (admin_state_up) => rig.api.update(vpnService, rig.world.site.service.id, { admin_state_up }),
    ];
    for (const turn of switches) {
      await rig.reaches('host-a', peer.host);
      await turn(false);
      await until('the SAs to go', async () => (await peer.negotiated()).length + (await rig.spis()).length === 0);
      expect(await leak(rig, peer)).toEqual(SEALED);
      await turn(true);
      await rig.active(connection);
    }
  });
}

export function adoptionTests(rig) {
  if (rig.esp === 'kernel') {
    test('with no agent at work, a trap or the daemon itself makes a closed tunnel again', async () => {
      const peer = await rig.peer();
      await rig.tunnel(peer);
      const before = await spisOf(peer);
      const { agentPid } = rig;
      process.kill(agentPid, 'SIGSTOP');
      try {
        await peer.hangUp();
        await until('the SAs to go', async () => !(await rig.spis()).includes(before[0]));
        expect(await rig.reaches('host-a', peer.host)).toBe(1);
      } finally {
        process.kill(agentPid, 'SIGCONT');
      }
    });
  }

  test('Healing: with no agent a tunnel runs on, and a dead daemon leaks nothing; a new agent adopts what runs', async () => {
    const peer = await rig.peer();
    await rig.tunnel(peer);
    const [before, pid] = [await spisOf(peer), rig.daemonPid()];
    const pinging = await watch(rig, peer);
    await rig.killAgent();
    const heard = rig.agentLog.length;
    await rig.startAgent();
    await until('the adoption', () => /Adopted the IKE daemon/.test(rig.agentLog.slice(heard)));
    await rig.tunnel(await rig.peer());
    expect(await pinging.stop()).toEqual([]);
    expect([await spisOf(peer), rig.daemonPid()]).toEqual([before, pid]);
    if (rig.brief) return;

    await rig.killAgent();
    await killDaemon(rig);
    if (rig.esp === 'kernel')
      await run('ip', ['-batch', '-'], { namespace: rig.namespace, input: 'xfrm state flush\nxfrm policy flush\n' });
    expect(await leak(rig, peer)).toEqual(SEALED);
    await rig.startAgent();
    await renewed(peer, before);
    expect(await rig.traffic(peer)).toEqual(PROVEN);
  });
}

export function healingTests(rig) {
  test.each(['v2', 'v1'])(
    'Healing: with IKE%s, a child SA that the peer deletes is made again',
    async (ike_version) => {
      const peer = await rig.peer();
      await rig.tunnel(peer, { ike: { ike_version } });
      const before = await spisOf(peer);
      await peer.command('--terminate', '--child', 'c0-0');
      await renewed(peer, before);
      expect(await rig.traffic(peer)).toEqual(PROVEN);
    },
  );

  test.each(['v2', 'v1'])(
    'Healing: with IKE%s, a passive peer that appears late is connected to',
    async (ike_version) => {
      const peer = await rig.peer();
      const desired = { ike: { ike_version } };
      await peer.stop();
      const connection = await rig.down(await rig.connect(peer, desired), 'peer_unreachable');
      await peer.start();
      await peer.configure(rig.farSide(peer, desired));
      await rig.active(connection);
      expect(await rig.traffic(peer)).toEqual(PROVEN);
    },
  );

  test.each(['v2', 'v1'])(
    'Healing: with IKE%s, both ends start at once, over and over, and SAs do not pile up',
    async (ike_version) => {
      const peer = await rig.peer();
      const connection = await rig.tunnel(peer, { ike: { ike_version } });
      for (let flap = 0; flap < (rig.brief ? 3 : 20); flap++) {
        await rig.world.update(connection, { admin_state_up: false });
        await rig.down(connection, 'admin_disabled');
        await Promise.all([rig.world.update(connection, { admin_state_up: true }), peer.initiate()]);
        await rig.active(connection);
      }
      await rig.reaches('host-a', peer.host);
      await rig.reaches(`host-${peer.n}`, '10.1.0.10');
      expect((await peer.negotiated()).length).toBeLessThanOrEqual(2);
    },
  );

  test('Healing: the key is in no log or command line, and nothing of a deleted connection remains', async () => {
    const [peer, psk] = [await rig.peer(), 'marker-7f3a9c-key'];
    const connection = await rig.tunnel(peer, { psk });
    const pid = rig.daemonPid();
    const files = [rig.daemonFile('log'), rig.daemonFile('out'), `/proc/${pid}/cmdline`, `/proc/${pid}/environ`];
    const seen = [rig.agentLog, ...files.map((file) => readFileSync(file, 'utf8'))].join();
    for (const encoding of ['utf8', 'hex', 'base64']) expect(seen).not.toContain(Buffer.from(psk).toString(encoding));

    await rig.remove(connection);
    await until('the folder to go', () => !existsSync(dirname(rig.daemonFile('pid'))));
    await until('the peer to hear of it', async () => (await peer.negotiated()).length === 0);
    expect(isAlive(pid)).toBe(false);
    if (rig.provider === 'ovn')
      return void (await until('the namespace to go', async () => !(await namespaceExists(rig.namespace))));
    const input = 'xfrm state\nxfrm policy\nrule\nroute show table all\n';
    expect(await run('ip', ['-batch', '-'], { namespace: rig.namespace, input })).not.toMatch(
      / spi |priority \d|(table|lookup) 220\b/,
    );
  });
}
