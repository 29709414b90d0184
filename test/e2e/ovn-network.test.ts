// The network core on OVN, and tunnels beside it.
// Takes about 30 s.
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Client } from '../../dist/client/api-client.js';
import { createRouter, createSite, deleteEverything } from '../../dist/lab/provisioning.js';
import { Service } from '../../dist/lab/service.js';
import { ping } from '../../dist/lab/topology.js';
import { setForwarding } from '../../dist/linux/namespaces.js';
import { run } from '../../dist/linux/run.js';
import { network, port, router, subnet } from '../../dist/model/network.js';
import { endpointGroup, siteConnection, vpnService } from '../../dist/model/vpn.js';
import { MAX_VPN_ROUTES } from '../../dist/server/providers/ovn/logical-rows.js';
import { audit } from '../support/audit.js';
import { BIN, culvert } from '../support/culvert.js';
import { startPing } from '../support/ping.js';
import { leakOf, newCloud, prove, reaches, spisOf } from '../support/tunnels.js';

async function newSite(config) {
  const cloud = await newCloud({ provider: 'ovn', config });
  await cloud.addOverlay(cloud.lab.hosts[1]);
  await cloud.addSite();
  await reaches('host-a', '203.0.113.1').toBe(1);
  return cloud;
}

const echoesIn = async (namespace) =>
  Number(/IcmpInEchos +(\d+)/.exec(await run('sh', ['-c', 'nstat -asz IcmpInEchos'], { namespace }))[1]);

test('a router forwards between overlay and flat networks, translates IPv4, and follows the API', async () => {
  const cloud = await newCloud({ provider: 'ovn' });
  const { api } = cloud;
  await cloud.addLans();
  const { b } = cloud.subnets;
  const routerId = await createRouter(api, cloud.wan.id, [b, ...(await cloud.addOverlay(cloud.lab.hosts[1], 'guest'))]);
  const { external_fixed_ips } = (await api.show(router, routerId)).external_gateway_info;
  const gateway = external_fixed_ips[0].ip_address;
  await run('ip', ['route', 'add', '10.1.0.0/16', 'via', gateway], { namespace: 'internet' });
  const sourceSeen = async (from) => {
    await reaches(from, '203.0.113.1').toBe(1);
    const capture = await cloud.capture();
    await ping(from, '203.0.113.1', 1);
    return /IP (\S+) >/.exec((await capture.stop()).clear[0])?.[1];
  };
  await reaches('guest', '10.1.1.10').toBe(1);
  expect([await sourceSeen('guest'), await sourceSeen('host-b')]).toEqual([gateway, gateway]);
  await api.update(router, routerId, { external_gateway_info: { network_id: cloud.wan.id, enable_snat: false } });
  await expect.poll(() => sourceSeen('guest')).toBe('10.1.0.10');

  await run('ip', ['address', 'add', '10.8.0.1/32', 'dev', 'lo'], { namespace: 'guest' });
  await api.update(router, routerId, { routes: [{ destination: '10.8.0.0/16', nexthop: '10.1.0.10' }] });
  await reaches('host-b', '10.8.0.1').toBe(1);

  const [guest] = await api.list(port, 'fixed_ips=ip_address=10.1.0.10');
  await expect.poll(() => api.show(port, guest.id)).toMatchObject({ status: 'ACTIVE' });
  for (const [resource, id] of [
    [port, guest.id],
    [network, guest.network_id],
    [router, routerId],
  ]) {
    await api.update(resource, id, { admin_state_up: false });
    await reaches('host-b', '10.1.0.10').toBe(0);
    await api.update(resource, id, { admin_state_up: true });
    await reaches('host-b', '10.1.0.10').toBe(1);
  }
  await deleteEverything(api);
  await expect.poll(() => cloud.nbctl('show')).toBe('');
});

