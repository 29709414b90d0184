// What the server makes of the engines: flavors, what hosts can run, and what no engine can.
import { expect, test } from 'vitest';
import { reportStatus } from '../../src/contract/methods.js';
import { FLAVOR_IDS, firstUnsupported } from '../../src/model/engines.js';
import { addSubnet, CONNECTIONS, NOTHING, newSite } from '../support/api.js';

const BOTH = { engines: ['strongswan', 'libreswan'] };

function offer(name, lacking = {}) {
  const lacks = { ikepolicy: [], ipsecpolicy: [], pfs_apart: [], ...lacking };
  return { name, version: '1', lacks: { v1: lacks, v2: lacks } };
}

const NO_AH = { engines: [offer('strongswan', { ipsecpolicy: ['ah'] })] };

async function twoHosts(first, second) {
  const site = await newSite(BOTH);
  await site.beat('host-1', first);
  await site.beat('host-2', second);
  const host = async () => (await site.admin.get(`routers/${site.router.id}/vpn-agents`))[0].host;
  const { id: ah } = await site.member.create('vpn/ipsecpolicies', { transform_protocol: 'ah' });
  return { ...site, host, ah };
}

test('each engine of the server is a service provider and a flavor', async () => {
  const { reader } = await newSite(BOTH);
  expect(await reader.get('service-providers')).toMatchObject([
    { name: 'strongswan', default: true },
    { name: 'libreswan', default: false },
  ]);
  const [flavor] = await reader.get('flavors?name=libreswan');
  expect(flavor).toMatchObject({ id: FLAVOR_IDS.libreswan, service_type: 'VPN', enabled: true });
  expect(await reader.get(`flavors/${flavor.id}`)).toEqual(flavor);
  expect(await reader.send('GET', 'flavors/libreswan')).toMatchObject({ status: 404, type: 'FlavorNotFound' });
});

test('a flavor must be offered, and be that of the other services of the router', async () => {
  const service =
    ({ member, router }, flavor_id) =>
    () =>
      member.send('POST', 'vpn/vpnservices', { vpnservice: { router_id: router.id, flavor_id } });
  const [plain, both] = [await newSite(), await newSite(BOTH)];
  for (const id of [NOTHING, FLAVOR_IDS.libreswan]) await plain.refuses(service(plain, id), 404, 'FlavorNotFound', id);
  await both.refuses(service(both, FLAVOR_IDS.libreswan), 409, 'RouterInUse', 'no flavor_id');
});

test('a service with a flavor takes its router to a host that has the engine, and the agent is told which', async () => {
  const site = await twoHosts(
    { engines: [offer('strongswan')] },
    { engines: [offer('strongswan'), offer('libreswan')] },
  );
  await site.member.send('DELETE', `vpn/vpnservices/${site.service.id}`);
  const flavor_id = FLAVOR_IDS.libreswan;
  const { id } = await site.member.create('vpn/vpnservices', { router_id: site.router.id, flavor_id });
  expect(await site.host()).toBe('host-2');
  await site.connect({ vpnservice_id: id });
  expect((await site.fetch('host-2', site.router.id)).vpnservices).toMatchObject([{ flavor_id }]);
});

test('a connection takes its router to a host that can run it, once it is enabled', async () => {
  const site = await twoHosts(NO_AH, { engines: [offer('strongswan')] });
  await site.connect();
  const { id } = await site.connect({ ipsecpolicy_id: site.ah, admin_state_up: false });
  expect(await site.host()).toBe('host-1');
  await site.member.send('PUT', `${CONNECTIONS}/${id}`, { ipsec_site_connection: { admin_state_up: true } });
  expect(await site.host()).toBe('host-2');
});

test('it does not if no host is better, or if a neighbour is up', async () => {
  const alike = await twoHosts(NO_AH, NO_AH);
  await alike.connect({ ipsecpolicy_id: alike.ah });
  expect(await alike.host()).toBe('host-1');

  const busy = await twoHosts(NO_AH, { engines: [offer('strongswan')] });
  const { id } = await busy.connect();
  const { epoch } = await busy.fetch('host-1', busy.router.id);
  const status = [{ id: busy.service.id, status: 'ACTIVE', ipsec_site_connections: { [id]: { status: 'ACTIVE' } } }];
  await busy.ask(reportStatus, {
    host: 'host-1',
    router_id: busy.router.id,
    router_status: 'ACTIVE',
    epoch,
    sequence: 1,
    status,
  });
  await busy.connect({ ipsecpolicy_id: busy.ah });
  expect(await busy.host()).toBe('host-1');
});

test('a router that needs a new host gets one that can run its connections, though another asks first', async () => {
  const site = await twoHosts({ engines: [offer('strongswan')] }, NO_AH);
  await site.connect({ ipsecpolicy_id: site.ah });
  await site.beat('host-3', { engines: [offer('strongswan')] });
  const [{ id }] = await site.admin.get('agents?host=host-1');
  await site.admin.send('PUT', `agents/${id}`, { agent: { admin_state_up: false } });
  await site.admin.send('DELETE', `agents/${id}/vpn-routers/${site.router.id}`);
  await site.beat('host-0', NO_AH);
  expect(await site.host()).toBe('host-3');
});

