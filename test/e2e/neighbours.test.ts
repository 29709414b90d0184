// Section B of the cases: a change touches only its own connection.
// Takes about 50 s.
import { describe, expect, test } from 'vitest';
import { createNet, createSite, prepareConnection } from '../../dist/lab/provisioning.js';
import { ping } from '../../dist/lab/topology.js';
import { run } from '../../dist/linux/run.js';
import { router } from '../../dist/model/network.js';
import { endpointGroup, siteConnection, vpnService } from '../../dist/model/vpn.js';
import { startPing } from '../support/ping.js';
import { newWorld, prove, spisOf } from '../support/tunnels.js';
import { PSK } from '../support/world.js';

const towards = async (peer, cidr) => (await peer.children()).filter((child) => child['local-ts'] === cidr);

describe.each([1, 2])('IKEv%i', (version) => {
  const ike = { ike_version: `v${version}` };

  test('adding, editing, re-keying, disabling and deleting a second connection leaves the first alone', async () => {
    const world = await newWorld();
    const [first, second] = [await world.addPeer(2), await world.addPeer(3)];
    await world.tunnelTo(first, { ike }, { version });
    const spis = spisOf(await first.children());
    const traffic = await startPing('host-a', first.host);

    const children = [
      ['10.3.0.0/24', '10.1.0.0/24'],
      ['10.3.1.0/24', '10.1.0.0/24'],
    ];
    const connection = await world.tunnelTo(second, { ike }, { version, children });
    await prove(world, second);

    const moved = await world.api.create(endpointGroup, { type: 'cidr', endpoints: ['10.3.1.0/24'] });
    await world.update(connection, { peer_ep_group_id: moved.id });
    await expect.poll(async () => (await second.children()).map((child) => child['local-ts'])).toEqual(['10.3.1.0/24']);
    await world.active(connection);
    await prove(world, second, { to: '10.3.1.10' });

    await world.update(connection, { psk: 'a new key' });
    await world.down(connection, 'authentication_failed');
    await expect.poll(() => second.children()).toEqual([]);
    await second.configure(world.farSide(second, { version, children, psk: 'a new key' }));
    await world.active(connection);
    await prove(world, second, { to: '10.3.1.10' });

    await world.update(connection, { admin_state_up: false });
    await world.down(connection, 'admin_disabled');
    await expect.poll(() => second.children()).toEqual([]);
    await world.update(connection, { admin_state_up: true });
    await world.active(connection);

    await world.api.remove(siteConnection, connection.id);
    await expect.poll(() => second.children()).toEqual([]);

    expect((await traffic.stop()).lost).toEqual([]);
    expect(spisOf(await first.children())).toEqual(spis);
  });

  test.each([
    ['the same timers', {}],
    ['other timers', { dpd: { interval: 5, timeout: 20 } }],
  ])('a second connection to the same peer, with %s, comes and goes alone', async (_, connection) => {
    const world = await newWorld();
    const peer = await world.addPeer(2);
    const children = [
      ['10.2.0.0/24', '10.1.0.0/24'],
      ['10.2.1.0/24', '10.1.0.0/24'],
    ];
    const first = await world.tunnelTo(peer, { ike }, { version, children });
    const spis = spisOf(await peer.children());
    const traffic = await startPing('host-a', peer.host);

    const second = await world.active(await world.connect(peer, { ike, peerCidrs: ['10.2.1.0/24'], connection }));
    await prove(world, peer, { to: '10.2.1.10' });
    await world.api.remove(siteConnection, second.id);
    await expect.poll(() => towards(peer, '10.2.1.0/24')).toEqual([]);

    expect((await traffic.stop()).lost).toEqual([]);
    expect(spisOf(await peer.children())).toEqual(spis);

    // And the other way round: the older one goes and comes, beside the newer.
    await world.active(await world.connect(peer, { ike, peerCidrs: ['10.2.1.0/24'], connection }));
    await expect.poll(() => towards(peer, '10.2.1.0/24')).not.toEqual([]);
    const [newerSpis, newerTraffic] = [
      spisOf(await towards(peer, '10.2.1.0/24')),
      await startPing('host-a', '10.2.1.10'),
    ];
    await world.api.remove(siteConnection, first.id);
    await expect.poll(() => towards(peer, peer.cidr)).toEqual([]);
    await world.active(await world.connect(peer, { ike }));
    expect([(await newerTraffic.stop()).lost, spisOf(await towards(peer, '10.2.1.0/24'))]).toEqual([[], newerSpis]);
  });

  test("each of two peers authenticates with its own key, and not with the other's", async () => {
    const world = await newWorld();
    const peers = [await world.addPeer(2), await world.addPeer(3)];
    const connections = [];
    for (const [index, peer] of peers.entries()) {
      const [psk, id] = [`key ${index}`, `peer-${index}.example`];
      const connection = { peer_id: id, local_id: 'vpn@here.example', initiator: 'response-only' };
      connections.push(await world.down(await world.connect(peer, { ike, psk, connection }), 'waiting_for_peer'));
      await peer.configure(world.farSide(peer, { version, id, remoteId: 'vpn@here.example', psk: 'key 0' }));
    }
    await peers[0].command('--initiate', '--child', 'c0-0');
    await prove(world, peers[0]);
    await peers[1].command('--initiate', '--child', 'c0-0', '--timeout', '-1');
    await world.down(connections[1], 'authentication_failed');

    await peers[1].stop();
    await peers[1].start();
    await peers[1].configure(
      world.farSide(peers[1], { version, id: 'peer-1.example', remoteId: 'vpn@here.example', psk: 'key 1' }),
    );
    await peers[1].command('--initiate', '--child', 'c0-0');
    await prove(world, peers[1]);
  });
});

