// Real traffic beside stock Neutron: on our agents and on a stock one, through failover, drift and Neutron's faults.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { exchange } from '../../dist/client/http.js';
import { createNet, createRouter } from '../../dist/lab/provisioning.js';
import { ping } from '../../dist/lab/topology.js';
import { network, port, router } from '../../dist/model/network.js';
import { siteConnection, vpnService } from '../../dist/model/vpn.js';
import { startFaultyNeutron } from '../support/faulty-neutron.js';
import { Beside, OPTIONS } from './support/beside.js';
import { PATIENT, Stock } from './support/stock.js';

let stock: Stock;
let beside: Beside;
let front: Awaited<ReturnType<typeof startFaultyNeutron>>;
let site: Awaited<ReturnType<Stock['addSite']>>;
let peer: Awaited<ReturnType<Stock['addPeer']>>;
let connection: { id: string };
const servers = [];
const agents = [];
let pageSize = 0;

/** Between the servers and Neutron. With `pageSize`, Neutron pages every list, as under `pagination_max_limit`. */
async function passOn({ method, url, token, body }) {
  const target = new URL(url, stock.env.NEUTRON_URL);
  if (pageSize && /^\/v2\.0\/(port|network|subnet|router)s$/.test(target.pathname) && method === 'GET') {
    target.searchParams.set('limit', pageSize);
  }
  const { status, text } = await exchange(
    { method, url: target.href, headers: { 'x-auth-token': token }, body },
    PATIENT,
  );
  return { status, body: text ? JSON.parse(text) : undefined };
}

const carries = () => expect.poll(async () => (await ping(site.machine.namespace, peer.host, 1, 1)).received).toBe(1);
const portsOf = (id) => stock.admin.list(port, `name=vpn-gw-${id}&name=vpn-ns-${id}`);
const gearOf = async (id) =>
  [...(await portsOf(id)), ...(await stock.admin.list(network, `name=vpn-transit-network-${id}`))]
    .map((each) => each.name.slice(0, -37))
    .sort();
const boundTo = async () => (await portsOf(site.routerId)).map((each) => each['binding:host_id']);

beforeAll(async () => {
  stock = await Stock.up(OPTIONS);
  front = await startFaultyNeutron(passOn);
  beside = await new Beside(stock).prepare(`[culvert]\nneutron_url = ${front.url}\n`);
  // The first one leads.
  for (const n of [1, 2]) servers.push(await beside.startServer(n));
  await beside.startProxy(2);
  agents[1] = await beside.startAgent(1);
  site = await stock.addSite(1, { api: beside.member, node: 'host2' });
  peer = await stock.addPeer(1);
  connection = await stock.connect(site, peer);
});
afterAll(async () => {
  front?.close();
  await stock?.release();
});

test('a tunnel carries traffic', async () => {
  await stock.becomes(beside.member, connection, 'ACTIVE');
  await carries();
  expect(await boundTo()).toEqual(['vpn-host-1', 'vpn-host-1']);
});

test('a route and a gateway port that are deleted in Neutron come back, with the same address', async () => {
  const { routes } = await stock.admin.show(router, site.routerId);
  await expect(beside.member.update(router, site.routerId, { routes: [] })).rejects.toMatchObject({
    type: 'RouteInUseByVPN',
  });
  await stock.client('member').update(router, site.routerId, { routes: [] });
  const [gateway] = await stock.admin.list(port, `name=vpn-gw-${site.routerId}`);
  await stock.admin.remove(port, gateway.id);
  await expect
    .poll(() => stock.admin.list(port, `name=vpn-gw-${site.routerId}`))
    .toMatchObject([{ fixed_ips: gateway.fixed_ips }]);
  await expect.poll(async () => (await stock.admin.show(router, site.routerId)).routes).toEqual(routes);
  await carries();
});

test("scenario 4: a dead agent's router moves, though the leading server has died too", async () => {
  agents[2] = await beside.startAgent(2);
  await servers[0].stop('KILL');
  await agents[1].stop('KILL');
  await expect.poll(() => beside.hostOf(site.routerId).catch(String)).toBe('vpn-host-2');
  await expect.poll(boundTo).toEqual(['vpn-host-2', 'vpn-host-2']);
  await agents[1].start();
  await expect.poll(() => stock.namespaces('host1')).not.toContain(`qvpn-${site.routerId}`);
  await stock.becomes(beside.member, connection, 'ACTIVE');
  await carries();
  expect((await beside.member.show(vpnService, site.service.id)).external_v4_ip).toBe(site.gateway);
});

test('a stock agent carries the tunnel', async () => {
  await agents[1].stop();
  // As on a host that has never had our agent.
  const keys = ['culvert\\:vpn-agent', 'culvert\\:vpn-bus'];
  await stock.run('ctl', 'ovn-sbctl', 'remove', 'Chassis_Private', 'chassis-1', 'external_ids', ...keys);
  await beside.agentIs(1, false);
  await beside.startStockAgent(1);
  const [to, from] = [await beside.agentIs(1, true), await beside.agentIs(2, true)];
  expect(to.configurations).toMatchObject({ engine: 'stock', 'bridge-mappings': 'public:br-ex' });
  await beside.admin.request('POST', `agents/${to.id}/vpn-routers`, {
    router_id: site.routerId,
    from_agent_id: from.id,
  });
  await expect.poll(() => stock.namespaces('host2')).not.toContain(`qvpn-${site.routerId}`);
  await carries();
  await stock.becomes(beside.member, connection, 'ACTIVE');
  expect(await stock.namespaces('host1')).toContain(`qvpn-${site.routerId}`);
});

test("Neutron's faults in a create or a delete leave nothing behind, with its lists paged", async () => {
  const { member } = beside;
  pageSize = 2;
  const { subnetIds } = await createNet(member, {}, ['10.9.0.0/24']);
  const router_id = await createRouter(member, await stock.publicNetwork(), subnetIds);
  const once = (fault, pattern) => {
    const state = { met: false };
    front.choose = ({ method, url }) => {
      if (state.met || !pattern.test(`${method} ${url}`)) return undefined;
      state.met = true;
      return fault;
    };
    return state;
  };
  const nothingLeft = () => expect.poll(() => gearOf(router_id)).toEqual([]);

  for (const [fault, step] of [
    ['error after the effect', /^POST .*networks/],
    ['conflict', /add_router_interface/],
    ['silence', /^POST .*ports/],
  ]) {
    const state = once(fault, step);
    await expect(member.create(vpnService, { router_id })).rejects.toMatchObject({ status: 503 });
    expect(state.met).toBe(true);
    await nothingLeft();
    await front.finishLate();
    await nothingLeft();
  }
  expect(await member.list(vpnService, `router_id=${router_id}`)).toEqual([]);

  const expiry = once('expired token', /^POST .*subnets/);
  const service = await member.create(vpnService, { router_id });
  expect([expiry.met, service.external_v4_ip]).toEqual([true, expect.stringMatching(/^203\.0\.113\./)]);
  expect(await gearOf(router_id)).toEqual(['vpn-gw', 'vpn-ns', 'vpn-transit-network']);
  const failure = once('error before the effect', /remove_router_interface/);
  await member.remove(vpnService, service.id);
  expect(failure.met).toBe(true);
  await nothingLeft();

  await member.remove(siteConnection, connection.id);
  await member.remove(vpnService, site.service.id);
  expect(await gearOf(site.routerId)).toEqual([]);
  await expect.poll(() => stock.namespaces('host1')).not.toContain(`qvpn-${site.routerId}`);
});
