// Takes about 5 s.
import { afterAll, expect, test } from 'vitest';
import { createNet, createRouter } from '../../dist/lab/provisioning.js';
import { endpointGroup, ikePolicy, ipsecPolicy, vpnService } from '../../dist/model/vpn.js';
import { Cloud } from '../support/cloud.js';
import { commandsOf } from '../support/tenant.js';

const cloud = new Cloud({ provider: 'l3', hosts: 1 });
afterAll(() => cloud.destroy());

test('under l3, connect --redundant points to HA routers and leaves nothing', async () => {
  await cloud.start();
  await createRouter(cloud.api, cloud.wan.id, (await createNet(cloud.api, {}, ['10.1.0.0/24'])).subnetIds);
  const desired = ['--redundant', '--peer', '203.0.113.99', '--peer-cidr', '10.9.0.0/24'];
  const { status, stderr } = await commandsOf(cloud).run('connect', 'plant', ...desired);
  expect([status, stderr]).toEqual([1, expect.stringMatching(/Invalid --redundant.*need the provider ovn.*HA router/)]);
  const left = await Promise.all(
    [vpnService, endpointGroup, ikePolicy, ipsecPolicy].map((each) => cloud.api.list(each)),
  );
  expect(left.flat()).toEqual([]);
});
