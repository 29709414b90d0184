// What routes can and cannot keep inside the tunnels, on stock Neutron's OVN. Each test goes on from the last.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { createNet } from '../../dist/lab/provisioning.js';
import { ip } from '../../dist/linux/ip.js';
import { router } from '../../dist/model/network.js';
import { endpointGroup, siteConnection } from '../../dist/model/vpn.js';
import { Beside, OPTIONS } from './support/beside.js';
import { Probes } from './support/probes.js';
import { PSK, Stock } from './support/stock.js';

const probes = new Probes();
let stock: Stock;
let beside: Beside;
let site: Awaited<ReturnType<Stock['addSite']>>;
let peer: Awaited<ReturnType<Stock['addPeer']>>;
let uplink: Awaited<ReturnType<Stock['addUplinkHost']>>;
let routerAddress: string;
let connection: { id: string };

const fromMachine = (to, answer, options) => probes.answers(site.machine.namespace, to, answer, options);
/** With many flows, as OVN shares them between equal routes. */
const isTunnelled = (to) => fromMachine(to, `far from ${site.machine.address}`, { flows: 32 });
const show = () => beside.member.show(siteConnection, connection.id);
const routesToTunnels = async () =>
  (await stock.admin.show(router, site.routerId)).routes
    .flatMap(({ destination, nexthop }) => (nexthop === '169.254.0.2' ? destination : []))
    .sort();
const editRoutes = (edit, destinations) =>
  beside.member.request('PUT', `routers/${site.routerId}/${edit}_extraroutes`, {
    router: { routes: destinations.map((destination) => ({ destination, nexthop: uplink.address })) },
  });

async function setPeerCidrs(...endpoints) {
  await peer.configure({ gateway: site.gateway, psk: PSK, children: [[endpoints.join(), site.cidr]] });
  const { id } = await beside.member.create(endpointGroup, { type: 'cidr', endpoints });
  await beside.member.update(siteConnection, connection.id, { peer_ep_group_id: id });
}

beforeAll(async () => {
  stock = await Stock.up(OPTIONS);
  beside = await new Beside(stock).prepare('[culvert]\nneutron_check_interval = 3\n');
  await beside.startServer();
  await beside.startProxy();
  await beside.startAgent(1);
  site = await stock.addSite(1, { api: beside.member, node: 'host2' });
  [peer, uplink] = [await stock.addPeer(1), await stock.addUplinkHost()];
  routerAddress = await stock.externalAddressOf(site);
  await probes.listen('machine', site.machine.namespace);
  await probes.listen('far', peer.hostNamespace);
  await probes.listen('uplink', uplink.namespace);
});
afterAll(async () => {
  probes.stop();
  await stock?.release();
});

test("under a peer CIDR that covers the LAN, traffic that is not the peer's fares as without a connection", async () => {
  const inbound = () => probes.inject(uplink, { to: site.machine.address, via: routerAddress });
  await fromMachine(uplink.address, `uplink from ${routerAddress}`);
  const before = await inbound();
  const covering = '10.0.0.0/8';
  connection = await stock.connect(site, peer, { peerCidrs: [covering] }, { children: [[covering, site.cidr]] });
  await stock.becomes(beside.member, connection, 'ACTIVE');
  await isTunnelled(peer.host);
  await fromMachine(uplink.address, `uplink from ${routerAddress}`);
  expect(await inbound()).toEqual(before);
});

test('a subnet that is attached within the peer CIDR is routed locally, and the agent hears of it', async () => {
  const { id, subnetIds } = await createNet(beside.member, {}, ['10.7.0.0/24']);
  const act = (action) =>
    beside.member.request('PUT', `routers/${site.routerId}/${action}`, { subnet_id: subnetIds[0] });
  const gatewayRoutes = () => stock.run('host1', 'ip', '-n', `qvpn-${site.routerId}`, 'route');
  await act('add_router_interface');
  const neighbour = await stock.addMachine('neighbour', 'host2', id);
  await probes.answers(neighbour.namespace, site.machine.address, `machine from ${neighbour.address}`);
  await expect.poll(gatewayRoutes).toContain('10.7.0.0/24');
  await act('remove_router_interface');
  await expect.poll(gatewayRoutes).not.toContain('10.7.0.0/24');
});