test('a rename, or a PUT of every field with its present value, renegotiates nothing', async () => {
  const world = await newWorld();
  const [peer, witness] = [await world.addPeer(2), await world.addPeer(3)];
  const connection = await world.tunnelTo(peer);
  const [before] = await peer.children();
  const traffic = await startPing('host-a', peer.host);

  await world.update(connection, { name: 'renamed', description: 'and described' });
  const fields = Object.keys(siteConnection.update.shape);
  await world.update(connection, Object.fromEntries(fields.map((field) => [field, connection[field]])));
  await world.api.update(vpnService, world.site.service.id, { name: 'renamed', admin_state_up: true });
  await world.api.update(router, world.site.routerId, {
    name: 'renamed',
    external_gateway_info: { network_id: world.wan.id },
  });
  // A router's changes are applied in order, so once this later one works, those above have had their effect.
  await world.tunnelTo(witness);

  expect((await traffic.stop()).lost).toEqual([]);
  expect(await peer.children()).toMatchObject([
    { 'spi-in': before['spi-in'], ike: { 'initiator-spi': before.ike['initiator-spi'] } },
  ]);
  expect(await world.api.show(siteConnection, connection.id)).toMatchObject({
    status: 'ACTIVE',
    status_changed_at: connection.status_changed_at,
  });
});

test('of connections with the same subnets, the oldest that is up carries the traffic', async () => {
  const world = await newWorld();
  const [first, second] = [await world.addPeer(2), await world.addPeer(3)];
  for (const [namespace, address, device] of [
    ['peer-3', '10.2.0.1/24', 'eth1'],
    ['host-3', '10.2.0.10/24', 'eth0'],
  ]) {
    await run('ip', ['address', 'add', address, 'dev', device], { namespace });
  }
  const older = await world.tunnelTo(first, { connection: { dpd: { interval: 1, timeout: 3 } } });
  const twin = await world.active(await world.connect(first));
  await second.configure(world.farSide(first, { children: [[`${first.cidr}, ${second.cidr}`, '10.1.0.0/24']] }));
  const newer = await world.connect(second, { peerCidrs: [first.cidr, second.cidr] });
  await world.down(newer, 'shadowed');
  await prove(world, first);
  await prove(world, second);
  await world.api.remove(siteConnection, twin.id);

  await first.stop('SIGKILL');
  await world.active(newer);
  await prove(world, second, { to: first.host });
  await first.start();
  await first.configure(world.farSide(first));
  await world.active(older);
  await world.down(newer, 'shadowed');
  await expect.poll(() => second.children()).toMatchObject([{ 'local-ts': second.cidr }]);
  await prove(world, first);
  await prove(world, second);
});

test('services of two projects share a router, survive a restart, and go one at a time', async () => {
  const world = await newWorld();
  const [first, second] = [await world.addPeer(2), await world.addPeer(3)];
  const own = await world.tunnelTo(first);

  const guest = await world.box.client('guest', 'member');
  const service = await world.api.create(vpnService, {
    project_id: 'guest',
    router_id: world.site.routerId,
    subnet_id: world.subnets.b,
  });
  expect(service.external_v4_ip).toBe(world.gateway);
  await second.configure(world.farSide(second, { children: [[second.cidr, '10.1.1.0/24']] }));
  const ownSubnets = (await createNet(guest, {}, ['10.9.0.0/24'])).subnetIds;
  const connection = { local_ep_group_id: null, peer_ep_group_id: null, peer_cidrs: [second.cidr] };
  const desired = { peerAddress: second.address, peerCidrs: [second.cidr], psk: PSK, connection };
  const theirs = await guest.create(
    siteConnection,
    await prepareConnection(guest, { service, subnetIds: ownSubnets }, desired),
  );
  await world.active(theirs);
  const proveBoth = async () => {
    await prove(world, first);
    await prove(world, second, { from: 'host-b' });
  };
  await proveBoth();

  // The daemon goes too, so that both are really built again.
  const daemon = world.box.daemonPid(world.site.routerId);
  await world.box.stop();
  process.kill(daemon, 'SIGTERM');
  await expect.poll(() => first.children()).toEqual([]);
  await world.box.start();
  await expect.poll(async () => (await first.children()).length + (await second.children()).length).toBe(2);
  await proveBoth();

  await world.api.remove(siteConnection, own.id);
  await world.api.remove(vpnService, world.site.service.id);
  await expect.poll(() => first.children()).toEqual([]);
  await prove(world, second, { from: 'host-b' });
  const clearGateway = () => world.api.update(router, world.site.routerId, { external_gateway_info: null });
  await expect(clearGateway()).rejects.toThrow(/409.*RouterInUse/);

  await guest.remove(siteConnection, theirs.id);
  await guest.remove(vpnService, service.id);
  expect(await clearGateway()).toMatchObject({ external_gateway_info: null });
});

test('two routers of one cloud connect over a private external network', async () => {
  const world = await newWorld();
  const outside = await createNet(world.api, { 'router:external': true }, ['192.0.2.0/24']);
  const sites = [];
  for (const cidr of ['10.5.0.0/24', '10.6.0.0/24']) {
    sites.push({
      ...(await createSite(world.api, cidr, outside.id, (await createNet(world.api, {}, [cidr])).subnetIds)),
      cidr,
    });
  }
  const connect = (near, far) =>
    world.connect({ address: far.service.external_v4_ip, cidr: far.cidr }, { subnetIds: near.subnetIds }, near);
  for (const connection of [await connect(sites[0], sites[1]), await connect(sites[1], sites[0])])
    await world.active(connection);
  expect(await ping(`qrouter-${sites[0].routerId}`, '10.6.0.1', 3, 10)).toEqual({ sent: 3, received: 3 });
});
