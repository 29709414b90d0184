// Takes about 35 s.
// The tests build on each other: one pair of connections is made, moved, broken and deleted.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { PART_DESCRIPTION } from '../../dist/client/parts.js';
import { processesIn } from '../../dist/linux/processes.js';
import { endpointGroup, ikePolicy, ipsecPolicy, siteConnection, vpnService } from '../../dist/model/vpn.js';
import { scratchDir } from '../support/api.js';
import { commandsOf } from '../support/tenant.js';
import { reaches } from '../support/tunnels.js';
import { TwinCloud } from '../support/twin-cloud.js';

const cloud = new TwinCloud();
const { run, pipe } = commandsOf(cloud);
let peer: Awaited<ReturnType<TwinCloud['addPeer']>>;

beforeAll(async () => {
  await cloud.start();
  peer = await cloud.addPeer(2);
});
afterAll(() => cloud.destroy());

const NOWHERE = ['--peer', '203.0.113.99', '--peer-cidr', '10.9.0.0/24'];
const parts = async () =>
  (
    await Promise.all([siteConnection, endpointGroup, ikePolicy, ipsecPolicy].map((each) => cloud.api.list(each)))
  ).flat();
const connections = async () => (await cloud.api.list(siteConnection)).toSorted((a, b) => a.name.localeCompare(b.name));
const statuses = async () => (await connections()).map(({ status }) => status);
const enable = async (host) =>
  cloud.api.request('PUT', `agents/${(await cloud.agentOn(host)).id}`, { agent: { admin_state_up: true } });

test('a pair whose second connection is refused leaves nothing, and one gateway', async () => {
  const { status, stderr } = await run('connect', 'doomed', '--redundant', ...NOWHERE, '--peer', '127.0.0.1');
  expect([status, stderr]).toEqual([1, expect.stringMatching(/All was undone.*Invalid --peer:/s)]);
  expect([await parts(), (await cloud.service()).gateway_count]).toEqual([[], 1]);
});

test("connect --redundant makes a pair, and one peer runs both tunnels from connect's files", async () => {
  const folder = scratchDir();
  const flags = ['--peer', peer.address, '--peer-cidr', peer.cidr, '--format', 'strongswan', '--output-dir', folder];
  const { status, stdout, stderr } = await run('connect', 'plant', '--redundant', ...flags, '--json');
  expect(status, stderr).toBe(0);
  const made = await connections();
  expect(made).toMatchObject([
    { name: 'plant-1', gateway_index: 0, id: JSON.parse(stdout).connections[0].id },
    { name: 'plant-2', gateway_index: 1, id: JSON.parse(stdout).connections[1].id },
  ]);
  const files = readdirSync(folder).filter((name) => name.endsWith('.conf'));
  await peer.load([{ content: files.map((name) => readFileSync(join(folder, name), 'utf8')).join('\n') }]);
  await cloud.allActive(made);
  await cloud.paired();
  await reaches('host-a', peer.host).toBe(1);

  const [addresses, listed] = await Promise.all([run('address', '--redundant'), run('status', '--details')]);
  const { gateways } = await cloud.service();
  expect(addresses.stdout).toBe(`${gateways[0].external_v4_ip}\n${gateways[1].external_v4_ip}\n`);
  expect(listed.stdout).toMatch(/plant-1 .* gateway 0, redundant\nplant-2 .* gateway 1, redundant/);
});

test('with nowhere to go, drain takes one gateway off its host, and never the last', async () => {
  const [first, second] = await cloud.gatewayHosts();
  const drained = await run('drain', second.name);
  expect([drained.status, drained.stdout]).toEqual([
    0,
    expect.stringMatching(/gateway 1 of .*not redundant.* is empty/s),
  ]);
  const [kept, explained, ofOther] = await Promise.all([
    run('drain', first.name),
    run('explain', 'plant-1'),
    run('explain', 'plant-2'),
  ]);
  expect([kept.status, kept.stderr]).toEqual([1, expect.stringMatching(/No other agent can take/)]);
  expect(explained.stdout).toMatch(
    /is ACTIVE\. It is on gateway 0\. Up, but not redundant: the other gateway has no live host/,
  );
  expect(ofOther.stdout).toMatch(/It is on gateway 1\. Not up, but the other gateway carries its traffic/);
});

