// A server beside a Neutron that fails at every step, and whose rows change under it. No daemon runs here.
import { randomUUID } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { call } from '../../src/contract/bus.js';
import { LocalBus } from '../../src/contract/local-bus.js';
import { Session } from '../../src/contract/login.js';
import { fetchRouter, listRouters, SERVER_TOPIC } from '../../src/contract/methods.js';
import { servicesOnHost, stockService, transitDetails, updateStatus } from '../../src/contract/stock.js';
import { createLog } from '../../src/runtime/log.js';
import { newKey, Sealer } from '../../src/runtime/sealer.js';
import { serveAgents } from '../../src/server/agent-calls.js';
import { createApp } from '../../src/server/api/app.js';
import { applyChange } from '../../src/server/change.js';
import { adoptRouter } from '../../src/server/neutron/adoption.js';
import { Neutron } from '../../src/server/neutron/client.js';
import { findDrift } from '../../src/server/neutron/drift.js';
import { Lease } from '../../src/server/neutron/leases.js';
import { besideNeutron } from '../../src/server/neutron/provider.js';
import { recordAgent } from '../../src/server/scheduling/enrolment.js';
import { Store } from '../../src/server/store/store.js';
import { CONNECTIONS, newDatabase } from '../support/api.js';
import { FakeNeutron } from '../support/fake-neutron.js';
import { FAULTS, startFaultyNeutron } from '../support/faulty-neutron.js';

const MAKER = { projectId: 'service', mark: 'ours' };
const HOST = 'host-1';
const SERVICES = 'vpn/vpnservices';
const ROUTE = { destination: '10.2.0.0/24', nexthop: '169.254.0.2' };
const GEAR = ['network:router_interface', 'network:vpn_namespace', 'network:vpn_router_gateway', 'vpn-transit-network'];

