// Takes about 30 s.
// Connect's flags and presets, set and disconnect.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test } from 'vitest';
import { createNet, createRouter } from '../../dist/lab/provisioning.js';
import { endpointGroup, ikePolicy, ipsecPolicy, siteConnection, vpnService } from '../../dist/model/vpn.js';
import { scratchDir } from '../support/api.js';
import { Cloud } from '../support/cloud.js';
import { commandsOf } from '../support/tenant.js';
import { reaches } from '../support/tunnels.js';

const cloud = new Cloud({ provider: 'ovn', hosts: 1, config: '[culvert]\nesp = userspace\n' });
const { run } = commandsOf(cloud);
const RESOURCES = [siteConnection, vpnService, endpointGroup, ikePolicy, ipsecPolicy];
const SILENT = ['--peer', '203.0.113.99', '--peer-cidr', '10.9.0.0/24', '--response-only'];
let otherSubnet: string;

beforeAll(async () => {
  await cloud.start();
  const subnetIds = await cloud.addOverlay(cloud.lab.hosts[0], 'host-a', ['10.1.0.']);
  [otherSubnet] = (await createNet(cloud.api, {}, ['10.1.1.0/24'])).subnetIds;
  await createRouter(cloud.api, cloud.wan.id, [...subnetIds, otherSubnet]);
});
afterEach(async () => {
  for (const each of RESOURCES) for (const { id } of await cloud.api.list(each)) await cloud.api.remove(each, id);
});
afterAll(() => cloud.destroy());

const idsOfAll = () => Promise.all(RESOURCES.map(async (each) => (await cloud.api.list(each)).map(({ id }) => id)));
const counts = async () => (await idsOfAll()).map(({ length }) => length);

async function succeeds(...args) {
  const result = await run(...args);
  expect(result.status, result.stderr + result.stdout).toBe(0);
  return result;
}

async function stored(name) {
  const [connection] = await cloud.api.list(siteConnection, `name=${name}`);
  const endpoints = async (id) => (await cloud.api.show(endpointGroup, id)).endpoints;
  return {
    ...connection,
    ike: await cloud.api.show(ikePolicy, connection.ikepolicy_id),
    ipsec: await cloud.api.show(ipsecPolicy, connection.ipsecpolicy_id),
    subnets: await endpoints(connection.local_ep_group_id),
    peers: await endpoints(connection.peer_ep_group_id),
  };
}

function keyFile(key) {
  const file = join(scratchDir(), 'key');
  writeFileSync(file, `${key}\r\n \r\n\t\n`);
  return file;
}

