import { describe, expect, test } from 'vitest';
import { addSubnet, NOTHING, newServer, newSite } from '../support/api.js';

const addressesOf = (port) => port.fixed_ips.map((each) => each.ip_address);

describe('networks', () => {
  const flat = { 'provider:network_type': 'flat', 'provider:physical_network': 'public' };

  test.each([{ shared: true }, { 'router:external': true }, flat])(
    'only an admin makes one with %j',
    async (attributes) => {
      const { admin, member, refuses, beat } = await newServer();
      await beat('host-1');
      await refuses(() => member.post('networks', attributes), 403, 'PolicyNotAuthorized');
      expect(await admin.create('networks', attributes)).toMatchObject(attributes);
    },
  );

  test('a flat one needs a mapped bridge of its own', async () => {
    const { admin, refuses, beat } = await newServer();
    await refuses(() => admin.post('networks', flat), 400, 'InvalidInput', '--bridge-mapping');
    await beat('host-1');
    await refuses(
      () => admin.post('networks', { 'provider:network_type': 'flat' }),
      400,
      'InvalidInput',
      'provider:physical_network',
    );
    await admin.create('networks', flat);
    await refuses(() => admin.post('networks', flat), 409, 'FlatNetworkInUse');
  });

  test('others see an external one, without its provider, and cannot change or join it', async () => {
    const { admin, member, refuses, external } = await newSite();
    expect(await member.get(`networks/${external.id}`)).not.toHaveProperty('provider:network_type');
    await refuses(() => member.put('networks', external.id, { name: 'x' }), 403, 'PolicyNotAuthorized');
    await refuses(() => member.post('ports', { network_id: external.id }), 403, 'PolicyNotAuthorized');
    await refuses(
      () => member.post('subnets', { network_id: external.id, cidr: '10.0.0.0/24', ip_version: 4 }),
      403,
      'PolicyNotAuthorized',
    );
    await refuses(() => admin.put('networks', external.id, { 'router:external': false }), 409, 'ExternalNetworkInUse');
    await refuses(() => admin.send('DELETE', `networks/${external.id}`), 409, 'NetworkInUse');
  });

  test('guests of a shared one get addresses, and choose none', async () => {
    const { admin, member, refuses } = await newServer();
    const network_id = (await admin.create('networks', { shared: true })).id;
    const subnet = await addSubnet(admin, '10.0.0.0/24', { network_id });
    const [port, router] = [await member.create('ports', { network_id }), await member.create('routers')];
    await refuses(
      () => member.put('ports', port.id, { fixed_ips: [{ ip_address: '10.0.0.1' }] }),
      403,
      'PolicyNotAuthorized',
    );
    await refuses(
      () => member.act(router.id, 'add_router_interface', { subnet_id: subnet.id }),
      403,
      'PolicyNotAuthorized',
    );
    await refuses(() => admin.put('networks', network_id, { shared: false }), 409, 'InvalidSharedSetting');
  });

  test('deleting one takes its subnets along', async () => {
    const { member } = await newServer();
    await member.remove('networks', (await addSubnet(member, '10.0.0.0/24')).network_id);
    expect(await member.get('subnets')).toEqual([]);
  });
});

describe('subnets', () => {
  test.each([
    ['10.0.0.9/24', undefined, '10.0.0.0/24', '10.0.0.1', [['10.0.0.2', '10.0.0.254']]],
    ['10.0.0.0/24', null, '10.0.0.0/24', null, [['10.0.0.1', '10.0.0.254']]],
    [
      '10.0.0.0/24',
      '10.0.0.9',
      '10.0.0.0/24',
      '10.0.0.9',
      [
        ['10.0.0.1', '10.0.0.8'],
        ['10.0.0.10', '10.0.0.254'],
      ],
    ],
    ['FD00:0::/64', 'FE80::1', 'fd00::/64', 'fe80::1', [['fd00::1', 'fd00::ffff:ffff:ffff:ffff']]],
  ])('%s with gateway %s is laid out', async (given, gateway, cidr, gateway_ip, pools) => {
    const { member } = await newServer();
    const allocation_pools = pools.map(([start, end]) => ({ start, end }));
    expect(await addSubnet(member, given, { gateway_ip: gateway })).toMatchObject({
      cidr,
      gateway_ip,
      allocation_pools,
    });
  });

  const pools = (...ranges) => ({
    allocation_pools: ranges.map(([start, end]) => ({ start: `10.0.${start}`, end: `10.0.${end}` })),
  });
  test.each([
    [{ ip_version: 6 }, 400, 'InvalidInput'],
    [{ cidr: '127.0.0.0/24' }, 400, 'InvalidInput'],
    [{ cidr: '10.9.0.0/16' }, 400, 'InvalidInput'],
    [{ gateway_ip: '10.0.0.255' }, 400, 'InvalidInput'],
    [pools(['0.9', '0.8']), 400, 'InvalidAllocationPool'],
    [pools(['0.9', '1.8']), 400, 'OutOfBoundsAllocationPool'],
    [pools(['0.2', '0.8'], ['0.8', '0.9']), 409, 'OverlappingAllocationPools'],
    [pools(['0.1', '0.8']), 409, 'GatewayConflictWithAllocationPools'],
    [{ network_id: NOTHING }, 404, 'NetworkNotFound'],
  ])('%j is refused', async (changes, status, type) => {
    const { member, refuses } = await newServer();
    const { network_id } = await addSubnet(member, '10.9.9.0/24');
    await refuses(
      () => member.post('subnets', { network_id, cidr: '10.0.0.0/24', ip_version: 4, ...changes }),
      status,
      type,
    );
  });

  test('one that a router uses keeps its gateway, and stays', async () => {
    const { member, refuses, subnet } = await newSite();
    await refuses(() => member.put('subnets', subnet.id, { gateway_ip: null }), 409, 'GatewayIpInUse');
    await refuses(() => member.send('DELETE', `subnets/${subnet.id}`), 409, 'SubnetInUse');
  });
});

