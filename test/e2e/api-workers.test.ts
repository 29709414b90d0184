// A server whose API runs in several processes.
// Takes about 30 s.
import { appendFileSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client as Connection } from 'undici';
import { expect, test } from 'vitest';
import { createNet } from '../../dist/lab/provisioning.js';
import { scratchDir } from '../support/api.js';
import { culvert } from '../support/culvert.js';
import { newCloud } from '../support/tunnels.js';

const METRICS = '127.0.0.1:9181';

const childrenOf = (pid) => readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ').filter(Boolean);
const isRunning = (pid) => existsSync(`/proc/${pid}/cmdline`) && readFileSync(`/proc/${pid}/cmdline`).length > 0;

/** On a connection of its own, so that the workers get one after the other. */
async function statusOf(url, path, request = {}) {
  const connection = new Connection(url);
  const { statusCode, body } = await connection.request({ method: 'GET', path, ...request });
  await body.dump();
  await connection.close();
  return statusCode;
}

async function metric(series) {
  const lines = (await (await fetch(`http://${METRICS}/metrics`)).text()).split('\n');
  return Number(lines.find((line) => line.startsWith(`culvert_${series} `))?.split(' ')[1]);
}

test('workers share the port, count as one server, are replaced, and end with it', async () => {
  const cloud = await newCloud({ provider: 'ovn', cluster: true, hosts: 1 });
  const { lab } = cloud;
  const [{ url, service }, second] = lab.servers;
  await Promise.all([service.stop(), second.service.stop()]);
  appendFileSync(lab.configFile, `[culvert]\napi_workers = 2\n[metrics]\nlisten = ${METRICS}\n`);
  await service.start();
  const workers = childrenOf(service.pid);
  expect(workers).toHaveLength(2);
  const health = () => statusOf(url, '/healthz').catch(() => 0);
  await expect.poll(health).toBe(200);
  expect((await cloud.api.request('GET', 'vpn/servers')).servers).toHaveLength(1);
  await expect.poll(async () => (await cloud.agents('alive=true')).length).toBe(1);
  const { id } = await createNet(cloud.api, {}, ['10.1.0.0/24']);
  await expect.poll(() => cloud.northbound('Logical_Switch', 'name')).toContain(`culvert-${id}`);
  expect(service.said.match(/Holding the northbound lock/g)).toHaveLength(1);

  expect(await metric('requests_limited_total{limit="rate"}')).toBe(0);
  for (let count = 0; count < 4; count++) await statusOf(url, '/');
  await expect.poll(() => metric('request_seconds_count{method="GET",route="/",status="200"}')).toBe(4);

  // Each worker alone would allow ten.
  const user = { name: 'admin', domain: { id: 'default' }, password: 'wrong' };
  const body = JSON.stringify({ auth: { identity: { methods: ['password'], password: { user } } } });
  const login = { method: 'POST', body, headers: { 'content-type': 'application/json' } };
  let failures = 0;
  while ((await statusOf(url, '/identity/v3/auth/tokens', login)) === 401) failures++;
  expect(failures).toBeGreaterThanOrEqual(10);
  expect(failures).toBeLessThan(18);

  appendFileSync(lab.configFile, '[DEFAULT]\ndebug = true\n[culvert]\napi_rate_limit = 1\n');
  for (const pid of [service.pid, ...workers]) process.kill(Number(pid), 'SIGHUP');
  await expect.poll(async () => (await health()) && service.said).toContain('GET /healthz');

  // A stopped worker is handed one connection, and dies before it has taken that.
  process.kill(Number(workers[0]), 'SIGSTOP');
  const statuses: number[] = [];
  for (let count = 0; count < 4; count++) void health().then((status) => statuses.push(status));
  await expect.poll(() => statuses).toEqual([200, 200, 200]);
  process.kill(Number(workers[0]), 'SIGKILL');
  await expect.poll(() => statuses).toEqual([200, 200, 200, 0]);
  await expect.poll(() => metric('api_worker_restarts_total')).toBe(1);
  await expect.poll(() => metric('api_workers')).toBe(2);
  expect(childrenOf(service.pid)).toEqual([workers[1], expect.any(String)]);
  // The new one has the options that the server started with, and so no low rate limit.
  const asAdmin = { headers: { 'x-auth-token': lab.adminToken } };
  const answers = await Promise.all(Array.from({ length: 40 }, () => statusOf(url, '/v2.0/extensions', asAdmin)));
  expect(new Set(answers)).toEqual(new Set([200]));

  // A server that cannot start does not apply its options to the cloud.
  const other = join(scratchDir(), 'other.conf');
  writeFileSync(other, `${readFileSync(lab.configFile)}[culvert]\nbandwidth_ceiling_mbps = 5\n`);
  for (const [listen, taken] of [
    [new URL(url).host, new URL(url).host],
    ['127.0.0.1:9700', METRICS],
  ]) {
    const flags = ['--config-file', other, '--state-dir', lab.stateDir, '--listen', listen];
    const { status, stdout, stderr } = await culvert(['server', ...flags]);
    expect([status, stderr.trim().split('\n').at(-1)]).toEqual([1, expect.stringContaining(taken)]);
    expect(stdout + stderr).not.toContain('The bandwidth ceiling is now');
  }

  for (const end of ['stop', 'kill']) {
    await service.start();
    const running = childrenOf(service.pid);
    await service[end]();
    await expect.poll(() => running.filter(isRunning)).toEqual([]);
    if (end === 'stop') expect(service.said.split('Stopping;')[1]).not.toContain('API worker');
  }
});

test('one box refuses the option by its name', async () => {
  const dir = scratchDir();
  writeFileSync(join(dir, 'conf'), '[culvert]\napi_workers = 2\n');
  const { status, stderr } = await culvert(['up', '--config-file', join(dir, 'conf'), '--state-dir', dir]);
  expect([status, stderr]).toEqual([1, expect.stringContaining('[culvert] api_workers needs "culvert server"')]);
});
