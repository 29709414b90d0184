// The data plane outlives the control plane, and fails closed.
// Takes about 50 s.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { ping } from '../../dist/lab/topology.js';
import { deleteNamespace } from '../../dist/linux/namespaces.js';
import { isAlive } from '../../dist/linux/processes.js';
import { run } from '../../dist/linux/run.js';
import { siteConnection, vpnService } from '../../dist/model/vpn.js';
import { startPing } from '../support/ping.js';
import { leakOf, newWorld, spisOf } from '../support/tunnels.js';

describe('tunnels outlive their agent', () => {
  test.each([
    ['SIGKILL', 2, []],
    ['SIGKILL', 1, []],
    ['SIGTERM', 2, ['--host', 'renamed']],
  ])('%s and a restart cost no packet and no SA (IKEv%i, %j)', async (signal, version, flags) => {
    const world = await newWorld();
    const peer = await world.addPeer(2);
    const connection = await world.tunnelTo(peer, { ike: { ike_version: `v${version}` } }, { version });
    const spis = spisOf(await peer.children());
    const daemon = world.box.daemonPid(world.site.routerId);
    const traffic = await startPing('host-a', peer.host);

    expect(await world.box.stop(signal)).toMatchObject(signal === 'SIGTERM' ? { status: 0 } : { signal });
    await world.box.start(...flags);
    await world.box.says(/Adopted the IKE daemon/);
    await world.tunnelTo(await world.addPeer(3));

    expect((await traffic.stop()).lost).toEqual([]);
    expect(spisOf(await peer.children())).toEqual(spis);
    expect(world.box.daemonPid(world.site.routerId)).toBe(daemon);
    expect(await world.api.show(siteConnection, connection.id)).toEqual(connection);

    // The new agent also owns what it adopted.
    await world.api.remove(siteConnection, connection.id);
    await expect.poll(() => peer.children()).toEqual([]);
  });

  test('a new agent adopts a gateway without a rebuild only if the last one had finished its firewall', async () => {
    const world = await newWorld();
    const { box, namespace } = world;
    await world.tunnelTo(await world.addPeer(2));
    const receipt = join(box.dir, 'routers', world.site.routerId, 'guarded');
    const restart = async (meanwhile) => {
      await box.stop();
      await meanwhile?.();
      const from = box.log.length;
      await box.start();
      await box.says(/Adopted the IKE daemon/);
      return box.log.slice(from);
    };
    await box.stop();
    const older = readFileSync(receipt);
    await box.start();
    await world.tunnelTo(await world.addPeer(3));
    expect(await restart()).toContain('without a rebuild');

    const log = await restart(async () => {
      writeFileSync(receipt, older);
      await run('nft', ['flush', 'table', 'inet', 'culvert_vpn'], { namespace });
    });
    expect(log).not.toContain('without a rebuild');
    expect(await run('nft', ['list', 'ruleset'], { namespace })).toContain('10.3.0.0/24 } counter');
  });

  test('a tunnel that went down while the agent was stopped shows as DOWN when it is back', async () => {
    const world = await newWorld();
    const peer = await world.addPeer(2);
    const connection = await world.tunnelTo(peer);
    await world.box.stop('SIGKILL');
    await peer.stop();
    await world.box.start();
    expect(await world.down(connection, 'peer_unreachable')).toMatchObject({
      status_detail: expect.stringContaining('does not answer'),
    });
  });
});

describe('the firewall fails closed', () => {
  test.each(['connection', 'service'])('nothing leaves in clear for a disabled %s', async (which) => {
    const world = await newWorld();
    const peer = await world.addPeer(2);
    const connection = await world.tunnelTo(peer);
    const [resource, id] = which === 'service' ? [vpnService, world.site.service.id] : [siteConnection, connection.id];

    const capture = await world.capture();
    const traffic = await startPing('host-a', peer.host);
    await world.api.update(resource, id, { admin_state_up: false });
    await world.down(connection, 'admin_disabled');
    await expect.poll(() => peer.children()).toEqual([]);
    expect(await world.api.show(vpnService, world.site.service.id)).toMatchObject({ status: 'DOWN' });
    for (const from of ['host-a', 'host-b', world.namespace]) expect(await leakOf(world, from, peer.host)).toEqual([]);

    await world.api.update(resource, id, { admin_state_up: true });
    await world.active(connection);
    expect((await traffic.stop()).lost).not.toEqual([]);
    expect((await capture.stop()).clear).toEqual([]);

    // The capture does see a leak: without the connection, the same ping leaves by the default route.
    await world.api.remove(siteConnection, connection.id);
    await expect
      .poll(async () => (await leakOf(world, 'host-b', peer.host)).join())
      .toContain(`> ${peer.host}: ICMP echo request`);
  });

  test('nor while the peer is silent, in either family; nor from a subnet that the connection does not name', async () => {
    const world = await newWorld();
    const silent = { address: '203.0.113.2', cidr: '10.2.0.0/24' };
    await world.down(await world.connect(silent), 'peer_unreachable');
    await world.down(
      await world.connect(silent, { subnetIds: [world.subnets.a6], peerCidrs: ['fd00:2::/64'] }),
      'peer_unreachable',
    );
    for (const [from, to] of [
      ['host-a', '10.2.0.10'],
      ['host-b', '10.2.0.10'],
      ['host-a', 'fd00:2::10'],
    ]) {
      expect((await leakOf(world, from, to)).filter((line) => line.includes(to))).toEqual([]);
    }
  });

  test('clear text that claims to come from the peer CIDR does not get in', async () => {
    const world = await newWorld();
    const peer = await world.addPeer(2);
    await world.tunnelTo(peer);
    const inInternet = (...args) => run('ip', args, { namespace: 'internet' });
    await inInternet('address', 'add', '10.2.0.99/32', 'dev', 'lo');
    await inInternet('route', 'add', '10.1.0.0/24', 'via', world.gateway, 'src', '10.2.0.99');
    const echoesSeen = async () =>
      Number(
        /IcmpMsg: (\d+)/.exec(
          await run('sh', ['-c', 'grep IcmpMsg /proc/net/snmp; true'], { namespace: 'host-a' }),
        )?.[1] ?? 0,
      );

    await ping('internet', '10.1.0.10', 3, 0.3);
    expect(await echoesSeen()).toBe(0);
    await ping('host-2', '10.1.0.10', 3, 10);
    expect(await echoesSeen()).toBeGreaterThan(0);
  });
});

test('the periodic check repairs a firewall, a link or a whole namespace that someone removed', async () => {
  const world = await newWorld('[ipsec]\nipsec_status_check_interval = 0.5\n');
  const peer = await world.addPeer(2);
  await world.tunnelTo(peer);
  const { namespace } = world;
  const works = () => expect.poll(async () => (await ping('host-a', peer.host, 1)).received).toBe(1);

  await run('nft', ['flush', 'ruleset'], { namespace });
  await expect.poll(() => run('nft', ['list', 'ruleset'], { namespace })).toContain('10.2.0.0/24 counter');
  await works();

  await run('ip', ['address', 'flush', 'to', '10.1.0.0/24'], { namespace });
  await run('ip', ['route', 'delete', 'default'], { namespace });
  await works();

  const daemon = world.box.daemonPid(world.site.routerId);
  await deleteNamespace(namespace);
  await expect.poll(() => isAlive(daemon)).toBe(false);
  await works();
});