test('drift is repaired, also what happened while no server ran, and the rows of others are left alone', async () => {
  const cloud = await newSite();
  const { routerId } = cloud.site;
  const peer = await cloud.addPeer(2);
  await cloud.tunnelTo(peer);
  const [guest] = await cloud.api.list(port, 'fixed_ips=ip_address=10.1.0.10');
  const [lr, ls] = [`culvert-${routerId}`, `culvert-${guest.network_id}`];
  await cloud.nbctl(
    ...['ls-add', 'theirs', '--', 'lsp-add', ls, 'their-port', '--', 'lr-route-add', lr, '10.77.0.0/24', '10.1.0.77'],
    ...[
      '--',
      'create',
      'Logical_Router',
      'name=twin',
      'external_ids:"culvert:cloud"=another',
      'external_ids:"culvert:unit"=routers/x',
    ],
    ...['--', 'set', 'Logical_Switch_Port', guest.id, 'external_ids:note=theirs'],
  );
  const tables = [
    ['Logical_Switch', 'name'],
    ['Logical_Router', 'name', 'enabled'],
    ['Logical_Switch_Port', 'name', 'addresses', 'options', 'external_ids'],
    ['Logical_Router_Port', 'name', 'networks'],
    ['Logical_Router_Static_Route', 'ip_prefix', 'nexthop'],
    ['Logical_Router_Policy', 'match', 'action'],
    ['NAT', 'logical_ip', 'external_ip'],
    ['Gateway_Chassis', 'name', 'priority'],
  ];
  const picture = () => Promise.all(tables.map((table) => cloud.northbound(...table)));
  const sound = await picture();
  const damages = [
    ['lr-route-del', lr, peer.cidr, '--', 'lr-policy-del', lr, '--', 'lr-nat-del', lr],
    ['ls-del', `culvert-${cloud.wan.id}`],
    ['lsp-set-addresses', guest.id, 'unknown', '--', 'set', 'Logical_Router', lr, 'enabled=false'],
    ['remove', 'Logical_Switch_Port', guest.id, 'external_ids', '"culvert:cloud"'],
  ];
  for (const damage of damages) {
    await cloud.nbctl(...damage);
    await expect.poll(picture).toEqual(sound);
  }
  const [{ service }] = cloud.lab.servers;
  await service.kill();
  for (const damage of damages) await cloud.nbctl(...damage);
  expect(await picture()).not.toEqual(sound);
  await service.start();
  await expect.poll(picture).toEqual(sound);
  await reaches('host-a', peer.host).toBe(1);

  // A connection that is made while the database is away is not ACTIVE until its route is there.
  const late = await cloud.addPeer(3);
  await late.configure(cloud.farSide(late));
  await cloud.lab.ovn.northbound.stop();
  const connection = await cloud.connect(late);
  await expect
    .poll(() => cloud.api.show(siteConnection, connection.id))
    .toMatchObject({ status: 'DOWN', status_detail: expect.stringContaining('The tunnel is up, but') });
  await cloud.lab.ovn.northbound.start();
  await cloud.active(connection);
  await reaches('host-a', late.host).toBe(1);
});

test('a host repairs its switch port, its link and its namespace', async () => {
  const cloud = await newSite('[ipsec]\nipsec_status_check_interval = 0.5\n');
  const peer = await cloud.addPeer(2);
  await cloud.tunnelTo(peer);
  const [{ agent, chassis, machine, name }] = await cloud.hostsOf();
  const [tap] = (await chassis.vsctl('list-ports', 'br-int')).match(/^tap.*/m);
  for (const damage of [
    () => chassis.vsctl('del-port', tap),
    () => run('ip', ['link', 'delete', tap], { namespace: name }),
    () => run('nsenter', [`--mount=/proc/${agent.pid}/ns/mnt`, 'ip', 'netns', 'delete', `qvpn-${cloud.site.routerId}`]),
    () => machine.powerOff(),
    () => chassis.vswitchd.kill().then(() => chassis.start()),
  ]) {
    await damage();
    await reaches('host-a', peer.host).toBe(1);
    await expect.poll(() => audit(cloud)).toEqual([]);
  }
});

test('IPv6 tenants get a transit of their own, under a running tunnel; IPv6 peers work too', async () => {
  const cloud = await newSite();
  const [peer, far] = [await cloud.addPeer(2), await cloud.addPeer(3)];
  await cloud.tunnelTo(peer);
  await reaches('host-a', peer.host).toBe(1);
  const spis = spisOf(await peer.children());
  const traffic = await startPing('host-a', peer.host);
  const desired = { peerAddress: far.address6, peerCidrs: ['fd00:3::/64'], subnetIds: [cloud.subnets.a6] };
  await cloud.tunnelTo(far, desired, { gateway: cloud.gateway6, children: [['fd00:3::/64', 'fd00:1::/64']] });
  await reaches('host-a', 'fd00:3::10').toBe(1);
  expect([(await traffic.stop()).lost, spisOf(await peer.children())]).toEqual([[], spis]);
  await prove(cloud, far, { to: 'fd00:3::10' });
  expect((await cloud.api.show(router, cloud.site.routerId)).routes).toContainEqual({
    destination: 'fd00:3::/64',
    nexthop: 'fd63:756c:7665:7274::2',
  });
});