/** A tenant's router in Neutron, and a server with one live agent. */
async function newSite() {
  const fake = new FakeNeutron();
  const external = fake.add('networks', { project_id: 'admin', 'provider:physical_network': 'public' });
  fake.add('subnets', { network_id: external.id, cidr: '198.51.100.0/24', gateway_ip: '198.51.100.1' });
  const tenants = { project_id: 'demo' };
  const router = fake.add('routers', { ...tenants, external_gateway_info: { network_id: external.id } });
  fake.add('ports', { network_id: external.id, device_id: router.id, device_owner: 'network:router_gateway' });
  const lan = { network_id: fake.add('networks', tenants).id, cidr: '10.1.0.0/24', gateway_ip: '10.1.0.1' };
  const subnet = fake.add('subnets', { ...tenants, ...lan });
  const link = fake.attach(router, subnet);
  const before = new Set([...fake.ports, ...fake.networks]);

  const front = await startFaultyNeutron(fake.answer, { hangUp: true });
  const neutron = new Neutron({ url: front.url, transport: {}, sender: new Session(front.url, { password: 'p' }) });
  const log = createLog('silent');
  const southbound = {
    client: { connected: false, close() {} },
    pulses: { of: () => ({ alive: true, heardAt: 0 }) },
    agents: new Map(),
    withoutBus: new Map(),
  };
  const store = await Store.open(await newDatabase());
  let skewMs = 0;
  const cloud = {
    ...besideNeutron({ neutron, maker: async () => MAKER, checkIntervalMs: 1e9, patienceMs: 1e9, log }, southbound),
    ...{ store, log, sealer: new Sealer(newKey(), 'psk.key'), bus: new LocalBus(log), now: () => Date.now() + skewMs },
    settings: { engines: ['strongswan'], forbiddenAlgorithms: [], pendingTimeoutMs: 0, agentDownTimeMs: 75_000 },
  };
  const stop = cloud.provider.start(cloud);
  onTestFinished(async () => {
    await stop();
    front.close();
    await store.close();
  });
  serveAgents(cloud);
  await recordAgent(cloud, HOST, { provider: 'ovn', engine: 'stock', bridge_mappings: { public: 'br-ex' } });
  const identify = async (projectId) => ({ projectId, role: 'member' });
  const app = createApp(cloud, () => true, { keystone: { identify, loginUrl: () => '' } });
  const send = async (method, path, payload, as = 'demo') => {
    const answer = await app.inject({ method, url: `/v2.0/${path}`, payload, headers: { 'x-auth-token': as } });
    return { code: answer.statusCode, ...(answer.body && Object.values(answer.json())[0]) };
  };
  const policies = {
    ikepolicy_id: (await send('POST', 'vpn/ikepolicies', { ikepolicy: {} })).id,
    ipsecpolicy_id: (await send('POST', 'vpn/ipsecpolicies', { ipsecpolicy: {} })).id,
  };
  const peer = {
    peer_address: '203.0.113.10',
    peer_id: 'peer.example',
    psk: 'secret',
    peer_cidrs: [ROUTE.destination],
  };
  const unfinished = (db) =>
    db
      .selectFrom('neutron_routers')
      .select('router_id')
      .where((where) => where('failures', '>', 0).or('due_at', '<=', cloud.now()))
      .execute();

  /** Lets the time of any retry pass, and waits until the server has nothing left to do. */
  const settle = () =>
    expect
      .poll(
        async () => {
          const left = await store.read(unfinished);
          if (left.length > 0) {
            skewMs += 1000;
            await applyChange(cloud, (change) => change.claim('routers', router.id));
          }
          return left;
        },
        { interval: 5 },
      )
      .toEqual([]);
  return {
    ...{ fake, front, cloud, router, subnet, link, external, send, settle },
    ask: (method, args) => call(cloud.bus, SERVER_TOPIC, method, args),
    pass: (ms) => (skewMs += ms),
    addService: (as) => send('POST', SERVICES, { vpnservice: { router_id: router.id, subnet_id: subnet.id } }, as),
    connect: (vpnservice_id, changes) =>
      send('POST', CONNECTIONS, { ipsec_site_connection: { vpnservice_id, ...policies, ...peer, ...changes } }),
    /** What Neutron has beyond the tenant's own. */
    gear: () =>
      [...fake.ports, ...fake.networks]
        .filter((thing) => !before.has(thing))
        .map((thing) => thing.device_owner ?? thing.name.slice(0, -37))
        .sort(),
    portOf: (owner) => fake.ports.find((port) => port.device_owner === `network:vpn_${owner}`),
    async check() {
      await settle();
      await findDrift(cloud, neutron, MAKER);
      await settle();
    },
  };
}

test('a fault at any request of a create or a delete leaks nothing, and loses nothing', async () => {
  const site = await newSite();
  const { front, router, send } = site;
  const orAgain = async (request) => {
    const first = await request();
    if (first.code === 201) return first;
    // It is 401 where the token was the client's own.
    expect([401, 503]).toContain(first.code);
    return request();
  };
  /** Gives the methods of its requests. */
  const journey = async (step, fault) => {
    const methods = [];
    front.choose = ({ method, url }) =>
      url.startsWith('/v2.0') && methods.push(method) === step + 1 ? fault : undefined;
    const label = `${fault} at request ${step}`;
    const service = await orAgain(site.addService);
    const connection = await orAgain(() => site.connect(service.id));
    await site.settle();
    expect([site.gear(), router.routes], label).toEqual([GEAR, [ROUTE]]);
    expect(service.external_v4_ip, label).toBe(site.portOf('router_gateway').fixed_ips[0].ip_address);
    expect((await send('DELETE', `${CONNECTIONS}/${connection.id}`)).code, label).toBe(204);
    expect((await send('DELETE', `${SERVICES}/${service.id}`)).code, label).toBe(204);
    await site.settle();
    front.choose = () => undefined;
    if (front.late.length > 0) await front.finishLate().then(site.check);
    expect([site.gear(), router.routes, await send('GET', SERVICES)], label).toEqual([[], [], { code: 200 }]);
    expect(methods.length, label).toBeGreaterThan(step);
    return methods;
  };
  const faults = Object.keys(FAULTS);
  const methods = await journey(-1);
  expect(methods.filter((method) => method !== 'GET').length).toBeGreaterThan(10);
  for (const [step, method] of methods.entries()) {
    // To a request that changes nothing, the faults are all alike.
    for (const fault of method === 'GET' ? [faults[step % faults.length]] : faults) await journey(step, fault);
  }
});

