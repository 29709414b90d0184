// Scenario 2 on a cluster: connections served by l3 agents, with HA routers.
// Takes about 75 s.
import { readdirSync, readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { textOf } from '../../dist/lab/files.js';
import { deleteEverything } from '../../dist/lab/provisioning.js';
import { isAlive } from '../../dist/linux/processes.js';
import { run } from '../../dist/linux/run.js';
import { router } from '../../dist/model/network.js';
import { siteConnection } from '../../dist/model/vpn.js';
import { routesOf } from '../engine/routed.js';
import { keepLan } from '../engine/transit.js';
import { audit } from '../support/audit.js';
import { daemons } from '../support/daemons.js';
import { newHaSite, QUICK_ELECTIONS } from '../support/ha-site.js';
import { startPing } from '../support/ping.js';
import { RoutedSite } from '../support/routed-site.js';
import { Stream } from '../support/stream.js';
import { prove, reaches, spisOf } from '../support/tunnels.js';
import { PSK } from '../support/world.js';

test('scenario 2: both hosts are told, only the primary runs the daemon, and the backup takes over alone', async () => {
  const { cloud, routerId, inside, holders, roles, hasDaemon } = await newHaSite({ cluster: true });
  const { api, lab } = cloud;
  const peer = await cloud.addPeer(2);
  expect(await cloud.hostsOf()).toEqual(lab.hosts);
  await expect(cloud.connect(peer, { ipsec: { transform_protocol: 'ah-esp' } })).rejects.toMatchObject({
    status: 400,
    type: 'IpsecValidationFailure',
  });

  const bus = await cloud.tapBus();
  await peer.configure(cloud.farSide(peer));
  const connection = await cloud.connect(peer);
  expect(connection.status).toBe('PENDING_CREATE');
  await cloud.active(connection);
  for (const { name } of lab.hosts) {
    expect(bus).toContainEqual({
      kind: 'cast',
      topic: `ipsec_agent.${name}`,
      method: 'vpnservice_updated',
      args: { router: { id: routerId }, revision: expect.any(Number) },
    });
  }
  const [primary, backup] = await roles();
  expect([await holders(), hasDaemon(primary), hasDaemon(backup)]).toEqual([[primary], true, false]);
  await prove(cloud, peer);

  // The backup is already guarded and exempt from NAT, and has no key in any file.
  await expect
    .poll(() => inside(backup, 'nft', 'list', 'ruleset'))
    .toMatch(/10\.2\.0\.0\/24 notrack.*10\.2\.0\.0\/24 counter.*drop/s);
  const files = readdirSync(cloud.routerFile(backup, routerId), { recursive: true, withFileTypes: true }).filter(
    (entry) => entry.isFile(),
  );
  expect(files.filter(({ parentPath, name }) => textOf(`${parentPath}/${name}`).includes(PSK))).toEqual([]);

  // With the servers away, its agent is restarted; then the primary dies.
  for (const { service } of lab.servers) await service.kill();
  await backup.agent.kill();
  await backup.agent.launch();
  await backup.agent.says(/router's backup/);
  const capture = await cloud.capture();
  const traffic = await startPing('host-a', peer.host);
  await lab.crash(primary);
  await expect.poll(holders).toEqual([backup]);
  await reaches('host-a', peer.host).toBe(1);
  await traffic.stop();
  expect((await capture.stop()).clear).toEqual([]);
  await prove(cloud, peer);

  // The servers learn who is primary now. The old one comes back as the backup, and starts nothing.
  for (const { service } of lab.servers) await service.start();
  await expect.poll(async () => (await roles())[0]).toBe(backup);
  await lab.boot(primary);
  await primary.agent.says(/router's backup/);
  await expect.poll(() => hasDaemon(primary)).toBe(false);
  expect([await holders(), await roles()]).toEqual([[backup], [backup, primary]]);
  await cloud.active(connection);

  await deleteEverything(api);
  await expect
    .poll(() => lab.hosts.flatMap(({ machine }) => [...machine.namespaces(), ...machine.daemonPids()]))
    .toEqual([]);
});

test('a connection with NAT and an Internet exit moves with the router, and leaves nothing on the backup', async () => {
  const { cloud, inside, holders, roles, keepalivedOf } = await newHaSite();
  const peer = await cloud.addPeer(2);
  await keepLan(peer, peer.cidr);
  const connection = {
    priority: 1,
    extra_local_cidrs: ['0.0.0.0/0'],
    peer_nat: [`${peer.cidr}=172.16.2.0/24`],
    mtu: 1400,
  };
  await cloud.tunnelTo(peer, { connection }, { children: [[peer.cidr, '0.0.0.0/0']] });
  const carries = async () => {
    await reaches('host-a', '172.16.2.10').toBe(1);
    await reaches('host-2', '203.0.113.1').toBe(1);
    await expect.poll(() => audit(cloud)).toEqual([]);
  };
  await carries();
  const [primary, backup] = await roles();
  const routing = (host) => inside(host, 'sh', '-c', 'ip rule; ip -6 rule; nft list tables; ip -br link | wc -l');
  const idle = await routing(backup);

  process.kill(keepalivedOf(primary));
  await expect.poll(holders).toEqual([backup]);
  await carries();
  await expect.poll(() => routing(primary)).toBe(idle);
});

test('a BGP connection comes back on the other host after a failover, and the backup has no BIRD', async () => {
  const { cloud, inside, holders, roles, keepalivedOf } = await newHaSite();
  const site = await RoutedSite.add(cloud, 100, 1);
  const [edge] = site.edges;
  await site.serve(cloud.gateway, PSK);
  const connection = await cloud.active(await cloud.connect(edge, { connection: edge.bgpFields() }));
  const runsOn = async (host, other) => {
    await expect.poll(roles).toEqual([host, other]);
    await expect.poll(() => daemons(cloud, 'bird').map((bird) => bird.host?.name)).toEqual([host.name]);
    await expect
      .poll(() => inside(host, 'ip', 'route', 'show', 'table', 'all', 'protocol', 'bird'))
      .toContain(site.cidr);
    await cloud.active(connection);
    await reaches('host-a', site.host).toBe(1);
    await reaches(site.namespace, '10.1.0.10').toBe(1);
    expect(await routesOf(cloud, connection)).toMatchObject({ learned: [site.cidr], advertised: ['10.1.0.0/24'] });
    await expect.poll(() => audit(cloud)).toEqual([]);
  };
  const [primary, backup] = await roles();
  await runsOn(primary, backup);
  const routing = (host) => inside(host, 'sh', '-c', 'ip rule; ip route show table all protocol bird; nft list tables');
  const idle = await routing(backup);

  const capture = await cloud.capture();
  const traffic = await startPing('host-a', site.host);
  process.kill(keepalivedOf(primary));
  await expect.poll(holders).toEqual([backup]);
  await runsOn(backup, primary);
  await traffic.stop();
  // While the far end has no session, it has no route for its answers either, and no firewall.
  expect((await capture.stop()).clear.filter((line) => !line.includes(`${site.host} > `))).toEqual([]);
  await expect.poll(() => routing(primary)).toBe(idle);
});

test.each([{}, { mtu: 1400 }])(
  'a flushed backup takes over a tunnel with a device after the change %j, and no flow stays untranslated',
  async (change) => {
    const { cloud, inside, roles, holders, keepalivedOf } = await newHaSite({
      config: `${QUICK_ELECTIONS}[ipsec]\nipsec_status_check_interval = 3600\n`,
    });
    const peer = await cloud.addPeer(2);
    const connection = await cloud.tunnelTo(peer, { connection: { priority: 1 } });
    const [primary, backup] = await roles();
    await expect.poll(() => inside(backup, 'nft', 'list', 'ruleset')).toContain(peer.cidr);
    await inside(backup, 'nft', 'flush', 'ruleset');
    await cloud.update(connection, change);
    if (change.mtu) await expect.poll(() => inside(backup, 'nft', 'list', 'tables')).toContain('culvert_vpn');
    const flow = new Stream('host-a', '203.0.113.1', 20);
    onTestFinished(() => flow.stop());
    await flow.flows();
    process.kill(keepalivedOf(primary));
    await expect.poll(holders).toEqual([backup]);
    await flow.flows();
    await cloud.active(connection);
    await reaches('host-a', peer.host).toBe(1);
  },
);

test('a primary that loses the election stops its daemon; two primaries become one', async () => {
  const { cloud, holders, roles, hasDaemon, keepalivedOf } = await newHaSite();
  const peer = await cloud.addPeer(2);
  const connection = await cloud.tunnelTo(peer);
  const settled = async () => {
    await expect.poll(async () => (await holders()).length).toBe(1);
    const [holder] = await holders();
    await expect.poll(async () => (await roles())[0]).toBe(holder);
    await expect.poll(() => cloud.lab.hosts.filter(hasDaemon)).toEqual([holder]);
    await cloud.active(connection);
    await reaches('host-a', peer.host).toBe(1);
    return holder;
  };

  for (const signal of ['SIGTERM', 'SIGKILL']) {
    const [primary, backup] = await roles();
    const [daemon, elector] = [cloud.daemonPid(primary), keepalivedOf(primary)];
    process.kill(elector, signal);
    await expect.poll(() => isAlive(daemon)).toBe(false);
    await expect.poll(() => keepalivedOf(primary)).not.toBe(elector);
    expect(await settled()).toBe(backup);
  }

  // The last of a host's cables is the one for elections.
  for (const { machine } of cloud.lab.hosts) {
    await run('ip', ['link', 'set', machine.cable(4), 'down']);
    await expect.poll(() => cloud.lab.hosts.filter(hasDaemon)).toHaveLength(2);
    await run('ip', ['link', 'set', machine.cable(4), 'up']);
    await settled();
  }
});

test('a backup without its agent does not take over, and a primary without its uplink gives way', async () => {
  const { cloud, routerId, holders, roles, keepalivedOf } = await newHaSite({
    config: `${QUICK_ELECTIONS}[ipsec]\nipsec_status_check_interval = 1\n`,
  });
  const peer = await cloud.addPeer(2);
  const stateOf = (host) =>
    expect.poll(() => readFileSync(cloud.routerFile(host, routerId, 'vrrp/keepalived.state'), 'utf8'));
  await cloud.tunnelTo(await cloud.addPeer(3));
  await expect
    .poll(async () => [await holders(), await roles()])
    .toSatisfy(([held, [active]]) => held.length === 1 && held[0] === active);
  const [primary, backup] = await roles();

  // It has never heard of the newer connection, and would send its traffic out in clear.
  await backup.agent.kill();
  await stateOf(backup).toMatch(/^FAULT/);
  await cloud.tunnelTo(peer);
  const capture = await cloud.capture();
  const traffic = await startPing('host-a', peer.host);
  const elector = keepalivedOf(primary);
  process.kill(elector, 'SIGTERM');
  await expect.poll(() => keepalivedOf(primary)).not.toBe(elector);
  await stateOf(primary).toMatch(/^MASTER/);
  await traffic.stop();
  expect([await holders(), (await capture.stop()).clear]).toEqual([[primary], []]);

  await backup.agent.start();
  await stateOf(backup).toMatch(/^BACKUP/);
  await run('ip', ['link', 'delete', 'br-wan'], { namespace: primary.name });
  await expect.poll(holders).toEqual([backup]);
  await reaches('host-a', peer.host).toBe(1);
});

test('changing an HA router, or restarting its agents, costs no election and no packet', async () => {
  const { cloud, routerId, inside, roles } = await newHaSite();
  const { api, lab } = cloud;
  const peer = await cloud.addPeer(2);
  await cloud.tunnelTo(peer, { peerCidrs: ['0.0.0.0/0'] }, { children: [['0.0.0.0/0', '10.1.0.0/24']] });
  const [before, spis] = [await roles(), spisOf(await peer.children())];
  const traffic = await startPing('host-a', peer.host);
  const shown = (what) =>
    expect.poll(async () =>
      (await Promise.all(['-4', '-6'].map((family) => inside(before[0], 'ip', family, what)))).join(),
    );

  const routes = [
    ...['10.1.0.10', '10.1.0.11'].map((nexthop) => ({ destination: '10.8.0.0/16', nexthop })),
    { destination: 'fd00:8::/32', nexthop: 'fd00:1::10' },
  ];
  await api.update(router, routerId, { routes });
  await shown('route').toMatch(/10\.8\.0\.0\/16.*10\.1\.0\.10.*10\.1\.0\.11.*fd00:8::\/32.*default via 2001:db8:1::1/s);
  // As keepalived 2.3.4 would leave it.
  await inside(before[0], 'ip', ...'route add 10.7.0.0/16 via 10.1.0.10 metric 500 protocol 18'.split(' '));
  await api.update(router, routerId, { routes: [] });
  await shown('route').not.toMatch(/10\.[78]\.0\.0/);
  await api.request('PUT', `routers/${routerId}/remove_router_interface`, { subnet_id: cloud.subnets.b });
  await shown('address').not.toContain('10.1.1.1/24');
  await api.request('PUT', `routers/${routerId}/add_router_interface`, { subnet_id: cloud.subnets.b });
  await reaches('host-b', '10.1.0.10').toBe(1);
  for (const { agent } of lab.hosts) {
    await agent.kill();
    await agent.start();
    await agent.says(/This host is the router's/);
  }
  expect([(await traffic.stop()).lost, await roles(), spisOf(await peer.children())]).toEqual([[], before, spis]);
});

test("keepalived's shell is in no linked folder, as 2.3 demands, and a running daemon keeps release 0.1's", async () => {
  const { cloud, routerId, holders } = await newHaSite();
  await expect.poll(holders).toHaveLength(1);
  const [primary] = await holders();
  const file = (extension) => cloud.routerFile(primary, routerId, `vrrp/keepalived.${extension}`);
  await expect.poll(() => textOf(file('state'))).toContain('MASTER');
  const shell = `${realpathSync('/bin')}/sh`;
  expect(textOf(file('conf')).match(/(?<=")\S+(?= \/run\/)/g)).toEqual([shell, shell, shell]);

  await primary.agent.kill();
  const released = textOf(file('conf')).replaceAll(shell, '/bin/sh');
  writeFileSync(file('conf'), released);
  const reloads = () => textOf(file('out')).split('Reloading').length;
  const before = reloads();
  await primary.agent.start();
  await expect.poll(reloads).toBeGreaterThan(before);
  expect(textOf(file('conf'))).toBe(released);
});

test("routes that are deleted from an HA router's primary come back, with no election", async () => {
  const { cloud, routerId, inside, holders } = await newHaSite({
    config: `${QUICK_ELECTIONS}[ipsec]\nipsec_status_check_interval = 1\n`,
  });
  await cloud.api.update(router, routerId, { routes: [{ destination: '10.8.0.1/32', nexthop: '10.1.0.10' }] });
  await expect.poll(holders).toHaveLength(1);
  const [primary] = await holders();
  for (const [family, destination] of [
    ['-4', '10.8.0.1'],
    ['-4', 'default'],
    ['-6', 'default'],
  ]) {
    const isBack = () => expect.poll(() => inside(primary, 'ip', family, 'route')).toContain(`${destination} via`);
    await isBack();
    await inside(primary, 'ip', family, 'route', 'delete', destination);
    await isBack();
  }
  expect(await holders()).toEqual([primary]);
});

test('a router that arrives on a host starts its VPN unprompted', async () => {
  const { cloud, holders, roles } = await newHaSite({ agents: 1 });
  const [first, second] = cloud.lab.hosts;
  const peer = await cloud.addPeer(2);
  const connection = await cloud.tunnelTo(peer);
  await second.agent.start();
  await expect.poll(roles).toEqual([first, second]);
  await second.agent.says(/router's backup/);

  await cloud.api.request('DELETE', `agents/${(await cloud.agentOn(first)).id}/vpn-routers/${cloud.site.routerId}`);
  await expect.poll(holders).toEqual([second]);
  await expect.poll(async () => (await roles())[0]).toBe(second);
  await cloud.active(connection);
  await reaches('host-a', peer.host).toBe(1);
  expect(await cloud.api.show(siteConnection, connection.id)).toMatchObject({ status_reason: null });
});