test("the VPN gateway drops the uplink's forged packets, but Neutron's router cannot tell them from real ones", async () => {
  const [asLocal, asPeer] = [
    { from: '10.1.0.77', to: peer.host },
    { from: '10.101.0.77', to: site.machine.address },
  ];
  await isTunnelled(peer.host);
  expect({
    localToGateway: await probes.inject(uplink, { ...asLocal, via: site.gateway }),
    peerToGateway: await probes.inject(uplink, { ...asPeer, via: site.gateway }),
    honestToGateway: await probes.inject(uplink, { to: site.machine.address, via: site.gateway }),
    honestToRouter: await probes.inject(uplink, { to: peer.host, via: routerAddress }),
    localToRouter: await probes.inject(uplink, { ...asLocal, via: routerAddress }),
    peerToRouter: await probes.inject(uplink, { ...asPeer, via: routerAddress }),
  }).toEqual({
    localToGateway: [],
    peerToGateway: [],
    honestToGateway: [],
    honestToRouter: [],
    // The two limits that docs/beside-neutron.md names.
    localToRouter: ['far'],
    peerToRouter: ['machine'],
  });
});

test('a machine with a distributed floating IP uses the tunnel', async () => {
  const floating = await stock.addFloatingIp(site.machine);
  const nat = ['--bare', '--columns=external_mac', 'find', 'NAT', `external_ip=${floating.address}`];
  await expect.poll(() => stock.run('ctl', 'ovn-nbctl', ...nat)).toMatch(/^fa:16:3e/);
  await fromMachine(uplink.address, `uplink from ${floating.address}`);
  await isTunnelled(peer.host);
  await probes.answers(peer.hostNamespace, site.machine.address, `machine from ${peer.host}`);
  await floating.remove();
});

test("a tenant's longer route is beaten, and one to a single address is named until it is removed", async () => {
  await ip(uplink.namespace, [['address', 'add', `${peer.host}/32`, 'dev', 'lo']]);
  await editRoutes('add', [peer.cidr]);
  await expect.poll(routesToTunnels).toEqual(['10.0.0.0/8', '10.101.0.0/25', '10.101.0.128/25']);
  await isTunnelled(peer.host);
  await editRoutes('add', [`${peer.host}/32`]);
  await expect.poll(show).toMatchObject({
    status: 'DOWN',
    status_reason: 'not_routed',
    status_detail: expect.stringContaining(`${peer.host}/32 via ${uplink.address}`),
  });
  await editRoutes('remove', [peer.cidr, `${peer.host}/32`]);
  await stock.becomes(beside.member, connection, 'ACTIVE');
  await expect.poll(routesToTunnels).toEqual(['10.0.0.0/8']);
  await isTunnelled(peer.host);
});

test('a router with no room swaps one route for another, and says which peer CIDR does not fit', async () => {
  const filling = Array.from({ length: 29 }, (_, n) => `172.16.${n}.0/24`);
  await editRoutes('add', filling);
  await peer.addAddress('10.102.0.1');
  await setPeerCidrs(peer.cidr, '10.102.0.0/24');
  await expect.poll(routesToTunnels).toEqual([peer.cidr]);
  await expect
    .poll(show)
    .toMatchObject({ status_reason: 'not_routed', status_detail: expect.stringMatching(/no more routes.*10\.102\./) });
  await isTunnelled(peer.host);
  await editRoutes('remove', filling);
  await stock.becomes(beside.member, connection, 'ACTIVE');
  expect(await routesToTunnels()).toEqual([peer.cidr, '10.102.0.0/24']);
});

test('a peer CIDR of 0.0.0.0/0 takes every flow, also those for the external subnet', async () => {
  const elsewhere = ['11.0.0.1', '198.18.0.1', uplink.address];
  for (const address of elsewhere) {
    await ip(peer.hostNamespace, [['address', 'add', `${address}/32`, 'dev', 'lo']]);
    await ip(peer.namespace, [['route', 'add', address, 'via', peer.host]]);
  }
  await setPeerCidrs('0.0.0.0/0');
  await expect.poll(routesToTunnels).toEqual(['0.0.0.0/1', '128.0.0.0/1', '203.0.113.0/25', '203.0.113.128/25']);
  await stock.becomes(beside.member, connection, 'ACTIVE');
  for (const to of elsewhere) await isTunnelled(to);
});