test('drain waits for the move of the other gateway, and then until its own is up on the new host', async () => {
  const [first] = await cloud.gatewayHosts();
  const [second, third] = cloud.lab.hosts.filter((host) => host !== first);
  await third.agent.start();
  await expect.poll(async () => (await cloud.agentOn(third))?.alive, { timeout: 60_000 }).toBe(true);
  const moveTo = async (to, from) => {
    const body = { router_id: cloud.site.routerId, from_agent_id: from && (await cloud.agentOn(from)).id };
    await cloud.api.request('POST', `agents/${(await cloud.agentOn(to)).id}/vpn-routers`, body);
  };
  await moveTo(third);
  await enable(second);
  await cloud.allActive(await connections());
  await cloud.paired();

  // Until the peer answers, the moved gateway is still starting, and the other may not move.
  const [charon] = await processesIn(peer.namespace, ['charon']);
  process.kill(charon, 'SIGSTOP');
  try {
    await moveTo(second, third);
    await expect.poll(async () => (await cloud.gatewayHosts())[1]?.name, { timeout: 60_000 }).toBe(second.name);
    const refused = await run('drain', first.name, '--timeout', '0.5');
    expect([refused.status, refused.stdout]).toEqual([1, expect.stringMatching(/other gateway was still moving/)]);
  } finally {
    process.kill(charon, 'SIGCONT');
  }
  const { status, stdout } = await run('drain', first.name, '--timeout', '60');
  expect([status, stdout]).toEqual([0, expect.stringMatching(/with 1 ACTIVE.* is empty/s)]);
  expect([(await cloud.gatewayHosts()).map(({ name }) => name), await statuses()]).toEqual([
    [third.name, second.name],
    ['ACTIVE', 'ACTIVE'],
  ]);
});

test('disconnect removes the pair, and the second gateway once nothing else is on it', async () => {
  expect((await run('explain', 'plant')).stderr).toMatch(/is a pair. Give one of: plant-1, plant-2/);
  const lone = await run('connect', 'lone', '--gateway-index', '1', '--disable', ...NOWHERE);
  expect(lone.status, lone.stderr).toBe(0);
  expect((await run('disconnect', 'plant')).stdout).toMatch(/second gateway .* not marked as made by connect/);
  expect(await connections()).toMatchObject([{ name: 'lone', gateway_index: 1 }]);
  // A connection on the first gateway keeps the service.
  await run('connect', 'first', '--disable', ...NOWHERE);
  await cloud.api.update(vpnService, cloud.site.service.id, { description: PART_DESCRIPTION });
  expect((await run('disconnect', 'lone')).stdout).toMatch(/second gateway .* is removed/);
  await run('disconnect', 'first', '--keep-service');
  expect([await parts(), (await cloud.service()).gateway_count]).toEqual([[], 1]);
});

test('a pair with BGP gets a new service, its own peers and inside addresses, and one key from stdin', async () => {
  await cloud.api.remove(vpnService, cloud.site.service.id);
  const link = (n) => ['--local-inside', `169.254.${n}.2/30`, '--peer-inside', `169.254.${n}.1`];
  const flags = [...NOWHERE, '--peer-asn', '64512', '--psk-file', '-', '--disable', ...link(10)];
  const { status, stdout, stderr } = await pipe(
    'a key for both',
    'connect',
    'core',
    '--redundant',
    ...flags,
    '--peer',
    '203.0.113.98',
    ...link(11),
  );
  expect([status, stdout], stderr).toEqual([
    0,
    expect.stringMatching(/gateway 0 =.*203\.0\.113\.99.*gateway 1 =.*203\.0\.113\.98/s),
  ]);
  expect(await connections()).toMatchObject([
    { peer_address: '203.0.113.99', local_inside_address: '169.254.10.2/30', psk: 'a key for both' },
    { peer_address: '203.0.113.98', local_inside_address: '169.254.11.2/30', psk: 'a key for both' },
  ]);
  expect((await run('disconnect', 'core')).status).toBe(0);
  expect([await parts(), await cloud.api.list(vpnService)]).toEqual([[], []]);
});
