// What docs/horizon-and-heat.md says of Heat in front of stock neutron-vpnaas. Culvert takes no part.
import { resolve } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { createNet, createRouter } from '../../../dist/lab/provisioning.js';
import { ipsecPolicy, siteConnection, vpnService } from '../../../dist/model/vpn.js';
import { PSK, SCRIPT, Stock } from '../../openstack/support/stock.js';
import { start } from '../../support/culvert.js';

let stock: Stock;
let api: ReturnType<Stock['client']>;
let site: { router: string; subnet: string; ipsec_policy_id: string };

/** Gives what Heat has to say of a stack that must fail within a minute. */
async function failureOf(name, parameters = {}) {
  const peer = { peer_address: '203.0.113.201', peer_cidrs: '10.101.0.0/24', psk: PSK };
  const flags = Object.entries({ ...site, ...peer, ...parameters }).flatMap((pair) => ['--parameter', pair.join('=')]);
  const creation = ['stack', 'create', name, '-t', resolve('examples/heat/vpn.yaml'), '--wait', '--timeout', '1'];
  return (await start(SCRIPT, ['exec', '--stock', '--as', 'member', 'openstack', ...creation, ...flags]).done).stdout;
}

beforeAll(async () => {
  stock = await Stock.up(['--agents', '1'], { fresh: true });
  await stock.start('heat');
  api = stock.client('member');
  const { subnetIds } = await createNet(api, { name: 'office' }, ['10.1.0.0/24']);
  site = {
    router: await createRouter(api, await stock.publicNetwork(), subnetIds, { name: 'edge' }),
    subnet: subnetIds[0],
    ipsec_policy_id: (await api.create(ipsecPolicy, { auth_algorithm: 'sha1' })).id,
  };
});
afterAll(() => stock?.down());

test('Neutron leaves a service without connections pending, so the stack times out', async () => {
  expect(await failureOf('whole')).toMatch(/CREATE_FAILED.*Timed out/i);
  expect(await api.list(vpnService)).toMatchObject([{ status: 'PENDING_CREATE' }]);
  expect(await api.list(siteConnection)).toEqual([]);
});

test("Neutron refuses Heat's dpd", async () => {
  const [{ id }] = await api.list(vpnService);
  expect(await failureOf('connection', { service_id: id })).toMatch(/CREATE_FAILED.*Unexpected keys supplied: actions/);
});
