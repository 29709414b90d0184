// Takes about 90 s.
import { cpSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createNet, flat } from '../../dist/lab/provisioning.js';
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
