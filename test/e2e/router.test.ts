// The built-in network core, on real namespaces.
// Takes about 10 s.
import { expect, test } from 'vitest';
import { createNet, createSite } from '../../dist/lab/provisioning.js';
import { ping } from '../../dist/lab/topology.js';
import { run } from '../../dist/linux/run.js';
import { network, router } from '../../dist/model/network.js';
import { newWorld, reaches } from '../support/tunnels.js';

test('a router forwards between its subnets, and translates IPv4 unless told not to', async () => {
  const world = await newWorld();
  const internet = { namespace: 'internet' };
  await run('ip', ['route', 'add', '10.1.0.0/24', 'via', world.gateway], internet);
  await run('ip', ['route', 'add', 'fd00:1::/64', 'via', world.gateway6], internet);
  const sourceSeen = async (to) => {
    await reaches('host-a', to).toBe(1);
    const capture = await world.capture();
    await ping('host-a', to, 1);
    return /IP6? (\S+) >/.exec((await capture.stop()).clear[0])[1];
  };
  await reaches('host-a', '10.1.1.10').toBe(1);
  expect([await sourceSeen('203.0.113.1'), await sourceSeen('2001:db8:2::1')]).toEqual([world.gateway, 'fd00:1::10']);
  expect((await ping('internet', '10.1.0.10', 2, 0.3)).received).toBe(0);

  await world.api.update(router, world.site.routerId, {
    external_gateway_info: { network_id: world.wan.id, enable_snat: false },
  });
  await reaches('internet', '10.1.0.10').toBe(1);
  expect(await sourceSeen('203.0.113.1')).toBe('10.1.0.10');
});

test('a router that is given its ports one by one forwards', async () => {
  const world = await newWorld();
  const { api, subnets, site } = world;
  await api.request('PUT', `routers/${site.routerId}/remove_router_interface`, { subnet_id: subnets.b });
  const { id } = await api.create(router, {});
  await expect
    .poll(() => run('sh', ['-c', 'cat /proc/sys/net/ipv4/ip_forward'], { namespace: `qrouter-${id}` }))
    .toBe('1\n');
  await api.update(router, id, { external_gateway_info: { network_id: world.wan.id } });
  await api.request('PUT', `routers/${id}/add_router_interface`, { subnet_id: subnets.b });
  // Well before the periodic check.
  await expect.poll(async () => (await ping('host-b', '203.0.113.1', 1, 0.3)).received, { timeout: 30_000 }).toBe(1);
});

test('extra routes, the MTU and interfaces follow the API', async () => {
  const world = await newWorld();
  const { api, namespace, site } = world;
  for (const address of ['10.8.0.1/32', 'fd00:8::1/128'])
    await run('ip', ['address', 'add', address, 'dev', 'lo'], { namespace: 'host-a' });
  const routes = [
    { destination: '10.8.0.0/16', nexthop: '10.1.0.10' },
    { destination: 'fd00:8::/32', nexthop: 'fd00:1::10' },
    ...['10.1.0.10', '10.1.1.10'].map((nexthop) => ({ destination: '10.9.0.1/32', nexthop })),
  ];
  await api.update(router, site.routerId, { routes });
  await reaches('host-b', '10.8.0.1').toBe(1);
  await reaches(namespace, 'fd00:8::1').toBe(1);
  expect((await run('ip', ['route', 'show', '10.9.0.1'], { namespace })).match(/nexthop/g)).toHaveLength(2);

  await api.update(router, site.routerId, { routes: [] });
  await expect
    .poll(() => run('ip', ['route', 'show', 'table', 'all'], { namespace }))
    .not.toMatch(/10\.[89]\.0|fd00:8/);
  await api.update(network, world.wan.id, { mtu: 1400 });
  await expect.poll(() => run('ip', ['link'], { namespace })).toMatch(/qg-.* mtu 1400/);
  await api.request('PUT', `routers/${site.routerId}/remove_router_interface`, { subnet_id: world.subnets.b });
  await reaches('host-b', '10.1.1.1').toBe(0);
  await reaches('host-a', '203.0.113.1').toBe(1);
});

test("a private network is out of reach of the host and of another tenant's, whose addresses are the same", async () => {
  const world = await newWorld();
  const { routerId } = await createSite(
    world.api,
    'twin',
    world.wan.id,
    (await createNet(world.api, {}, ['10.1.0.0/24'])).subnetIds,
  );
  await reaches(`qrouter-${routerId}`, '10.1.0.1').toBe(1);
  await reaches(world.namespace, '10.1.0.10').toBe(1);
  expect((await ping(`qrouter-${routerId}`, '10.1.0.10', 2, 0.3)).received).toBe(0);
  expect(await run('ip', ['-br', 'link'])).not.toContain('brq');
});