test('nothing leaves in clear while disabled, unscheduled or outbid by a route, and nothing forged comes in', async () => {
  const cloud = await newSite();
  const { api, site } = cloud;
  const peer = await cloud.addPeer(2);
  const connection = await cloud.tunnelTo(peer);
  const { routes, external_gateway_info } = await api.show(router, site.routerId);
  await api.update(router, site.routerId, {
    routes: [...routes, { destination: '10.2.0.0/25', nexthop: '198.51.100.1' }],
    external_gateway_info: { network_id: cloud.wan.id, enable_snat: false },
  });
  await expect.poll(() => cloud.northbound('Logical_Router_Static_Route', 'ip_prefix')).toContain('10.2.0.0/25');
  await cloud.nbctl('--wait=hv', 'sync');
  await reaches('host-a', peer.host).toBe(1);
  await prove(cloud, peer);

  // By way of the router's own gateway with a peer's address, and by way of the tunnels' with any.
  const inInternet = (...args) => run('ip', args, { namespace: 'internet' });
  await inInternet('address', 'add', '10.2.0.99/32', 'dev', 'lo');
  const routerAddress = external_gateway_info.external_fixed_ips[0].ip_address;
  for (const [via, source] of [
    [routerAddress, '10.2.0.99'],
    [cloud.gateway, '10.2.0.99'],
    [cloud.gateway, '198.51.100.1'],
  ]) {
    await inInternet('route', 'replace', '10.1.0.0/24', 'via', via, 'src', source);
    await ping('internet', '10.1.0.10', 3, 0.3);
    expect(await echoesIn('host-a')).toBe(0);
  }
  await inInternet('route', 'replace', '10.1.0.0/24', 'via', routerAddress);
  await reaches('internet', '10.1.0.10').toBe(1);
  expect(await echoesIn('host-a')).toBeGreaterThan(0);

  await cloud.update(connection, { admin_state_up: false });
  await cloud.down(connection, 'admin_disabled');
  expect(await leakOf(cloud, 'host-a', peer.host)).toEqual([]);
  const [host] = await cloud.hostsOf();
  await api.request('DELETE', `agents/${(await cloud.agentOn(host)).id}/vpn-routers/${site.routerId}`);
  await expect.poll(() => host.machine.namespaces()).toEqual([]);
  expect(await leakOf(cloud, 'host-a', peer.host)).toEqual([]);

  await api.remove(siteConnection, connection.id);
  await expect
    .poll(async () => (await leakOf(cloud, 'host-a', peer.host)).join())
    .toContain(`> ${peer.host}: ICMP echo`);
});

test('a long list of peer CIDRs gets no routes in OVN, and is tunnelled or dropped all the same', async () => {
  const cloud = await newSite();
  const peer = await cloud.addPeer(2);
  await cloud.tunnelTo(peer);
  const routed = () => cloud.northbound('Logical_Router_Static_Route', 'ip_prefix');
  expect(await routed()).toContain(peer.cidr);
  const peerCidrs = Array.from({ length: MAX_VPN_ROUTES }, (_, n) => `10.200.${n >> 7}.${2 * (n & 127)}/32`);
  const long = await cloud.connect({ address: '203.0.113.9' }, { peerCidrs, connection: { admin_state_up: false } });
  await expect.poll(async () => (await routed()).filter((prefix) => prefix.startsWith('10.'))).toEqual([]);
  await cloud.nbctl('--wait=hv', 'sync');
  await reaches('host-a', peer.host).toBe(1);
  await prove(cloud, peer);
  expect(await leakOf(cloud, 'host-a', '10.200.1.2')).toEqual([]);
  expect((await leakOf(cloud, 'host-a', '10.200.1.3')).join()).toContain('> 10.200.1.3: ICMP echo');

  await cloud.api.remove(siteConnection, long.id);
  await expect.poll(routed).toContain(peer.cidr);
});