test('each flag reaches its field, explain and status show them, and set unsets them', async () => {
  const flags = `--peer %any --peer-id kiosk.example.org --local-id hub.example.org --description till
    --peer-cidr 10.1.0.0/24 --subnet 10.1.0.0/24 --local-nat 10.1.0.0/24=172.16.1.0/24 --peer-nat 10.1.0.0/24=172.16.2.0/24
    --extra-local-cidr 10.1.1.0/24 --priority 10 --mtu 1400 --dpd-action clear --dpd-timeout 45 --disable --bandwidth-limit 20
    --preset google --hash sha512 --ike-hash sha384,sha256 --ike-group 19 --ike-group 20 --pfs none,14 --ipsec-lifetime 900`;
  const args = ['connect', 'kiosk', ...flags.split(/\s+/), '--next-psk-file', keyFile('second-key')];
  await succeeds(...args);
  expect(await stored('kiosk')).toMatchObject({
    ...{ peer_address: '%any', peer_id: 'kiosk.example.org', local_id: 'hub.example.org', description: 'till' },
    ...{ local_nat: ['10.1.0.0/24=172.16.1.0/24'], peer_nat: ['10.1.0.0/24=172.16.2.0/24'], priority: 10, mtu: 1400 },
    ...{
      extra_local_cidrs: ['10.1.1.0/24'],
      initiator: 'response-only',
      admin_state_up: false,
      next_psk: 'second-key',
      bandwidth_limit_mbps: 20,
    },
    dpd: { action: 'clear', interval: 10, timeout: 45 },
    ike: {
      ...{ auth_algorithm: 'sha384', extra_auth_algorithms: ['sha256'], pfs: 'group19', extra_pfs: ['group20'] },
      lifetime: { value: 36_000 },
    },
    ipsec: { auth_algorithm: 'sha512', pfs: 'none', extra_pfs: ['group14'], lifetime: { value: 900 } },
  });
  expect((await succeeds(...args)).stderr).toContain('nothing is made');

  const shown = (await run('explain', 'kiosk')).stdout + (await succeeds('status')).stdout;
  expect(shown).toMatch(/from any address.*PFS none, group14.*10.1.0.0.24 is 172.16.2.0.24 to the local side/s);
  expect(shown).toContain('priority 10, limit 20 Mbit/s, extra local CIDRs, local NAT, peer NAT, two keys');
  expect(shown + (await succeeds('status', '--json')).stdout).not.toContain('second-key');

  // IKEv1 is refused while the peer is %any, so this needs the address to change before the policy.
  const back = `--peer 203.0.113.99 --ike-version v1 --ike-encryption aes-256 --pfs 14 --peer-cidr 10.9.0.0/24 --enable
    --local-nat none --peer-nat none --extra-local-cidr none --priority none --drop-next-psk --subnet 10.1.1.0/24
    --bandwidth-limit none`;
  await succeeds('set', 'kiosk', ...back.split(/\s+/));
  const after = await stored('kiosk');
  expect(after).toMatchObject({
    ...{ local_nat: [], peer_nat: [], extra_local_cidrs: [], priority: null, next_psk: null, admin_state_up: true },
    ...{ subnets: [otherSubnet], peers: ['10.9.0.0/24'], observed_generation: after.generation },
    bandwidth_limit_mbps: null,
    ike: { ike_version: 'v1', extra_pfs: ['group20'], lifetime: { value: 36_000 } },
    ipsec: { pfs: 'group14', extra_pfs: [] },
  });
  expect(await counts()).toEqual([1, 1, 2, 1, 1]);
});

test('a second connect makes nothing, and what is refused leaves the connection as it was', async () => {
  const { peer_config } = JSON.parse(
    (await succeeds('connect', 'branch', ...SILENT, '--preset', 'aws', '--json')).stdout,
  );
  const [ids, { generation, observed_generation, status, status_changed_at, ...before }] = [
    await idsOfAll(),
    await stored('branch'),
  ];
  expect(JSON.parse((await succeeds('connect', 'branch', ...SILENT, '--json')).stdout)).toMatchObject({ peer_config });
  for (const [args, cause] of [
    [['connect', 'branch', ...SILENT, '--mtu', '1300', '--pfs', 'none'], /differs in --mtu, --pfs. Nothing/],
    [['connect', 'branch', ...SILENT.with(1, '203.0.113.98')], /name "branch" already, but differs in --peer\./],
    [['connect', 'other', ...SILENT, '--peer', '203.0.113.98'], /--peer .* given twice/],
    [['connect', 'other', ...SILENT, '--ike-mode', 'aggressive'], /only in IKEv1/],
    [['set', 'branch', '--ike-mode', 'aggressive'], /only in IKEv1/],
    [['set', 'branch', '--peer-asn', '64512'], /policy-based, and its --tunnel-type cannot be changed/],
    [['connect', 'branch', ...SILENT, '--wait', '0'], /did not come up/],
    [['set', 'branch', '--pfs', 'none', '--peer-cidr', '10.8.0.0/24', '--mtu', '10'], /as it was.*mtu must be/s],
    [['set', 'branch', '--ike-version', 'v1', '--mtu', '1300', '--new-next-psk'], /as it was.*IKEv1 cannot/s],
    [['set', 'branch', '--peer-nat', '10.9.0.0/24=172.16.0.0/25'], /--peer-nat: .*differ in size/],
    [['set', 'branch', '--promote-next-psk'], /no second key/],
  ]) {
    expect(await run(...args)).toMatchObject({ status: 1, stderr: expect.stringMatching(cause) });
    expect([await idsOfAll(), await stored('branch')]).toMatchObject([ids, before]);
  }
});

