// Takes about 100 s.
import { cpSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createNet, createSite, flat } from '../../dist/lab/provisioning.js';
import { network } from '../../dist/model/network.js';
import { endpointGroup, ikePolicy, ipsecPolicy, siteConnection } from '../../dist/model/vpn.js';
import { newClientLab, OPENTOFU_HOME } from '../support/clients.js';

// The provider sleeps for seconds after each network, subnet, router and interface.
test('OpenTofu applies, plans no change, changes a key and a CIDR, and destroys', { timeout: 600_000 }, async ({
  skip,
}) => {
  skip(
    !process.env.CI && !existsSync(OPENTOFU_HOME),
    'OpenTofu is missing; scripts/test installs it if there is micromamba',
  );
  const { dir, api, asAdmin, run, expectTunnel, expectNoRouters } = await newClientLab();
  await createNet(api, { name: 'public', 'router:external': true, ...flat('public') }, ['198.51.100.0/24']);
  const work = join(dir, 'opentofu');
  cpSync('examples/opentofu/main.tf', join(work, 'main.tf'));
  const variables = { TF_VAR_psk: 'the first key' };
  const tofu = (...args) =>
    run({ ...asAdmin, ...variables }, join(OPENTOFU_HOME, 'bin/tofu'), `-chdir=${work}`, ...args, '-no-color');
  const applyFully = async () => {
    const output = await tofu('apply', '-auto-approve', '-input=false');
    expect(await tofu('plan', '-detailed-exitcode', '-input=false')).toContain('No changes');
    return output;
  };

  await tofu('init', `-plugin-dir=${join(OPENTOFU_HOME, 'providers')}`);
  await applyFully();
  await expectTunnel('10.1.0.1', '10.2.0.1');
  const ids = (await api.list(siteConnection)).map(({ id }) => id);

  variables.TF_VAR_psk = 'the second key';
  expect(await applyFully()).toContain('0 added, 2 changed, 0 destroyed');
  await expectTunnel('10.1.0.1', '10.2.0.1');

  variables.TF_VAR_east_cidr = '10.3.0.0/24';
  await applyFully();
  await expectTunnel('10.1.0.1', '10.3.0.1');
  expect(await api.list(siteConnection)).toMatchObject(ids.map((id) => ({ id, psk: 'the second key' })));

  await tofu('destroy', '-auto-approve', '-input=false');
  await expectNoRouters();
  for (const resource of [endpointGroup, ikePolicy, ipsecPolicy]) expect(await api.list(resource)).toEqual([]);
  expect(await api.list(network)).toMatchObject([{ name: 'public' }]);
});

test("OpenTofu sets Culvert's own fields from value_specs with a provisioner, and plans no change", {
  timeout: 300_000,
}, async ({ skip }) => {
  skip(!process.env.CI && !existsSync(OPENTOFU_HOME), 'OpenTofu is missing');
  const { dir, lab, api, asAdmin, run } = await newClientLab();
  const uplink = await createNet(api, { 'router:external': true, ...flat('public') }, ['198.51.100.0/24']);
  const { subnetIds } = await createNet(api, {}, ['10.1.0.0/24']);
  const { service } = await createSite(api, 'hub', uplink.id, subnetIds);
  const work = join(dir, 'opentofu');
  cpSync('examples/opentofu/extensions/main.tf', join(work, 'main.tf'));
  const variables = {
    ...{ api_url: lab.servers[0].url, token: await api.token() },
    ...{ service_id: service.id, subnet_id: subnetIds[0], psk: 'a', next_psk: 'b' },
  };
  const env = Object.fromEntries(Object.entries(variables).map(([name, value]) => [`TF_VAR_${name}`, value]));
  const tofu = (...args) =>
    run({ ...asAdmin, ...env }, join(OPENTOFU_HOME, 'bin/tofu'), `-chdir=${work}`, ...args, '-no-color');

  await tofu('init', `-plugin-dir=${join(OPENTOFU_HOME, 'providers')}`);
  await tofu('apply', '-auto-approve', '-input=false');
  expect(await api.list(ikePolicy)).toMatchObject([
    {
      extra_encryption_algorithms: ['aes-256-gcm-16', 'aes-128'],
      extra_auth_algorithms: ['sha384'],
      extra_pfs: ['group19', 'group20'],
    },
  ]);
  expect(await api.list(ipsecPolicy)).toMatchObject([
    { extra_encryption_algorithms: ['aes-256-gcm-16'], pfs: 'none', extra_pfs: ['group14'] },
  ]);
  expect(await api.list(siteConnection)).toMatchObject([
    {
      ...{ peer_address: '%any', next_psk: 'b', priority: 10, extra_local_cidrs: ['0.0.0.0/0'] },
      ...{ local_nat: ['10.1.0.0/24=172.16.1.0/24'], peer_nat: ['10.1.0.0/24=172.16.2.0/24'] },
    },
  ]);
  expect(await tofu('plan', '-detailed-exitcode', '-input=false')).toContain('No changes');
});