describe('ports', () => {
  test('get one address of each family, from the next subnet when one is full, until none is left', async () => {
    const { member, refuses } = await newServer();
    const { network_id } = await addSubnet(member, '10.0.0.0/30');
    for (const cidr of ['10.0.1.0/30', 'fd00::/64']) await addSubnet(member, cidr, { network_id });
    const first = await member.create('ports', { network_id });
    expect(addressesOf(first)).toEqual(['10.0.0.2', 'fd00::2']);
    expect(addressesOf(await member.create('ports', { network_id }))).toEqual(['10.0.1.2', 'fd00::3']);
    await refuses(() => member.post('ports', { network_id }), 409, 'IpAddressGenerationFailure');
    await member.remove('ports', first.id);
    expect(addressesOf(await member.create('ports', { network_id }))).toEqual(['10.0.0.2', 'fd00::2']);
  });

  test('made at once have distinct addresses', async () => {
    const { member } = await newServer();
    const { network_id } = await addSubnet(member, '10.0.0.0/24');
    const ports = await Promise.all(Array.from({ length: 50 }, () => member.create('ports', { network_id })));
    expect(new Set(ports.flatMap(addressesOf)).size).toBe(50);
  });

  test('get the addresses that they ask for, and are found by them', async () => {
    const { member, refuses } = await newServer();
    const { network_id, id: subnet_id } = await addSubnet(member, '10.0.0.0/24');
    const port = await member.create('ports', { network_id, fixed_ips: [{ subnet_id }, { ip_address: '10.0.0.2' }] });
    expect(addressesOf(port)).toEqual(['10.0.0.3', '10.0.0.2']);
    await member.create('ports', { network_id });
    expect(await member.get(`ports?fixed_ips=ip_address=10.0.0.3&fixed_ips=subnet_id=${subnet_id}`)).toEqual([port]);
    const cases = [
      [{ fixed_ips: [{ ip_address: '10.0.0.2' }] }, 409, 'IpAddressAlreadyAllocated'],
      [{ fixed_ips: [{ ip_address: '10.0.1.2' }] }, 400, 'InvalidIpForNetwork'],
      [{ fixed_ips: [{ subnet_id, ip_address: '10.0.0.255' }] }, 400, 'InvalidIpForSubnet'],
      [{ mac_address: port.mac_address.toUpperCase() }, 409, 'MacAddressInUse'],
    ];
    for (const [changes, status, type] of cases)
      await refuses(() => member.post('ports', { network_id, ...changes }), status, type);
    expect(addressesOf(await member.update('ports', port.id, { fixed_ips: [{ subnet_id }] }))).toEqual(['10.0.0.3']);
  });

  test("cannot be made into a router's, or taken from one", async () => {
    const { member, other, refuses, router } = await newSite();
    const { network_id } = await addSubnet(other, '10.6.0.0/24');
    const claim = { device_id: router.id, device_owner: 'network:router_interface' };
    await refuses(() => other.post('ports', { network_id, ...claim }), 400, 'InvalidInput', 'device_owner');
    const plain = await other.create('ports', { network_id });
    await refuses(() => other.put('ports', plain.id, claim), 400, 'InvalidInput', 'device_owner');
    const [port] = await member.get(`ports?device_id=${router.id}`);
    await refuses(() => member.send('DELETE', `ports/${port.id}`), 409, 'ServicePortInUse');
    await refuses(() => member.put('ports', port.id, { device_owner: '' }), 409, 'ServicePortInUse');
  });
});

