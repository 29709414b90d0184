// Takes about 30 s.
import { randomUUID } from 'node:crypto';
import { chmodSync, copyFileSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { createRouter } from '../../dist/lab/provisioning.js';
import { endpointGroup, ikePolicy, ipsecPolicy, siteConnection, vpnService } from '../../dist/model/vpn.js';
import { scratchDir } from '../support/api.js';
import { Cloud } from '../support/cloud.js';
import { commandsOf } from '../support/tenant.js';
import { reaches } from '../support/tunnels.js';

const cloud = new Cloud({ provider: 'ovn', hosts: 1, config: '[culvert]\nesp = userspace\n' });
const { inShell, run, start } = commandsOf(cloud);
let peer: Awaited<ReturnType<Cloud['addPeer']>>;

const everything = () =>
  Promise.all(
    [siteConnection, vpnService, endpointGroup, ikePolicy, ipsecPolicy].map(async (each) =>
      (await cloud.api.list(each)).map(({ id }) => id),
    ),
  );

beforeAll(async () => {
  await cloud.start();
  await createRouter(cloud.api, cloud.wan.id, await cloud.addOverlay(cloud.lab.hosts[0]), { name: 'edge' });
  peer = await cloud.addPeer(2);
});
afterAll(() => cloud.destroy());

const NOWHERE = ['--peer', '203.0.113.99', '--peer-cidr', '10.9.0.0/24'];

test.each([
  ['the API refuses its last step', ['--peer', '127.0.0.1', '--peer-cidr', '10.9.0.0/24'], /400: Invalid --peer:/],
  ['the tunnel is not up in time', [...NOWHERE, '--wait', '0.2'], /did not come up/],
  ['the peer could not learn the key in time', [...NOWHERE, '--wait', '9', '--json'], /Give --output-dir/],
  ['an algorithm is not allowed', [...NOWHERE, '--hash', 'sha1'], /does not allow sha1/],
])('connect leaves nothing when %s', async (_, flags, cause) => {
  const { status, stderr } = await run('connect', 'doomed', ...flags);
  expect([status, stderr]).toEqual([1, expect.stringMatching(cause)]);
  expect((await everything()).flat()).toEqual([]);
});

test('connect leaves nothing when it is interrupted', async () => {
  const { child, says, done } = start('connect', 'doomed', ...NOWHERE, '--wait', '600');
  await says(/Pre-shared key/);
  child.kill('SIGINT');
  expect(await done).toMatchObject({ status: 1, stderr: expect.stringMatching(/undone.*Interrupted/s) });
  expect((await everything()).flat()).toEqual([]);
});

test('connect makes everything, and its files bring the tunnel up while status watches', async () => {
  const watching = start('status', '--watch', '--json');
  await watching.says(/^\[\]$/m);
  const folder = scratchDir();
  const flags = ['--peer', peer.address, '--peer-cidr', peer.cidr, '--format', 'strongswan', '--output-dir', folder];
  const { status, stdout, stderr } = await run('connect', 'branch \x1b[2J', ...flags, '--json');
  expect([status, stderr]).toEqual([0, expect.stringMatching(/Connecting 10\.1\.0\.0.24.*Set the peer up/s)]);
  const made = JSON.parse(stdout);
  const [file] = readdirSync(folder).map((name) => join(folder, name));
  expect(statSync(file).mode & 0o777).toBe(0o600);
  await peer.load([{ content: readFileSync(file, 'utf8') }]);
  await watching.says(/"status":"ACTIVE"/);
  watching.child.kill();
  await reaches('host-a', peer.host).toBe(1);
  expect((await peer.negotiated())[0].ike).toBe('AES_GCM_16_256-PRF_HMAC_SHA2_384-ECP_384');

  const { psk } = await cloud.api.show(siteConnection, made.id);
  expect(psk).toMatch(/^[\da-f]{64}$/);
  const listed = await run('status');
  expect(listed.stdout).toMatch(
    new RegExp(
      `^branch \\\\u001b\\[2J +${made.id} +${peer.address} +ACTIVE +\\d+ s +admin +\\S+ +${cloud.lab.hosts[0].name}$`,
      'm',
    ),
  );
  expect(listed.stdout + watching.output.stdout + stderr).not.toContain(psk);
  expect((await run('peer-config', 'branch \x1b[2J')).stdout).toContain(psk);
  expect((await run('reset', made.id)).status).toBe(0);
  expect(JSON.parse((await run('explain', made.id, '--json')).stdout).events).toContainEqual(
    expect.objectContaining({ kind: 'reset' }),
  );
});

test('a file that others could read is closed to them when it gets a key', async () => {
  const [{ id }] = await cloud.api.list(siteConnection);
  const folder = scratchDir();
  const save = () => run('peer-config', id, '--format', 'strongswan', '--output-dir', folder);
  await save();
  const [file] = readdirSync(folder).map((name) => join(folder, name));
  chmodSync(file, 0o644);
  expect((await save()).status).toBe(0);
  expect(statSync(file).mode & 0o777).toBe(0o600);
});

test.each([
  ['fails on a full disk', '>/dev/full', 1, /^culvert: ENOSPC/],
  ['succeeds if its reader has had enough', '| true', 0, /^$/],
])('output %s', async (_, redirection, status, stderr) => {
  const [{ id }] = await cloud.api.list(siteConnection);
  for (const command of ['status', `peer-config ${id}`])
    expect(await inShell(`${command} ${redirection}`)).toMatchObject({ status, stderr: expect.stringMatching(stderr) });
});

test("a second connection takes a key from Notepad's file, shares the service, and spares it when it is undone", async () => {
  const before = await everything();
  expect((await run('connect', 'doomed', ...NOWHERE, '--wait', '0')).status).toBe(1);
  expect(await everything()).toEqual(before);

  const far = await cloud.addPeer(3);
  const [service] = await cloud.api.list(vpnService);
  const suite = 'aes256-sha384-ecp384';
  await far.configure(
    cloud.farSide(far, { gateway: service.external_v4_ip, psk: 'our key', version: 1, ike: suite, esp: suite }),
  );
  const file = join(scratchDir(), 'key.txt');
  writeFileSync(file, '\ufeffour key\r\n');
  const flags = ['--peer', far.address, '--peer-cidr', far.cidr, '--router', 'edge', '--subnet', '10.1.0.0/24'];
  const { status, stderr } = await run(
    'connect',
    'second',
    ...flags,
    '--psk-file',
    file,
    '--ike-version',
    'v1',
    '--wait',
    '60',
  );
  expect([status, stderr]).toEqual([0, expect.stringContaining('ACTIVE')]);
  expect(await cloud.api.list(vpnService)).toHaveLength(1);
});

test("clouds.yaml is found where OpenStack's clients look, and what is not found is named", async () => {
  const home = scratchDir();
  const elsewhere = commandsOf(cloud, { OS_CLIENT_CONFIG_FILE: '', OS_CLOUD: '', XDG_CONFIG_HOME: home });
  const status = () => elsewhere.run('status', '--os-cloud', 'culvert', '--json');
  expect(await status()).toMatchObject({ status: 1, stderr: expect.stringContaining('There is no clouds.yaml') });
  mkdirSync(join(home, 'openstack'));
  const [whole, open, secure] = ['whole', 'openstack/clouds.yaml', 'openstack/secure.yaml'].map((name) =>
    join(home, name),
  );
  copyFileSync(join(cloud.lab.stateDir, 'clouds.yaml'), whole);
  const [line] = /^ *password: .*$/m.exec(readFileSync(whole, 'utf8'));
  writeFileSync(open, readFileSync(whole, 'utf8').replace(line, ''));
  writeFileSync(secure, `clouds:\n  culvert:\n    auth:\n${line}\n`);
  expect(JSON.parse((await status()).stdout)).toHaveLength(2);
  expect(await run('explain', 'nobody')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('"nobody" was not found'),
  });
});

test.each([
  ['some', '10.1.0.0/25,10.9.0.0/24', [], 0, /Warning: The peer CIDR 10\.1\.0\.0.25 .*\(waiting_for_peer\)/s],
  ['all', '10.1.0.0/25', [], 0, /Warning: The peer CIDR 10\.1\.0\.0.25 .*\(address_conflict\)/s],
  ['all', '10.1.0.0/25', ['--wait', '600'], 1, /Warning: .*undone.*address_conflict/s],
])("connect warns if %s of %s is the router's own, with the flags %j", async (_, cidrs, flags, code, says) => {
  const peerFlags = ['--peer', '203.0.113.99', '--peer-id', randomUUID(), '--peer-cidr', cidrs, '--response-only'];
  const { status, stderr } = await run('connect', randomUUID(), ...peerFlags, ...flags);
  expect([status, stderr]).toEqual([code, expect.stringMatching(says)]);
});