test.each([
  [{ ipsecpolicy: ['sha256'] }, {}, 'auth_algorithm sha256 in an IPsec policy'],
  [{ ipsecpolicy: ['sha256'] }, { encryption_algorithm: 'aes-128-gcm-16' }, undefined],
  [{ ipsecpolicy: ['aes-128'] }, { transform_protocol: 'ah' }, undefined],
  [{ ikepolicy: ['group14'] }, {}, 'pfs group14 in an IKE policy'],
  [{ pfs_apart: ['group14', 'group5'] }, {}, undefined],
  [{ pfs_apart: ['group5'] }, { pfs: 'group5' }, 'pfs group5 in an IPsec policy beside group14 in the IKE policy'],
])('a host that lacks %j holds against the IPsec policy %j: %s', (lacking, changes, complaint) => {
  const suite = { encryption_algorithm: 'aes-128', auth_algorithm: 'sha256', pfs: 'group14' };
  const ipsecpolicy = { ...suite, transform_protocol: 'esp', encapsulation_mode: 'tunnel', ...changes };
  const policies = { ikepolicy: { ...suite, ike_version: 'v2' }, ipsecpolicy };
  expect(firstUnsupported(offer('libreswan', lacking), policies)).toBe(complaint);
});

test('transport mode is refused unless the peer itself is the only peer CIDR', async () => {
  const { member, usual, refuses, group, connect } = await newSite();
  const { id: ipsecpolicy_id } = await member.create('vpn/ipsecpolicies', { encapsulation_mode: 'transport' });
  const send = (method, path, ipsec_site_connection) => () => member.send(method, path, { ipsec_site_connection });
  await refuses(send('POST', CONNECTIONS, { ...usual, ipsecpolicy_id }), 400, 'IpsecValidationFailure', 'transport');
  const { id } = await connect({ ipsecpolicy_id, peer_ep_group_id: await group('cidr', '203.0.113.10/32') });
  const moved = send('PUT', `${CONNECTIONS}/${id}`, { peer_address: '203.0.113.11' });
  await refuses(moved, 400, 'IpsecValidationFailure', 'transport');
});

test.each(['a"b', '@a=b', '@~00', '@#zz', '@[a]', '@@nobody', 'C=CH, O=Acme, Inc.', '😀'.repeat(101)])(
  'the identity %s is refused, as a daemon would read it as something else',
  async (peer_id) => {
    const { member, usual, refuses } = await newSite();
    const request = () => member.send('POST', CONNECTIONS, { ipsec_site_connection: { ...usual, peer_id } });
    await refuses(request, 400, 'HTTPBadRequest', 'peer_id');
  },
);

test('a connection that was stored before those rules can still be sent back unchanged, and disabled', async () => {
  const { member, cloud, connect, usual } = await newSite();
  const { id } = await connect();
  await cloud.store.write(async (db) => {
    await db.updateTable('ipsec_site_connections').set({ peer_id: 'a"b' }).execute();
    await db.updateTable('ipsecpolicies').set({ encapsulation_mode: 'transport' }).execute();
  });
  const ipsec_site_connection = { peer_id: 'a"b', peer_address: usual.peer_address, admin_state_up: false };
  expect(await member.send('PUT', `${CONNECTIONS}/${id}`, { ipsec_site_connection })).toMatchObject({ status: 200 });
});

test('routers whose connections are posted at once are spread over the hosts that can run them', async () => {
  const { member, admin, beat, usual, group } = await newSite(BOTH);
  const flat = { 'provider:network_type': 'flat', 'provider:physical_network': 'public' };
  const external = await admin.create('networks', { 'router:external': true, ...flat });
  await addSubnet(admin, '192.0.2.0/24', { network_id: external.id });
  await beat('host-1', NO_AH);
  const { id: ipsecpolicy_id } = await member.create('vpn/ipsecpolicies', { transform_protocol: 'ah' });
  const [routers, allDesired] = [[], []];
  for (const number of [11, 12]) {
    const subnet = await addSubnet(member, `10.${number}.0.0/24`);
    const router = await member.create('routers', { external_gateway_info: { network_id: external.id } });
    await member.act(router.id, 'add_router_interface', { subnet_id: subnet.id });
    const { id: vpnservice_id } = await member.create('vpn/vpnservices', { router_id: router.id });
    routers.push(router);
    allDesired.push({ ...usual, vpnservice_id, ipsecpolicy_id, local_ep_group_id: await group('subnet', subnet.id) });
  }
  for (const host of ['host-2', 'host-3']) await beat(host, { engines: [offer('strongswan')] });
  await Promise.all(allDesired.map((desired) => member.create(CONNECTIONS, desired)));
  const agents = await Promise.all(routers.map(({ id }) => admin.get(`routers/${id}/vpn-agents`)));
  expect(agents.map(([{ host }]) => host).sort()).toEqual(['host-2', 'host-3']);
});
