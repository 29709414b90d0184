// Culvert's agents beside neutron-l3-agent, in place of its vpnaas extension. Each test goes on from the last.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { ping } from '../../dist/lab/topology.js';
import { router } from '../../dist/model/network.js';
import { siteConnection, vpnService } from '../../dist/model/vpn.js';
import { Stock } from './support/stock.js';
import { daemonsIn, handBack, pingAcross, reportGap, spisOf, startAgent } from './support/swap.js';

let stock: Stock;
let plain: Awaited<ReturnType<typeof addTunnel>>;
let agents: Awaited<ReturnType<typeof startAgent>>[];
const streams = [];

const hostsOf = async ({ routerId }) => (await stock.admin.request('GET', `routers/${routerId}/l3-agents`)).agents;
const tablesIn = (n, namespace) => stock.run(`host${n}`, 'ip', 'netns', 'exec', namespace, 'nft', 'list', 'tables');
const namesIn = async (n, namespace) => Object.values(await daemonsIn(stock, `host${n}`, namespace)).sort();

async function addTunnel(n, attributes) {
  const site = await stock.addSite(n, { api: stock.admin, router: attributes });
  const peer = await stock.addPeer(n);
  const connection = await stock.connect(site, peer);
  const stream = await pingAcross(site, peer);
  streams.push(stream);
  const hosts = await hostsOf(site);
  const host = Number((hosts.find(({ ha_state }) => ha_state === 'active') ?? hosts[0]).host.at(-1));
  return { ...site, peer, connection, stream, host, namespace: `qrouter-${site.routerId}` };
}

beforeAll(async () => {
  stock = await Stock.up(['--l3'], { fresh: true });
  plain = await addTunnel(1, {});
});

afterAll(async () => {
  for (const stream of streams) stream.stop();
  await stock?.release();
});

test("the agent takes a plain router's tunnel over from the extension", async () => {
  expect(await namesIn(plain.host, plain.namespace)).toEqual(['charon', 'starter']);
  await reportGap('extension to Culvert', plain.stream, async () => {
    await stock.stop('agent1', 'agent2');
    await stock.start('router1', 'router2');
    agents = [await startAgent(stock, 1), await startAgent(stock, 2)];
    await agents[plain.host - 1].says(/The connection is ACTIVE/);
  });
  expect(await namesIn(plain.host, plain.namespace)).toEqual(['charon']);
  // The cloud's aid to the stock daemon must not help ours.
  await stock.run(
    `host${plain.host}`,
    'ip',
    'netns',
    'exec',
    plain.namespace,
    'nft',
    'delete',
    'table',
    'inet',
    'shim',
  );
  await plain.stream.flows();
  await stock.becomes(stock.admin, plain.connection, 'ACTIVE');
});

test("the tunnel outlasts the L3 agent's rewriting of iptables, and other traffic is still translated", async () => {
  const { host, namespace, routerId, stream, peer, machine } = plain;
  const spis = await spisOf(peer);
  const rules = () => stock.run(`host${host}`, 'ip', 'netns', 'exec', namespace, 'iptables-save', '-t', 'nat');
  for (const enable_snat of [false, true]) {
    const external_gateway_info = { network_id: await stock.publicNetwork(), enable_snat };
    await stock.admin.update(router, routerId, { external_gateway_info });
    await expect.poll(async () => /-o qg-\S+ -j SNAT/.test(await rules())).toBe(enable_snat);
  }
  expect(await rules()).not.toContain('--pol ipsec');
  await stream.flows();
  expect(await spisOf(peer)).toEqual(spis);
  // That address has no route back to the tenant's.
  await expect.poll(async () => (await ping(machine.namespace, '203.0.113.1')).received).toBe(3);
});

