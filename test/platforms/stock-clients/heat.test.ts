// The templates of examples/heat, as a member runs them. Each test goes on from the last.
import { readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { network, router } from '../../../dist/model/network.js';
import { ikePolicy, ipsecPolicy, siteConnection, vpnService } from '../../../dist/model/vpn.js';
import { PSK, SCRIPT } from '../../openstack/support/stock.js';
import { start } from '../../support/culvert.js';
import { startCloud } from './cloud.js';

const EXAMPLES = resolve('examples/heat');

let cloud: Awaited<ReturnType<typeof startCloud>>;
let site: { router: string; subnet: string };

const openstack = (...args) => start(SCRIPT, ['exec', '--stock', '--as', 'member', 'openstack', ...args]).done;

async function stack(...args) {
  const { status, stdout, stderr } = await openstack('stack', ...args);
  expect(status, stdout + stderr).toBe(0);
  return stdout;
}

const flags = (parameters) => Object.entries(parameters).flatMap((pair) => ['--parameter', pair.join('=')]);
const WAIT = ['--wait', '--timeout', '3'];

function creation(parameters = {}, wait = WAIT) {
  const peer = { peer_address: cloud.peer.address, peer_cidrs: cloud.peer.cidr, psk: PSK };
  return ['create', 'vpn', '-t', `${EXAMPLES}/vpn.yaml`, ...wait, ...flags({ ...site, ...peer, ...parameters })];
}
const change = (parameters) => ['update', 'vpn', '--existing', ...WAIT, ...flags(parameters)];
const update = (parameters) => stack(...change(parameters));
const remove = (name) => stack('delete', name, '--yes', '--wait');
const connections = () => cloud.api.list(siteConnection);
const expectKey = async (psk) => cloud.expectCallFrom(await cloud.api.show(router, site.router), psk);

beforeAll(async () => {
  cloud = await startCloud();
  await cloud.stock.start('heat');
});
afterAll(() => cloud?.stock.down());

test('a stack makes a network behind a router', async () => {
  await stack('create', 'site', '-t', `${EXAMPLES}/site.yaml`, ...WAIT);
  const outputs = Object.entries(JSON.parse(await stack('output', 'show', 'site', '--all', '-f', 'json')));
  site = Object.fromEntries(outputs.map(([name, output]) => [name, JSON.parse(output).output_value]));
  expect(await cloud.api.list(router)).toMatchObject([{ id: site.router, status: 'ACTIVE' }]);
  await expectKey(PSK);
  await cloud.expectNoTunnel();
});

test("the CLI of Heat's release lists the router's agent, and sets a quota with no setting for the compute service", async () => {
  const asAdmin = (line) => cloud.stock.run('ctl', 'openstack', ...line.split(' '));
  expect(await asAdmin(`network agent list --router ${site.router} -f value -c Host`)).toBe('controller\n');
  await asAdmin('quota set demo --routers 5');
  expect(await asAdmin('quota show demo --network -f value')).toMatch(/^routers 5$/m);
});

describe('Heat as it is packaged', () => {
  let given: { service_id: string; ipsec_policy_id: string };

  beforeAll(async () => {
    const proposal = { encryption_algorithm: 'aes-256', pfs: 'group14' };
    given = {
      service_id: (await cloud.api.create(vpnService, { router_id: site.router, subnet_id: site.subnet })).id,
      ipsec_policy_id: (await cloud.api.create(ipsecPolicy, proposal)).id,
    };
  });
  afterAll(async () => {
    await cloud.api.remove(vpnService, given.service_id);
    await cloud.api.remove(ipsecPolicy, given.ipsec_policy_id);
  });

  test('has no IPsec policy with SHA-2', async () => {
    const { stderr } = await openstack('stack', ...creation());
    expect(stderr).toMatch(/"sha256" is not an allowed value/);
  });

  test('waits for a new service to be ACTIVE, and so never makes its connection', async () => {
    const looks = () => cloud.culvert.log.split('GET /v2.0/vpn/vpnservices/:id').length;
    const before = looks();
    await stack(...creation({ ipsec_policy_id: given.ipsec_policy_id }, []));
    await expect.poll(looks).toBeGreaterThan(before + 5);
    expect(await stack('resource', 'show', 'vpn', 'service', '-f', 'value')).toContain('CREATE_IN_PROGRESS');
    expect(await connections()).toEqual([]);
    await remove('vpn');
  });

  test('makes a tunnel from a service and an IPsec policy that exist', async () => {
    await stack(...creation(given));
    expect(await connections()).toMatchObject([
      { status: 'ACTIVE', dpd: { action: 'restart', interval: 10, timeout: 30 } },
    ]);
    await cloud.expectTunnel();
  });

  test('changes a description in place, and replaces the connection for a new MTU', async () => {
    const [{ id }] = await connections();
    await update({ description: 'Head office' });
    expect(await connections()).toMatchObject([{ id, description: 'Head office' }]);
    await update({ mtu: 1400 });
    expect(await connections()).toMatchObject([{ id: expect.not.stringMatching(id), mtu: 1400 }]);
    await cloud.expectTunnel();
  });

  test('fails to change an IKE policy that is in use, and replaces one that is marked unhealthy', async () => {
    const { stdout } = await openstack('stack', ...change({ ike_lifetime: 7200 }));
    expect(stdout).toMatch(/UPDATE_FAILED.*cannot be changed or deleted while connection/);
    await stack('resource', 'mark', 'unhealthy', 'vpn', 'ike_policy');
    await update({ ike_lifetime: 7200 });
    expect(await cloud.api.list(ikePolicy)).toMatchObject([{ lifetime: { value: 7200 } }]);
    await cloud.expectTunnel();
  });

  test('fails to replace the connection for a new key, and leaves the old one running', async () => {
    const { stdout } = await openstack('stack', ...change({ psk: 'another key' }));
    expect(stdout).toMatch(/UPDATE_FAILED.*Unknown status DOWN/);
    expect((await connections()).map(({ status_reason }) => status_reason).sort()).toEqual([
      null,
      'unsupported_on_host',
    ]);
    await cloud.expectTunnel();
  });

  test('deletes what it made', async () => {
    await remove('vpn');
    expect([await connections(), await cloud.api.list(ikePolicy)]).toEqual([[], []]);
    await cloud.expectNoTunnel();
  });
});

describe('Heat with the plug-in', () => {
  beforeAll(async () => {
    await cloud.stock.stop('heat');
    // A copy, as Python writes its cache beside the file.
    const plugin = cloud.stock.write('heat.d/vpnaas.py', readFileSync(`${EXAMPLES}/plugins/vpnaas.py`));
    cloud.stock.write('heat.d/plugins.conf', `[DEFAULT]\nplugin_dirs = ${dirname(plugin)}\n`);
    await cloud.stock.start('heat');
  });

  test('makes both policies, the service and the connection', async () => {
    await stack(...creation());
    expect(await cloud.api.list(vpnService)).toMatchObject([{ status: 'ACTIVE' }]);
    await cloud.expectTunnel();
  });

  test('changes the service, and the key and MTU of the connection in place', async () => {
    const [{ id }] = await connections();
    const desired = { psk: 'another key', mtu: 1400, description: 'Head office' };
    await expectKey(desired.psk);
    await cloud.peer.hangUp();
    await update(desired);
    expect(await connections()).toMatchObject([{ id, ...desired }]);
    expect(await cloud.api.list(vpnService)).toMatchObject([{ description: desired.description }]);
    await cloud.expectTunnel();
  });

  test.each([
    ['ike_lifetime', ikePolicy],
    ['ipsec_lifetime', ipsecPolicy],
  ])('replaces a policy, and with it the connection, for a new %s', async (parameter, resource) => {
    await update({ [parameter]: 7200 });
    const policies = await cloud.api.list(resource);
    expect(policies).toMatchObject([{ lifetime: { value: 7200 } }]);
    expect(await connections()).toMatchObject([{ [`${resource.singular}_id`]: policies[0].id }]);
    await cloud.expectTunnel();
  });

  test('deletes both stacks, and nothing is left', async () => {
    await remove('vpn');
    await cloud.expectNoTunnel();
    await remove('site');
    for (const resource of [siteConnection, vpnService, ikePolicy, ipsecPolicy, router]) {
      expect(await cloud.api.list(resource)).toEqual([]);
    }
    expect(await cloud.api.list(network)).toMatchObject([{ id: cloud.uplink }]);
  });
});