test("a tunnel to a peer with Azure's defaults has its key replaced", async () => {
  const peer = await cloud.addPeer(2);
  const desired = ['--peer', peer.address, '--peer-cidr', peer.cidr, '--subnet', '10.1.0.0/24', '--response-only'];
  await succeeds('connect', 'azure', ...desired, '--preset', 'azure');
  const [{ external_v4_ip: gateway }] = await cloud.api.list(vpnService);
  const callsWith = async (psk) => {
    await peer.configure(cloud.farSide(peer, { gateway, psk, ike: 'aes256-sha256-modp1024', esp: 'aes256gcm16' }));
    await peer.hangUp();
    // A gateway that holds the other key refuses the first call.
    await expect.poll(() => peer.command('--initiate', '--child', 'c0-0')).toContain('successfully');
    await reaches('host-a', peer.host).toBe(1);
  };
  const { id, psk } = await stored('azure');
  await callsWith(psk);

  const { stdout, stderr } = await succeeds('set', 'azure', '--new-next-psk', '--wait', '30');
  const { next_psk } = await stored('azure');
  expect(stdout + stderr).not.toContain(next_psk);
  await callsWith(next_psk);
  await expect.poll(async () => (await cloud.diagnose({ id })).key_in_use).toBe('next_psk');
  expect((await succeeds('status', '--details')).stdout).toContain('two keys, next_psk in use');
  expect((await succeeds('set', 'azure', '--promote-next-psk', '--wait', '30')).stdout).toContain('is ACTIVE.');
  expect(await stored('azure')).toMatchObject({ psk: next_psk, next_psk: null });
  await reaches('host-a', peer.host).toBe(1);
});

