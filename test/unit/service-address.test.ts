// An admin's choice of a service's external address. test/e2e/beside-neutron.test.ts has it beside Neutron.
import { expect, test } from 'vitest';
import { NewConnection } from '../../src/client/new-connection.js';
import { recordAgent } from '../../src/server/gateways/registration.js';
import { OVN_TRAITS } from '../../src/server/providers/ovn/provider.js';
import { reconcileInBuiltInCore } from '../../src/server/providers/ovn/reconcile.js';
import { addSubnet, newServer, newSite } from '../support/api.js';

const SERVICES = 'vpn/vpnservices';

/** The provider `ovn` as far as the store, with a router on a dual-stack uplink. */
async function newOvnSite({ agent = true } = {}) {
  const server = await newServer();
  const { cloud, admin, member } = server;
  cloud.provider = { ...cloud.provider, ...OVN_TRAITS, reconcile: reconcileInBuiltInCore };
  if (agent) await recordAgent(cloud, 'host-1', { provider: 'ovn', engine: 'strongswan', bridge_mappings: {} });
  const network_id = (await admin.create('networks', { 'router:external': true })).id;
  await addSubnet(admin, '198.51.100.0/24', {
    network_id,
    allocation_pools: [{ start: '198.51.100.2', end: '198.51.100.9' }],
  });
  await addSubnet(admin, '2001:db8::/64', { network_id });
  const router = await member.create('routers', { external_gateway_info: { network_id } });
  return { ...server, router, asking: (addresses) => ({ router_id: router.id, project_id: 'demo', ...addresses }) };
}

test('a service gets the address that an admin asks for, also when it is made again', async () => {
  const { admin, asking } = await newOvnSite();
  for (const [asked, given] of [
    [{ external_v4_ip: '198.51.100.77' }, ['198.51.100.77', '2001:db8::3']],
    [{ external_v4_ip: '198.51.100.77', external_v6_ip: '2001:DB8:0::77' }, ['198.51.100.77', '2001:db8::77']],
    [{ external_v6_ip: '2001:db8::77' }, ['198.51.100.3', '2001:db8::77']],
    [{ external_v4_ip: null }, ['198.51.100.3', '2001:db8::3']],
  ]) {
    const service = await admin.create(SERVICES, asking(asked));
    const [port] = await admin.get('ports?device_owner=network:vpn_router_gateway');
    expect([service.external_v4_ip, service.external_v6_ip]).toEqual(given);
    expect(port.fixed_ips.map((each) => each.ip_address)).toEqual(given);
    await admin.remove(SERVICES, service.id);
  }
});

test('an address that cannot be had is refused, and nothing is made', async () => {
  const { admin, member, asking, refuses } = await newOvnSite();
  const ask = (external_v4_ip) => () => admin.post(SERVICES, asking({ external_v4_ip }));
  await refuses(() => member.post(SERVICES, asking({ external_v6_ip: '2001:db8::7' })), 403, 'PolicyNotAuthorized');
  await refuses(ask('2001:db8::7'), 400, 'HTTPBadRequest', 'not an IPv4 address');
  await refuses(ask('198.51.100.2'), 409, 'IpAddressAlreadyAllocated', '198.51.100.2');
  await refuses(ask('198.51.100.1'), 409, 'IpAddressAlreadyAllocated', 'gateway_ip');
  for (const address of ['203.0.113.7', '198.51.100.255'])
    await refuses(ask(address), 400, 'InvalidIpForNetwork', address);

  const { id } = await member.create(SERVICES, asking());
  await refuses(ask('198.51.100.7'), 409, 'RouterInUse', 'has 198.51.100.3 and 2001:db8::3, not 198.51.100.7');
  expect((await ask('198.51.100.3')()).status).toBe(201);
  const change = () => admin.put(SERVICES, id, { external_v4_ip: '198.51.100.7' });
  await refuses(change, 400, 'HTTPBadRequest', 'cannot be changed');
});

test('with no agent, a request for an address leaves no service behind', async () => {
  const { admin, asking, refuses } = await newOvnSite({ agent: false });
  const ask = () => admin.post(SERVICES, asking({ external_v4_ip: '198.51.100.7' }));
  await refuses(ask, 409, 'RouterReschedulingFailed', 'Ask for the address again');
});

test("under l3 the refusal points to the router's own address", async () => {
  const { admin, router, refuses } = await newSite();
  const ask = () => admin.post(SERVICES, { router_id: router.id, external_v4_ip: '198.51.100.7' });
  await refuses(ask, 400, 'BadRequest', 'external_fixed_ips');
});

test('`connect` uses a service that is there only if it has the address', async () => {
  const { admin, member, router } = await newOvnSite();
  const subnet = await addSubnet(member, '10.1.0.0/24');
  await member.act(router.id, 'add_router_interface', { subnet_id: subnet.id });
  const request = async (...args) => {
    const { status, json, message } = await admin.send(...args);
    if (status >= 300) throw new Error(message);
    return json;
  };
  const connect = (external_v4_ip) =>
    new NewConnection(request).make({
      ...{ name: 'branch', router, subnetIds: [subnet.id], peerAddress: '203.0.113.10', peerCidrs: ['10.2.0.0/24'] },
      ...{ psk: 'secret', externalAddresses: { external_v4_ip } },
    });
  await connect('198.51.100.7');
  await connect('198.51.100.7');
  await expect(connect('198.51.100.8')).rejects.toThrow('not 198.51.100.8');
  expect(await admin.get(SERVICES)).toMatchObject([{ external_v4_ip: '198.51.100.7' }]);
});
