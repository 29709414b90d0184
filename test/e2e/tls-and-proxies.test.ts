// Takes about 15 s.
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { connect, readCloud } from '../../dist/client/clouds.js';
import { LAB_BUS } from '../../dist/lab/socket-bus.js';
import { run } from '../../dist/linux/run.js';
import { ikePolicy } from '../../dist/model/vpn.js';
import { scratchDir } from '../support/api.js';
import { Box, culvert, start, startCulvert } from '../support/culvert.js';

async function selfSigned() {
  const dir = scratchDir();
  const [cert, key] = [join(dir, 'cert.pem'), join(dir, 'key.pem')];
  const kind = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=culvert'.split(' ');
  await run('openssl', [...kind, '-addext', 'subjectAltName=IP:127.0.0.1', '-out', cert, '-keyout', key]);
  return { cert, key, config: `use_ssl = true\n[ssl]\ncert_file = ${cert}\nkey_file = ${key}\n` };
}

/** `config` starts in [DEFAULT]. */
async function newServer(config) {
  const dir = scratchDir();
  const flags = ['--state-dir', dir, '--config-file', join(dir, 'culvert.conf')];
  writeFileSync(flags[3], `[DEFAULT]\n${config}`);
  const server = startCulvert(['server', ...flags, '--listen', '127.0.0.1:0'], {
    env: { ...process.env, [LAB_BUS]: join(dir, 'bus') },
  });
  const stop = () => server.child.kill('SIGKILL') && server.done;
  onTestFinished(stop);
  const [, url] = await server.says(/"url":"([^"]+)"/);
  return { ...server, url, flags, stop, clouds: join(dir, 'clouds.yaml') };
}

test('with TLS, the clouds.yaml of the first start works with the CLI, and nothing is served in clear', async () => {
  const { url, clouds } = await newServer((await selfSigned()).config);
  const cloud = readCloud(clouds);
  await (await connect(cloud)).create(ikePolicy, { name: 'over TLS' });
  const env = { PATH: process.env.PATH, HOME: scratchDir(), OS_CLIENT_CONFIG_FILE: clouds, OS_CLOUD: 'culvert' };
  expect(await start('openstack', ['vpn', 'ike', 'policy', 'list'], { env }).done).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('over TLS'),
  });
  await expect(connect({ ...cloud, cacert: undefined })).rejects.toThrow('self-signed');
  await expect(fetch(url.replace('https', 'http'))).rejects.toThrow();
});

test('with a CA, a client needs a certificate from it', async () => {
  const [ours, { cert, key }, stranger] = [await selfSigned(), await selfSigned(), await selfSigned()];
  const cloud = readCloud((await newServer(`${ours.config}ca_file = ${cert}`)).clouds);
  expect(await (await connect({ ...cloud, cert, key })).list(ikePolicy)).toEqual([]);
  await expect(connect(cloud)).rejects.toThrow('Cannot reach');
  await expect(connect({ ...cloud, ...stranger })).rejects.toThrow('Cannot reach');
});

test('a server takes the tokens of a Keystone behind TLS, makes none, and answers 503 while it is down', async () => {
  const tls = await selfSigned();
  const keystone = await newServer(tls.config);
  const cloud = readCloud(keystone.clouds);
  const account = Object.entries({ ...cloud.auth, cafile: tls.cert, token_cache_time: -1 }).map((pair) =>
    pair.join('='),
  );
  const server = await newServer(`auth_strategy = keystone\n[keystone_authtoken]\n${account.join('\n')}`);
  const api = await connect(cloud, server.url);
  expect(await api.create(ikePolicy, {})).toMatchObject({ project_id: 'admin' });
  expect(existsSync(server.clouds)).toBe(false);
  expect(await culvert(['token', ...server.flags, '--project', 'acme', '--role', 'admin'])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('Keystone'),
  });
  await keystone.stop();
  await expect(api.list(ikePolicy)).rejects.toMatchObject({ status: 503, type: 'ServiceUnavailable' });
  await server.says(/Cannot reach https/);
  for (const secret of [cloud.auth.password, await api.token()]) expect(server.output.stderr).not.toContain(secret);
});

test('clouds.yaml has the public URL, and --url gets around a proxy that is down', async () => {
  const { clouds, flags, url } = await newServer('public_endpoint = https://127.0.0.1:1/vpn/');
  expect(readCloud(clouds).auth.auth_url).toBe('https://127.0.0.1:1/vpn/identity/v3');
  const rebalance = async (...more) => (await culvert(['rebalance', ...flags, ...more], { env: {} })).stderr;
  expect(await rebalance()).toContain('Cannot reach https://127.0.0.1:1');
  expect(await rebalance('--url', url)).toContain('lists no agents');
});

test("a request's global id is logged beside its own, unless it is malformed", async () => {
  const box = await new Box().start();
  onTestFinished(() => box.destroy());
  const loggedFor = async (given) => {
    const headers = { 'x-auth-token': box.adminToken, 'x-openstack-request-id': given };
    const own = (await fetch(`${box.url}/v2.0/networks`, { headers })).headers.get('x-openstack-request-id');
    expect(own).not.toBe(given);
    return JSON.parse((await box.says(new RegExp(`.*"request":"${own}".*\n`)))[0]);
  };
  const global_request = 'req-3dccb8c4-08fe-4706-a91d-e843b8fe9ed2';
  expect(await loggedFor(global_request)).toMatchObject({ level: 'info', global_request, status: 200 });
  expect(await loggedFor(`${global_request} and more`)).not.toHaveProperty('global_request');
});
