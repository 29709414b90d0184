// The templates of examples/heat, as a member runs them. Each test goes on from the last.
import { resolve } from 'node:path';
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

function creation(parameters = {}) {
  const peer = { peer_address: cloud.peer.address, peer_cidrs: cloud.peer.cidr, psk: PSK };
  return ['create', 'vpn', '-t', `${EXAMPLES}/vpn.yaml`, ...WAIT, ...flags({ ...site, ...peer, ...parameters })];
}
const update = (parameters) => stack('update', 'vpn', '--existing', ...WAIT, ...flags(parameters));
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

describe('Heat as it is packaged', () => {
  let given: { service: string; ipsec_policy: string };

  beforeAll(async () => {
    const proposal = { encryption_algorithm: 'aes-256', pfs: 'group14' };
    given = {
      service: (await cloud.api.create(vpnService, { router_id: site.router, subnet_id: site.subnet })).id,
      ipsec_policy: (await cloud.api.create(ipsecPolicy, proposal)).id,
    };
  });
  afterAll(async () => {
    await cloud.api.remove(vpnService, given.service);
    await cloud.api.remove(ipsecPolicy, given.ipsec_policy);
  });

  test('has no IPsec policy with SHA-2', async () => {
    const { stderr } = await openstack('stack', ...creation());
    expect(stderr).toMatch(/"sha256" is not an allowed value/);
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

  test('deletes what it made', async () => {
    await remove('vpn');
    expect([await connections(), await cloud.api.list(ikePolicy)]).toEqual([[], []]);
    await cloud.expectNoTunnel();
  });
});

describe('Heat with the plug-in', () => {
  beforeAll(async () => {
    await cloud.stock.stop('heat');
    cloud.stock.write('heat.d/plugins.conf', `[DEFAULT]\nplugin_dirs = ${EXAMPLES}/plugins\n`);
    await cloud.stock.start('heat');
  });

  test('makes both policies, the service and the connection', async () => {
    await stack(...creation());
    expect(await cloud.api.list(vpnService)).toMatchObject([{ status: 'ACTIVE' }]);
    await cloud.expectTunnel();
  });

  test('changes the service, and the key and MTU of the connection in place', async () => {
    const [{ id }] = await connections();
    const wish = { psk: 'another key', mtu: 1400, description: 'Head office' };
    await expectKey(wish.psk);
    await cloud.peer.hangUp();
    await update(wish);
    expect(await connections()).toMatchObject([{ id, ...wish }]);
    expect(await cloud.api.list(vpnService)).toMatchObject([{ description: wish.description }]);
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