test('drift is repaired, a detached subnet stops nothing, and a deleted router leaves nothing', async () => {
  const { fake, router, send, ask, ...site } = await newSite();
  const service = await site.addService();
  await site.connect(service.id);
  const fetch = () => ask(fetchRouter, { host: HOST, provider: 'ovn', router_id: router.id });
  const own = { destination: '10.3.0.0/24', nexthop: '10.1.0.9' };
  Object.assign(router, { routes: [own], revision_number: 99 });
  await site.check();
  expect(router.routes).toEqual([own, ROUTE]);

  fake.drop('ports', site.portOf('router_gateway').id);
  site.portOf('namespace')['binding:host_id'] = 'elsewhere';
  await site.check();
  const gateway = site.portOf('router_gateway');
  expect(gateway.fixed_ips).toMatchObject([{ ip_address: service.external_v4_ip }]);
  expect(site.portOf('namespace')['binding:host_id']).toBe(HOST);
  expect((await fetch()).routing.ports).toMatchObject([{ id: gateway.id }, { addresses: ['169.254.0.2/28'] }]);

  Object.assign(router, { routes: [ROUTE], revision_number: 200 });
  fake.drop('ports', site.link.id);
  site.pass(3_600_000);
  await site.check();
  expect((await fetch()).vpnservices).toMatchObject([{ ipsec_site_connections: [{ local_cidrs: ['10.1.0.0/24'] }] }]);

  fake.drop('routers', router.id);
  fake.ports = fake.ports.filter((port) => port.device_id !== router.id || port === gateway);
  await site.check();
  expect([site.gear(), await fetch()]).toEqual([[], null]);
  expect(await send('GET', `${SERVICES}/${service.id}`)).toMatchObject({ status: 'ERROR', external_v4_ip: null });
});

test("what stock VPNaaS made is left alone until it is adopted, and a tenant's look-alike always", async () => {
  const { fake, router, cloud, send, ask, ...site } = await newSite();
  const name = `vpn-transit-network-${router.id}`;
  const lookAlike = fake.add('networks', { name, project_id: 'demo', description: MAKER.mark });
  const stocks = { project_id: '', 'binding:host_id': HOST };
  const transit = fake.add('networks', { ...stocks, name });
  const { id, ...subnet } = fake.add('subnets', {
    network_id: transit.id,
    cidr: '169.254.0.0/28',
    gateway_ip: '169.254.0.1',
  });
  fake.attach(router, { id, ...subnet });
  const end = { network_id: transit.id, device_id: id, fixed_ips: [{ ip_address: '169.254.0.2' }] };
  const tunnelEnd = fake.add('ports', { ...stocks, ...end, device_owner: 'network:vpn_namespace' });
  const gateway = {
    ...stocks,
    network_id: site.external.id,
    device_id: router.id,
    device_owner: 'network:vpn_router_gateway',
  };
  const [stray, inUse] = ['2020', '2021'].map((created_at) => fake.add('ports', { ...gateway, created_at }));
  const refused = await send('POST', SERVICES, { vpnservice: { router_id: router.id, subnet_id: randomUUID() } });
  await site.check();
  expect([refused.type, fake.ports.includes(stray)]).toEqual(['SubnetIsNotConnectedToRouter', true]);

  const ids = { gatewayPortId: inUse.id, transitPortId: tunnelEnd.id, transitNetworkId: transit.id };
  const service = { id: randomUUID(), project_id: 'demo', name: '', description: '', revision: 0, created_at: 0 };
  site.front.choose = () => 'error before the effect';
  await cloud.store.write(async (db) => {
    await adoptRouter(
      db,
      { routerId: router.id, projectId: 'demo', host: HOST, subnetIds: [site.subnet.id], ...ids },
      0,
    );
    const columns = { router_id: router.id, subnet_id: site.subnet.id, admin_state_up: 1, status: 'ACTIVE' };
    await db
      .insertInto('vpnservices')
      .values({ ...service, ...columns })
      .execute();
  });
  await expect(ask(servicesOnHost, { host: HOST })).rejects.toThrow('has not been read from Neutron');
  await expect(ask(fetchRouter, { host: HOST, provider: 'ovn', router_id: router.id })).rejects.toThrow(
    'has not been read',
  );
  site.front.choose = () => undefined;
  await site.check();
  const details = await ask(transitDetails, { router_id: router.id });
  expect([details.gw_port.id, details.transit_port.id, fake.ports.includes(stray)]).toEqual([
    inUse.id,
    tunnelEnd.id,
    false,
  ]);

  await send('DELETE', `${SERVICES}/${service.id}`);
  expect(site.gear()).toEqual(['vpn-transit-network']);
  expect(fake.networks).toContain(lookAlike);
});

