// Takes about 30 s.
import { describe, expect, test } from 'vitest';
import { FEATURES } from '../../dist/contract/features.js';
import { ping } from '../../dist/lab/topology.js';
import { run } from '../../dist/linux/run.js';
import { router } from '../../dist/model/network.js';
import { ikePolicy, ipsecPolicy, siteConnection, vpnService } from '../../dist/model/vpn.js';
import { VERSION } from '../../dist/runtime/version.js';
import { HAS_ESP } from '../support/peer.js';
import { newWorld, prove, reaches } from '../support/tunnels.js';
import { PSK } from '../support/world.js';

describe.each([1, 2])('IKEv%i', (version) => {
  const ike = { ike_version: `v${version}` };

  test('a connection made through the API carries traffic, with the algorithms of its policies', async () => {
    const world = await newWorld();
    const peer = await world.addPeer(2);
    const psk = 'pä"ss w#rd\\ 0x';
    const desired = {
      psk,
      ike: { ...ike, encryption_algorithm: 'aes-192', auth_algorithm: 'sha384', pfs: 'group19' },
      ipsec: { encryption_algorithm: 'aes-128-gcm-16' },
    };
    const offers = { ike: 'aes128-aes192-sha256-sha384-modp2048-ecp256', esp: 'aes256gcm16-aes128gcm16-modp2048' };
    const connection = await world.tunnelTo(peer, desired, { version, psk, ...offers });

    await prove(world, peer);
    await prove(world, peer, { from: 'host-2', to: '10.1.0.10' });
    expect(await peer.children()).toMatchObject([
      {
        'encr-alg': 'AES_GCM_16',
        'encr-keysize': '128',
        'remote-ts': '10.1.0.0/24',
        ike: { version: `${version}`, 'encr-keysize': '192', 'integ-alg': 'HMAC_SHA2_384_192', 'dh-group': 'ECP_256' },
      },
    ]);
    expect(connection).toMatchObject({ status_reason: null, status_detail: null });
    expect(await world.api.show(vpnService, world.site.service.id)).toMatchObject({ status: 'ACTIVE' });
  });

  test('a cut link shows as DOWN, and the tunnel comes back by itself', async () => {
    const world = await newWorld();
    const peer = await world.addPeer(2);
    const connection = await world.tunnelTo(
      peer,
      { ike, connection: { dpd: { interval: 1, timeout: 3 } } },
      { version },
    );
    await world.setLink(false);
    const { status_changed_at } = await world.down(connection, 'peer_unreachable');
    expect(status_changed_at > connection.status_changed_at).toBe(true);
    await world.setLink(true);
    await world.active(connection);
    await reaches('host-a', peer.host).toBe(1);
    expect(await ping('host-a', peer.host, 3, 10)).toEqual({ sent: 3, received: 3 });
  });
});

test('in IKEv2 one SA carries two subnets at each end, if the peer lists them together', async () => {
  const world = await newWorld();
  const peer = await world.addPeer(2);
  const desired = { subnetIds: [world.subnets.a, world.subnets.b], peerCidrs: ['10.2.0.1/24', '10.2.1.0/24'] };
  await world.tunnelTo(peer, desired, { children: [['10.2.0.0/24, 10.2.1.0/24', '10.1.0.0/24, 10.1.1.0/24']] });
  for (const from of ['host-a', 'host-b'])
    for (const to of ['10.2.0.10', '10.2.1.10']) await prove(world, peer, { from, to });
  expect(await peer.children()).toHaveLength(1);
});

test('legacy mode works like endpoint groups', async () => {
  const world = await newWorld();
  const { api } = world;
  const peer = await world.addPeer(2);
  await peer.configure(
    world.farSide(peer, { version: 1, ike: 'aes128-sha256-modp1536', esp: 'aes128-sha256-modp1536' }),
  );
  const connection = await api.create(siteConnection, {
    vpnservice_id: (await api.create(vpnService, { router_id: world.site.routerId, subnet_id: world.subnets.a })).id,
    ikepolicy_id: (await api.create(ikePolicy, {})).id,
    ipsecpolicy_id: (await api.create(ipsecPolicy, {})).id,
    peer_address: peer.address,
    peer_id: peer.address,
    peer_cidrs: [peer.cidr],
    psk: PSK,
  });
  await world.active(connection);
  await prove(world, peer);
});

test('with the peer CIDR 0.0.0.0/0, IKE and local traffic survive and the rest is tunnelled', async () => {
  const world = await newWorld();
  const peer = await world.addPeer(2);
  const desired = { subnetIds: [world.subnets.a, world.subnets.b], peerCidrs: ['0.0.0.0/0'] };
  await world.tunnelTo(peer, desired, { children: [['0.0.0.0/0', '10.1.0.0/24, 10.1.1.0/24']] });
  await prove(world, peer);

  const capture = await world.capture();
  for (const near of ['10.1.1.10', '10.1.0.1'])
    expect(await ping('host-a', near, 3, 10)).toEqual({ sent: 3, received: 3 });
  expect(await capture.stop()).toMatchObject({ esp: 0, clear: [] });
  await peer.command('--rekey', '--ike', 'c0');
  await expect.poll(() => peer.log).toMatch(/IKE_SA c0\[\d+\] rekeyed/);
});

test('a flow that was being translated before the connection existed moves into the tunnel', async () => {
  const world = await newWorld();
  const peer = await world.addPeer(2);
  await run('ip', ['route', 'add', peer.cidr, 'via', peer.address], { namespace: 'internet' });
  // One ICMP id makes both pings one flow to connection tracking.
  const flow = () => run('ping', ['-c', '1', '-W', '10', '-e', '4242', peer.host], { namespace: 'host-a' });
  await expect.poll(async () => (await ping('host-a', '198.51.100.1', 1)).received).toBe(1);
  const before = await world.capture();
  await flow();
  expect((await before.stop()).clear.join()).toContain(`${world.gateway} > ${peer.host}`);

  await world.tunnelTo(peer);
  const after = await world.capture();
  await flow();
  expect(await after.stop()).toMatchObject({ esp: 2, clear: [] });
  // Everything else is still translated.
  expect(await ping('host-a', '203.0.113.1', 3, 10)).toEqual({ sent: 3, received: 3 });
});

test('the agent says where ESP runs', async () => {
  const world = await newWorld();
  const { agents } = await world.api.request('GET', 'agents');
  expect(agents).toMatchObject([
    { alive: true, version: VERSION, features: FEATURES, configurations: { esp: HAS_ESP ? 'kernel' : 'userspace' } },
  ]);
  expect(world.box.log).toContain(HAS_ESP ? 'ESP runs in the kernel' : 'ESP runs in user space');
});

test('disabling the router takes its tunnels down, and enabling it brings them back', async () => {
  const world = await newWorld();
  const peer = await world.addPeer(2);
  const connection = await world.tunnelTo(peer);
  await world.api.update(router, world.site.routerId, { admin_state_up: false });
  expect((await world.down(connection, 'admin_disabled')).status_detail).toContain('router');
  await world.api.update(router, world.site.routerId, { admin_state_up: true });
  await world.active(connection);
  await prove(world, peer);
});