test('a router that is moved takes its tunnel along, though the server sends no hint', async () => {
  const [from] = await hostsOf(plain);
  const { agents: all } = await stock.admin.request('GET', 'agents?agent_type=L3 agent');
  const to = all.find(({ id }) => id !== from.id);
  await reportGap('plain router moved', plain.stream, async () => {
    await stock.admin.request('DELETE', `agents/${from.id}/l3-routers/${plain.routerId}`);
    await stock.admin.request('POST', `agents/${to.id}/l3-routers`, { router_id: plain.routerId });
    await agents[2 - plain.host].says(/The connection is ACTIVE/);
  });
  await expect.poll(() => stock.run(`host${plain.host}`, 'ps', '-e', '-o', 'comm=')).not.toContain('charon');
  plain.host = 3 - plain.host;
});

test('scenario 2, HA: only the primary runs the daemon, as keepalived flips it', async () => {
  const ha = await addTunnel(2, { ha: true });
  const { namespace, connection, service, stream } = ha;
  await stock.becomes(stock.admin, connection, 'ACTIVE');
  const daemons = async () => [await namesIn(1, namespace), await namesIn(2, namespace)];
  expect((await daemons()).flat()).toEqual(['charon']);
  const first = (await daemons()).findIndex((names) => names.length > 0) + 1;

  for (const primary of [first, 3 - first]) {
    const inside = (...command) => stock.run(`host${primary}`, 'ip', 'netns', 'exec', namespace, ...command);
    const [link] = /ha-[\w-]+/.exec(await inside('ip', '-brief', 'link'));
    await reportGap("HA primary's election link cut", stream, async () => {
      await inside('ip', 'link', 'set', link, 'down');
      await expect.poll(daemons).toEqual(primary === 1 ? [[], ['charon']] : [['charon'], []]);
    });
    await inside('ip', 'link', 'set', link, 'up');
    await stock.becomes(stock.admin, connection, 'ACTIVE');
    expect((await stock.admin.show(vpnService, service.id)).status).toBe('ACTIVE');
    const standby = async () => (await hostsOf(ha)).find(({ ha_state }) => ha_state === 'standby')?.host;
    await expect.poll(standby).toBe(`vpn-host-${primary}`);
  }

  await stock.admin.remove(siteConnection, connection.id);
  for (const n of [1, 2]) await expect.poll(() => tablesIn(n, namespace)).not.toContain('culvert');
  expect(await daemons()).toEqual([[], []]);
  await expect.poll(async () => (await ping(ha.machine.namespace, '203.0.113.1')).received).toBe(3);
  stream.stop();
});

test('scenario 2, DVR: the daemon runs in the snat namespace, and nothing is put in the distributed ones', async () => {
  const { host, routerId, namespace, connection, stream } = await addTunnel(3, { distributed: true });
  await stock.becomes(stock.admin, connection, 'ACTIVE');
  expect(await namesIn(host, `snat-${routerId}`)).toEqual(['charon']);
  for (const n of new Set([1, host])) {
    expect(await namesIn(n, namespace)).toEqual([]);
    expect(await tablesIn(n, namespace)).not.toContain('culvert');
  }
  stream.stop();
  await stock.admin.remove(siteConnection, connection.id);
});

test('the way back: the extension carries the tunnel again', async () => {
  const { host, namespace, stream, peer } = plain;
  await reportGap('Culvert to extension', stream, async () => {
    await stock.stop(`router${host}`);
    await handBack(agents[host - 1]);
    expect(await tablesIn(host, namespace)).not.toContain('culvert');
    await stock.start(`agent${host}`);
    // The extension starts a Python program for each command, and goes through the routers one at a time.
    await expect.poll(() => namesIn(host, namespace), { timeout: 480_000 }).toEqual(['charon', 'starter']);
    await spisOf(peer);
    // The ping has been translated meanwhile, and the extension would leave it so.
    await stock.run(`host${host}`, 'ip', 'netns', 'exec', namespace, 'conntrack', '-D', '--orig-dst', peer.host);
  });
});