test("a stock agent's word waits for the route, and counts for nothing once ours has the host", async () => {
  const { fake, send, ask, ...site } = await newSite();
  const service = await site.addService();
  fake.maxRoutes = 1;
  const { id } = await site.connect(service.id, { peer_cidrs: [ROUTE.destination, '10.3.0.0/24'] });
  expect(site.router.routes).toEqual([ROUTE]);
  const [given] = await ask(servicesOnHost, { host: HOST });
  expect(stockService.parse(given).ipsec_site_connections).toMatchObject([
    { id, psk: 'secret', peer_id: '@peer.example', external_ip: service.external_v4_ip },
  ]);
  const say = async (status) => {
    const word = { status, updated_pending_status: false };
    await ask(updateStatus, { status: [{ id: service.id, ...word, ipsec_site_connections: { [id]: word } }] });
    return send('GET', `${CONNECTIONS}/${id}`);
  };
  expect(await say('ACTIVE')).toMatchObject({ status: 'DOWN', status_detail: expect.stringContaining('the router') });
  fake.maxRoutes = 2;
  await site.settle();
  expect((await send('GET', `${CONNECTIONS}/${id}`)).status).toBe('ACTIVE');
  expect((await say('DOWN')).status).toBe('DOWN');
  await ask(listRouters, { host: HOST, provider: 'ovn', starting: true });
  expect((await say('ACTIVE')).status).toBe('DOWN');
});

test("another project learns nothing of a router that has a VPN, and its owner's key changes without Neutron", async () => {
  const { send, router, front, ...site } = await newSite();
  const { id } = await site.connect((await site.addService()).id);
  const clear = (as) => send('PUT', `routers/${router.id}`, { router: { routes: [] } }, as);
  const group = { endpoint_group: { type: 'subnet', endpoints: [site.subnet.id] } };
  expect((await site.addService('other')).type).toBe('RouterNotFound');
  expect((await send('POST', 'vpn/endpoint-groups', group, 'other')).type).toBe('NonExistingSubnetInEndpointGroup');
  expect([(await clear('other')).type, (await clear('demo')).type]).toEqual(['RouterNotFound', 'RouteInUseByVPN']);
  front.choose = () => 'error before the effect';
  expect((await send('PUT', `${CONNECTIONS}/${id}`, { ipsec_site_connection: { psk: 'new' } })).psk).toBe('new');
});

test('a lease has one holder, until it is given up or runs out; and copies that nothing uses are dropped', async () => {
  const { cloud, pass, ...site } = await newSite();
  const leases = Array.from({ length: 4 }, () => new Lease(cloud, 'turn'));
  const won = await Promise.all(leases.map((lease) => lease.take()));
  expect(won.filter(Boolean)).toHaveLength(1);
  const [first, second] = [leases[won.indexOf(true)], leases[won.indexOf(false)]];
  await first.release();
  expect([await second.take(), await first.take()]).toEqual([true, false]);
  pass(60_000);
  expect([await first.take(), await second.take(), second.held]).toEqual([true, false, false]);

  await site.send('DELETE', `${SERVICES}/${(await site.addService()).id}`);
  pass(3_600_000);
  await site.check();
  for (const table of ['routers', 'ports', 'subnets', 'networks', 'neutron_routers']) {
    expect(await cloud.store.read((db) => db.selectFrom(table).selectAll().execute()), table).toEqual([]);
  }
});