test('with the peer CIDR 0.0.0.0/0, all but local traffic is tunnelled', async () => {
  const cloud = await newSite();
  const peer = await cloud.addPeer(2);
  await cloud.tunnelTo(peer, { peerCidrs: ['0.0.0.0/0'] }, { children: [['0.0.0.0/0', '10.1.0.0/24']] });
  await reaches('host-a', '10.2.1.10').toBe(1);
  await prove(cloud, peer, { to: '10.2.1.10' });
  // The external subnet too. The peer must not pass it on, or it would come back in clear.
  await setForwarding('peer-2', false);
  expect(await leakOf(cloud, 'host-a', '198.51.100.1')).toEqual([]);
  await reaches('host-a', '10.1.0.1').toBe(1);
});

test("two tenants with the same addresses at both ends never see each other's packets", async () => {
  const cloud = await newSite();
  const { api, lab } = cloud;
  const [peer, twin] = [await cloud.addPeer(2), await cloud.addPeer(3)];
  for (const [namespace, address] of [
    ['peer-3', '10.2.0.1/24'],
    ['host-3', '10.2.0.10/24'],
  ]) {
    await run('ip', ['address', 'add', address, 'dev', namespace === 'peer-3' ? 'eth1' : 'eth0'], { namespace });
  }
  await cloud.tunnelTo(peer);
  const subnetIds = await cloud.addOverlay(lab.hosts[1], 'twin');
  await api.request('PUT', `agents/${(await cloud.agentOn(lab.hosts[1])).id}`, { agent: { admin_state_up: false } });
  const site = await createSite(api, 'twin', cloud.wan.id, subnetIds);
  await twin.configure({ ...cloud.farSide(peer), gateway: site.service.external_v4_ip });
  await cloud.active(await cloud.connect(twin, { peerCidrs: [peer.cidr], subnetIds: [subnetIds[0]] }, site));
  expect(await cloud.hostsOf(site.routerId)).toEqual(await cloud.hostsOf());

  const seen = () =>
    Promise.all(['host-2', 'host-3', 'host-a', 'twin'].map(async (name) => (await echoesIn(name)) > 0));
  await reaches('twin', '10.2.0.10').toBe(1);
  await reaches('host-2', '10.1.0.10').toBe(1);
  expect(await seen()).toEqual([false, true, true, false]);
});

test('a transit network is for nothing else, and OVN has no HA routers', async () => {
  const cloud = await newSite();
  const { api, site } = cloud;
  const [{ id, network_id }] = await api.list(subnet, 'cidr=169.254.0.0/28');
  for (const attempt of [
    () => api.create(port, { network_id }),
    () => api.create(subnet, { network_id, cidr: '10.7.0.0/24', ip_version: 4 }),
    () => api.update(subnet, id, { allocation_pools: [] }),
    () => api.update(network, network_id, { shared: true }),
    () => api.create(endpointGroup, { type: 'subnet', endpoints: [id] }),
    () => api.create(vpnService, { router_id: site.routerId, subnet_id: id }),
    () => api.update(router, site.routerId, { routes: [{ destination: '10.7.0.0/24', nexthop: '169.254.0.2' }] }),
    () => api.create(router, { ha: true }),
  ]) {
    await expect(attempt()).rejects.toMatchObject({ status: 400 });
  }
});

test('`culvert up --provider ovn` runs a tunnel on one box', async () => {
  const cloud = await newCloud({ provider: 'ovn', hosts: 1, agents: 0 });
  const { lab } = cloud;
  const [host] = lab.hosts;
  await deleteEverything(cloud.api);
  await expect.poll(() => cloud.nbctl('show')).toBe('');
  await lab.servers[0].service.stop();
  const stateDir = join(host.machine.dir, 'state');
  const files = [lab.configFile, host.configFile].flatMap((file) => ['--config-file', file]);
  const argv = [
    process.execPath,
    BIN,
    'up',
    '--provider',
    'ovn',
    ...files,
    '--state-dir',
    stateDir,
    '--listen',
    '100.127.0.1:9696',
  ];
  const box = new Service({
    name: 'box',
    command: host.machine.command(argv),
    logPath: join(cloud.dir, 'box.log'),
    ready: /is ready/,
  });
  onTestFinished(() => box.kill());
  await box.start();
  const { stdout } = await culvert(['token', '--state-dir', stateDir, '--project', 'a', '--role', 'admin']);
  cloud.api = new Client('http://100.127.0.1:9696', stdout.trim());
  await cloud.addWan();
  await cloud.addOverlay(host);
  await cloud.addSite();
  const peer = await cloud.addPeer(2);
  await cloud.tunnelTo(peer);
  await reaches('host-a', peer.host).toBe(1);
  await prove(cloud, peer);
});
