// The API beside stock Neutron and Keystone, through the shipped HAProxy configuration.
import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { createNet } from '../../dist/lab/provisioning.js';
import { network, subnet } from '../../dist/model/network.js';
import { endpointGroup } from '../../dist/model/vpn.js';
import { BIN, start } from '../support/culvert.js';
import { Beside, FRONT, OPTIONS } from './support/beside.js';
import { SCRIPT, Stock } from './support/stock.js';

/** The recorded exchanges are kept beside the checkout, not in it. */
const UPSTREAM = resolve(process.env.CULVERT_UPSTREAM ?? '../shared/upstream');

let stock: Stock;
let beside: Beside;
let server: Awaited<ReturnType<Beside['startServer']>>;

beforeAll(async () => {
  stock = await Stock.up(OPTIONS);
  beside = await new Beside(stock).prepare('[culvert]\nneutron_check_interval = 30\n');
  server = await beside.startServer();
  await beside.startProxy();
});
afterAll(() => stock?.release());

test('the recorded exchanges with stock VPNaaS hold, but for the project of what is hidden', async () => {
  const project_id = (
    await stock.run('ctl', 'openstack', 'project', 'show', 'service', '-f', 'value', '-c', 'id')
  ).trim();
  const recorded = JSON.parse(readFileSync(join(UPSTREAM, 'api-exchanges.json'), 'utf8'), (key, value) =>
    key === 'project_id' && value === '' ? project_id : value,
  );
  const starts = [1, 2].map((n) => [
    SCRIPT,
    'spawn',
    `host${n}`,
    `vpn-agent${n}`,
    'node',
    BIN,
    ...beside.agentArguments(n),
  ]);
  // The replay takes them for alive once this command has ended.
  const alive = `curl -s -H "X-Auth-Token: $TOKEN_ADMIN" "${FRONT}/v2.0/agents?agent_type=VPN+Agent&alive=true" | jq -e .agents[1].alive`;
  starts.push([SCRIPT, 'exec', '--stock', '--', 'timeout', '180', 'sh', '-c', `until ${alive}; do sleep 1; done`]);
  const { status, stdout, stderr } = await start(
    process.execPath,
    [
      join(UPSTREAM, 'replay.mjs'),
      stock.write('exchanges.json', JSON.stringify(recorded)),
      ...['--base', FRONT, '--start-agents', starts.map((words) => `'${words.join("' '")}'`).join(' && ')],
    ],
    { env: { ...process.env, ...stock.env } },
  ).done;
  console.log(stdout);
  expect(status, stdout + stderr).toBe(0);
});

test("Tempest's 34 tests of VPNaaS pass", { timeout: 1_200_000 }, async () => {
  await server.stop();
  server = await beside.startServer(1, '--config-file', resolve('test/upstream/tempest-lab.conf'));
  await expect.poll(() => beside.admin.request('GET', 'vpn/vpnservices').catch(String)).toEqual({ vpnservices: [] });
  // In place of those that the replay started.
  await Promise.all([1, 2].map((n) => beside.startAgent(n)));
  const { id } = await stock.admin.create(network, { name: 'tempest', 'router:external': true });
  // The range holds the peer address that the tests use.
  const allocation_pools = [{ start: '172.24.4.10', end: '172.24.4.199' }];
  await stock.admin.create(subnet, {
    network_id: id,
    cidr: '172.24.4.0/24',
    ip_version: 4,
    enable_dhcp: false,
    allocation_pools,
  });
  await beside.publish(FRONT);
  const tempest = 'python3 -m unittest neutron_tempest_plugin.vpnaas.api.test_vpnaas 2>&1';
  const output = await stock
    .run('ctl', `OS_NETWORK__PUBLIC_NETWORK_ID=${id}`, 'sh', '-c', tempest)
    .finally(() => beside.publish(stock.env.NEUTRON_URL));
  expect(output).toMatch(/^Ran 34 tests .*\n\nOK$/m);
});

test('a tenant may use the subnets that Neutron shows it, and no others', async () => {
  const { member, other, admin } = beside;
  const { id, subnetIds } = await createNet(member, {}, ['10.77.0.0/24']);
  const group = { type: 'subnet', endpoints: subnetIds };
  await member.create(endpointGroup, group);
  await expect(other.create(endpointGroup, group)).rejects.toMatchObject({ type: 'NonExistingSubnetInEndpointGroup' });
  const { project_id: target_tenant } = await other.create(network, {});
  const rbac_policy = { object_type: 'network', object_id: id, action: 'access_as_shared', target_tenant };
  await admin.request('POST', 'rbac-policies', { rbac_policy });
  expect(await other.create(endpointGroup, group)).toMatchObject(group);
});

test("agents and extensions are those of both, and Neutron's alone while Culvert is down", async () => {
  const { admin } = beside;
  const types = async () =>
    [...new Set((await admin.request('GET', 'agents')).agents.map((agent) => agent.agent_type))].sort();
  const aliases = async () => (await admin.request('GET', 'extensions')).extensions.map(({ alias }) => alias);
  expect(await types()).toEqual(['OVN Controller Gateway agent', 'VPN Agent']);
  expect(await aliases()).toEqual(expect.arrayContaining(['vpnaas', 'security-group']));
  expect(new Set(await aliases()).size).toBe((await aliases()).length);
  const [{ id }] = (await stock.admin.request('GET', 'agents')).agents;
  expect((await admin.request('GET', `agents/${id}`)).agent.binary).toBe('ovn-controller');
  expect((await admin.request('GET', 'extensions/security-group')).extension.alias).toBe('security-group');

  await server.stop();
  await expect.poll(() => types().catch(String)).toEqual(['OVN Controller Gateway agent']);
  await expect(admin.request('GET', 'vpn/vpnservices')).rejects.toMatchObject({ status: 503 });
});