test("only the commands that need a key read one, and the agent's log names the router", async () => {
  await succeeds('connect', 'quiet', ...SILENT);
  const { service } = cloud.lab.servers[0];
  const start = service.log.length;
  await succeeds('set', 'quiet', '--mtu', '1400', '--ike-lifetime', '7200');
  await succeeds('set', 'quiet', '--new-next-psk');
  expect((await run('explain', 'quiet')).stdout).toContain('psk and next_psk are both accepted');
  await succeeds('reset', 'quiet');
  await succeeds('peer-config', 'quiet');
  await succeeds('disconnect', 'quiet');
  const records = () => [...service.log.slice(start).matchAll(/"audit":({.*}),"msg"/g)].map(([, it]) => JSON.parse(it));
  await expect.poll(() => records().map(({ action }) => action)).toContain('delete_ipsec_site_connection');
  expect(records().filter(({ keys_shown }) => keys_shown)).toMatchObject([
    { action: 'get_ipsec_site_connection_peer_config', source_address: '127.0.0.1' },
  ]);
  expect(cloud.lab.hosts[0].agent.log).toMatch(/"host":".+"router_name":.*"project":.*"Started the IKE daemon"/);
});

test('disconnect spares what another connection uses, and what the user made', async () => {
  const own = await cloud.api.create(ipsecPolicy, { name: 'first' });
  await succeeds('connect', 'first', ...SILENT, '--ipsec-policy', 'first');
  const { ikepolicy_id } = await stored('first');
  await succeeds('connect', 'second', ...SILENT.with(1, '203.0.113.98'), '--ike-policy', ikepolicy_id);
  expect((await succeeds('disconnect', 'first')).stdout).toMatch(/IKE policy .* in use.\nIPsec policy .* not marked/);
  expect(await counts()).toEqual([1, 1, 2, 1, 2]);
  await succeeds('disconnect', 'second');
  expect(await idsOfAll()).toEqual([[], [], [], [], [own.id]]);
});

/**
 * The commands, for a server that passes each request on and gives what `answerOf` makes of that. Undefined is a 404,
 * and a number is the status of an error.
 */
async function commandsVia(answerOf) {
  const front = createServer(async (request, response) => {
    const [path, body] = [request.url.replace('/v2.0/', ''), await text(request)];
    const answer = await answerOf(path, body, () =>
      cloud.api.request(request.method, path, body ? JSON.parse(body) : undefined),
    );
    const type = answer === 429 ? 'TooManyRequests' : 'Other';
    if (typeof answer === 'string') response.end(answer);
    else response.writeHead(answer ?? 404).end(JSON.stringify({ NeutronError: { type, message: 'Not now.' } }));
  }).listen(0, '127.0.0.1');
  onTestFinished(() => void front.close());
  await once(front, 'listening');
  return commandsOf(cloud, { OS_CLOUD: '', OS_TOKEN: 'any', OS_ENDPOINT: `http://127.0.0.1:${front.address().port}` });
}

test('explain and status show what an agent says of standby, partial pairs and rekeys', async () => {
  await succeeds('connect', 'backup', ...SILENT);
  const said = {
    standby: true,
    pairs: [{ local: '10.1.0.0/24', peer: '10.9.0.0/24', state: 'partial' }],
    warnings: [{ code: 'pair_narrowed', message: 'Only a part.' }],
    events: [{ at: new Date().toISOString(), kind: 'rekey_refused', message: 'No PFS.', count: 1 }],
  };
  const commands = await commandsVia(async (_path, _body, passOn) =>
    JSON.stringify(await passOn(), (key, value) => (key === 'diagnostics' ? { ...value, ...said } : value)),
  );
  expect((await commands.run('explain', 'backup')).stdout).toMatch(
    /Warning: Only a part.*Partly carried +10.1.0.0.24 to 10.9.0.0.24\nStandby .*Rekey refused .* ago: No PFS/s,
  );
  expect((await commands.run('status', '--details')).stdout).toContain(
    'standby, 1 pair(s) partly carried, warning pair_narrowed',
  );
});

test('set says once that it waits for the rate limit, and that its change is stored if the API fails afterwards', async () => {
  await succeeds('connect', 'branch', ...SILENT);
  let requests = 0;
  const commands = await commandsVia(async (path, _body, passOn) =>
    ++requests <= 2 ? 429 : path.endsWith('/diagnostics') ? 500 : JSON.stringify(await passOn()),
  );
  const { status, stdout, stderr } = await commands.run('set', 'branch', '--mtu', '1400', '--json');
  expect([status, JSON.parse(stdout).changed, (await stored('branch')).mtu]).toEqual([2, ['mtu'], 1400]);
  expect(stderr.match(/too many requests/g)).toHaveLength(1);
  expect(stderr).toMatch(/The settings are stored, .* answered 500: Not now/);
});

test('a plain connect, set and disconnect need nothing that a stock server lacks', async () => {
  const bodies = [];
  const added = /^(status_|extra_|bandwidth)|_nat$|generation$|^next_psk$|^priority$/;
  const viaStock = await commandsVia(async (path, body, passOn) => {
    bodies.push(body);
    if (/diagnostics|peer-config|\/policies/.test(path)) return undefined;
    return JSON.stringify(await passOn(), (key, value) => (added.test(key) ? undefined : value));
  });
  for (const [args, left] of [
    [
      ['connect', 'plain', ...SILENT, '--hash', 'sha256'],
      [1, 1, 2, 1, 1],
    ],
    [
      ['set', 'plain', '--peer-cidr', '10.8.0.0/24', '--priority', 'none'],
      [1, 1, 2, 1, 1],
    ],
    [
      ['disconnect', 'plain', '--keep-service'],
      [0, 1, 0, 0, 0],
    ],
  ]) {
    const { status, stderr } = await viaStock.run(...args);
    expect([status, await counts()], stderr).toEqual([0, left]);
  }
  expect(bodies.join()).not.toMatch(/extra_|_nat|next_psk|priority|bandwidth/);
});