describe('routers', () => {
  test('attach by subnet or by port, and never to overlapping subnets', async () => {
    const { member, other, refuses, router, subnet } = await newSite();
    const attach = (body) => member.act(router.id, 'add_router_interface', body);
    const second = await addSubnet(member, '10.5.0.0/24');
    const port = await member.create('ports', { network_id: second.network_id });
    expect((await attach({ port_id: port.id })).json).toMatchObject({
      id: router.id,
      port_id: port.id,
      subnet_id: second.id,
    });
    await refuses(() => attach({ port_id: port.id }), 409, 'PortInUse');
    await refuses(() => attach({ subnet_id: subnet.id }), 400, 'BadRequest', 'already');
    await refuses(() => attach({}), 400, 'BadRequest', 'subnet_id');
    for (const cidr of ['10.1.0.128/25', '198.51.0.0/16']) {
      const { id } = await addSubnet(member, cidr);
      await refuses(() => attach({ subnet_id: id }), 400, 'BadRequest', 'overlap');
    }
    const foreign = await addSubnet(other, '10.7.0.0/24');
    await refuses(() => attach({ subnet_id: foreign.id }), 404, 'SubnetNotFound');

    const detach = (body) => member.act(router.id, 'remove_router_interface', body);
    await refuses(() => detach({ port_id: port.id, subnet_id: subnet.id }), 400, 'SubnetMismatchForPort');
    expect((await detach({ subnet_id: second.id })).status).toBe(200);
    await refuses(() => detach({ subnet_id: second.id }), 404, 'RouterInterfaceNotFoundForSubnet');
    await refuses(() => detach({ port_id: port.id }), 404, 'RouterInterfaceNotFound');
  });

  test('have routes only through their own links, which then stay', async () => {
    const { member, refuses, router, subnet } = await newSite();
    const route = { destination: '10.8.0.0/16', nexthop: '10.1.0.9' };
    for (const nexthop of ['10.4.0.9', '10.1.0.1', 'fd00::1']) {
      await refuses(
        () => member.put('routers', router.id, { routes: [{ ...route, nexthop }] }),
        400,
        'InvalidRoutes',
        nexthop,
      );
    }
    const edit = async (verb) =>
      (await member.act(router.id, `${verb}_extraroutes`, { router: { routes: [route] } })).json.router.routes;
    expect([await edit('add'), await edit('add')]).toEqual([[route], [route]]);
    await refuses(
      () => member.act(router.id, 'remove_router_interface', { subnet_id: subnet.id }),
      409,
      'RouterInterfaceInUseByRoute',
    );
    expect([await edit('remove'), await edit('remove')]).toEqual([[], []]);
  });

  test('have a gateway only on an external network, whose details are for admins', async () => {
    const { admin, member, refuses, external, subnet } = await newSite();
    const create = (user, gateway) =>
      user.post('routers', { external_gateway_info: { network_id: external.id, ...gateway } });
    await refuses(() => create(member, { network_id: subnet.network_id }), 400, 'BadRequest', 'external');
    const details = { enable_snat: false, external_fixed_ips: [{ ip_address: '198.51.100.77' }] };
    for (const [field, value] of Object.entries(details))
      await refuses(() => create(member, { [field]: value }), 403, 'PolicyNotAuthorized', field);
    const { router } = (await create(admin, details)).json;
    expect(router.external_gateway_info).toMatchObject(details);
    await admin.remove('routers', router.id);
    expect(await admin.get(`ports?device_id=${router.id}`)).toEqual([]);
  });
});

test("one request cannot take a network's whole pool", async () => {
  const { admin, member, refuses } = await newServer();
  const { id: network_id } = await admin.create('networks', { 'router:external': true, shared: true });
  const { id: subnet_id } = await addSubnet(admin, '198.51.100.0/24', { network_id });
  const many = (count) => Array.from({ length: count }, () => ({ subnet_id }));
  const gateway = { external_gateway_info: { network_id, external_fixed_ips: many(2) } };
  await refuses(() => member.post('routers', gateway), 403, 'PolicyNotAuthorized', 'several addresses');
  await refuses(() => member.post('ports', { network_id, fixed_ips: many(17) }), 400, 'InvalidInput', 'at most 16');
  expect((await admin.create('routers', gateway)).external_gateway_info.external_fixed_ips).toHaveLength(2);
});
