// Culvert's agents in place of neutron-ovn-vpn-agent, under an unmodified server. Each test goes on from the last.
import { afterAll, beforeAll, expect, onTestFailed, test } from 'vitest';
import { ping } from '../../dist/lab/topology.js';
import { port } from '../../dist/model/network.js';
import { siteConnection, vpnService } from '../../dist/model/vpn.js';
import { PSK, Stock } from './support/stock.js';
import { daemonsIn, handBack, pingAcross, reportGap, spisOf, startAgent } from './support/swap.js';

let stock: Stock;
let site: Awaited<ReturnType<Stock['addSite']>>;
let peer: Awaited<ReturnType<Stock['addPeer']>>;
let connection: { id: string };
let stream: Awaited<ReturnType<typeof pingAcross>>;
let namespace: string;
let ours: Awaited<ReturnType<typeof startAgent>>;
let second: typeof ours;

const agentOn = async (n) =>
  (await stock.admin.request('GET', `agents?host=vpn-host-${n}&agent_type=VPN Agent`)).agents[0];
const statusOf = async (resource, { id }) => (await site.api.show(resource, id)).status;
const switchPorts = async (node) => (await stock.run(node, 'ovs-vsctl', 'list-ports', 'br-int')).split('\n');
const portsOf = async (node) => {
  const ids = await stock.run(node, 'ovs-vsctl', '--bare', '--columns=external_ids', 'list', 'interface');
  const vpnPorts = (await stock.admin.list(port)).filter(({ name }) => name.endsWith(site.routerId));
  return vpnPorts.filter(({ id }) => ids.includes(id));
};

beforeAll(async () => {
  stock = await Stock.up(['--agents', '1'], { fresh: true });
  site = await stock.addSite(1, { node: 'host2' });
  namespace = `qvpn-${site.routerId}`;
  peer = await stock.addPeer(1);
  connection = await stock.connect(site, peer, { connection: { dpd: { action: 'restart', interval: 2, timeout: 8 } } });
  stream = await pingAcross(site, peer);
});

afterAll(async () => {
  stream?.stop();
  await stock?.release();
});

test('the agent takes over the namespace and the ports of a stock agent, and ends its daemon', async () => {
  const identity = async () => [
    await stock.run('host1', 'stat', '-Lc%i', `/run/netns/${namespace}`),
    await switchPorts('host1'),
    (await agentOn(1)).id,
  ];
  const before = await identity();
  const theirs = await daemonsIn(stock, 'host1', namespace);
  expect(Object.values(theirs).sort()).toEqual(['charon', 'starter']);

  await reportGap('stock agent to Culvert', stream, async () => {
    await stock.stop('agent1');
    ours = await startAgent(stock, 1);
    await ours.says(/The connection is ACTIVE/);
  });
  const daemons = await daemonsIn(stock, 'host1', namespace);
  expect(Object.values(daemons)).toEqual(['charon']);
  expect(theirs).not.toHaveProperty(Object.keys(daemons));
  expect(await identity()).toEqual(before);
  await stock.becomes(site.api, connection, 'ACTIVE');
});

test('scenario 6: a new agent is alive, and a restarted one keeps its SAs', async () => {
  second = await startAgent(stock, 2);
  await expect.poll(() => agentOn(2)).toMatchObject({ alive: true, binary: 'neutron-ovn-vpn-agent' });

  const spis = await spisOf(peer);
  await ours.stop('KILL');
  ours = await startAgent(stock, 1);
  await ours.says(/The connection is ACTIVE/);
  await stream.flows();
  expect(await spisOf(peer)).toEqual(spis);
});

test('scenario 6: the agent registers again when ovn-controller has deleted its chassis', async () => {
  const { id } = await agentOn(2);
  await stock.run('ctl', 'ovn-sbctl', 'chassis-del', 'chassis-2');
  await second.says(/Registered with OVN.*Registered with OVN/s);
  await expect.poll(() => agentOn(2)).toMatchObject({ id, alive: true });
  await stream.flows();
});

test('scenario 3: status follows the tunnel, and the reason is in the log', async () => {
  await peer.setLink(false);
  await stock.becomes(site.api, connection, 'DOWN');
  await ours.says(/"reason":"peer_unreachable"/);
  await peer.setLink(true);
  await stock.becomes(site.api, connection, 'ACTIVE');
  await stream.flows();
  expect(ours.log).not.toContain(PSK);
});

test('a manual move takes the router to the other host, and leaves nothing on the first', async () => {
  const [from, to] = [await agentOn(1), await agentOn(2)];
  await reportGap('manual move', stream, async () => {
    await stock.admin.request('DELETE', `agents/${from.id}/vpn-routers/${site.routerId}`);
    await stock.admin.request('POST', `agents/${to.id}/vpn-routers`, { router_id: site.routerId });
    await second.says(/The connection is ACTIVE/);
  });
  await expect.poll(() => stock.namespaces('host1')).toEqual([]);
  expect(await portsOf('host1')).toEqual([]);
  expect(await portsOf('host2')).toHaveLength(2);
  await stock.becomes(site.api, connection, 'ACTIVE');
});

test('scenarios 1 and 5: a new site comes up with traffic, and goes without a trace', async () => {
  const before = await switchPorts('host1');
  const [other, far] = [await stock.addSite(2, { node: 'host2' }), await stock.addPeer(2)];
  expect(other.service.status).toBe('PENDING_CREATE');
  const made = await stock.connect(other, far);
  expect(made.status).toBe('PENDING_CREATE');
  await stock.becomes(other.api, made, 'ACTIVE');
  expect(await statusOf(vpnService, other.service)).toBe('ACTIVE');
  (await pingAcross(other, far)).stop();
  expect(await stock.namespaces('host1')).toEqual([`qvpn-${other.routerId}`]);

  // A stock agent lets a disabled connection carry traffic.
  await other.api.update(siteConnection, made.id, { admin_state_up: false });
  await stock.becomes(other.api, made, 'DOWN');
  await expect.poll(async () => (await ping(other.machine.namespace, far.host)).received).toBe(0);

  await other.api.remove(siteConnection, made.id);
  await expect.poll(() => stock.namespaces('host1')).toEqual([]);
  expect(await switchPorts('host1')).toEqual(before);
  await other.api.remove(vpnService, other.service.id);
  const gateways = await stock.admin.list(port, 'device_owner=network:vpn_router_gateway');
  expect(gateways.map(({ device_id }) => device_id)).toEqual([site.routerId]);
});

test('the way back: a stock agent carries the tunnel again', async () => {
  onTestFailed(() => console.log(stock.log('agent2').slice(-3000)));
  await reportGap('Culvert to stock agent', stream, async () => {
    await handBack(second);
    expect(await stock.namespaces('host2')).toEqual([]);
    expect(await portsOf('host2')).toEqual([]);
    await stock.start('agent2');
  });
  expect(Object.values(await daemonsIn(stock, 'host2', namespace)).sort()).toEqual(['charon', 'starter']);
  expect(await statusOf(siteConnection, connection)).toBe('ACTIVE');
});

test('what a stock agent has left of a router that is gone is removed', async () => {
  await stock.stop('agent2');
  await site.api.remove(siteConnection, connection.id);
  await startAgent(stock, 2, '[DEFAULT]\nagent_down_time = 5\n');
  await expect.poll(() => stock.namespaces('host2')).toEqual([]);
  expect(await portsOf('host2')).toEqual([]);
  expect(await stock.run('host2', 'ps', '-e', '-o', 'comm=')).not.toMatch(/charon|starter/);
});
