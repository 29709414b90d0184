// Takes about 60 s.
import { appendFileSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { network } from '../../dist/model/network.js';
import { endpointGroup, ikePolicy, ipsecPolicy, siteConnection, vpnService } from '../../dist/model/vpn.js';
import { newClientLab } from '../support/clients.js';

const SCRIPT = 'examples/two-sites.sh';

// Each command spends a second or more on starting Python.
test('the openstack CLI makes a tenant, who connects two sites with every vpn command', {
  timeout: 900_000,
}, async () => {
  const { lab, api, asAdmin, run, expectTunnel, expectNoRouters } = await newClientLab();
  const openstack = (line) => run(asAdmin, 'openstack', ...line.split(' '));

  const [{ Commands }] = JSON.parse(await openstack('command list --group neutronclient -f json'));
  const commands = Commands.filter((command) => command.startsWith('vpn '));
  expect(commands.length).toBeGreaterThanOrEqual(25);
  expect(commands.filter((command) => !readFileSync(SCRIPT, 'utf8').includes(command))).toEqual([]);

  await run(asAdmin, SCRIPT, 'uplink');
  const projectId = (await openstack('project create acme -f value -c id')).trim();
  await openstack('user create ann --password pässwörd');
  await openstack('role add member --user ann --project acme');
  const asAnn = {
    OS_AUTH_URL: `${lab.servers[0].url}/identity`,
    OS_USERNAME: 'ann',
    OS_PASSWORD: 'pässwörd',
    OS_PROJECT_NAME: 'acme',
    OS_USER_DOMAIN_NAME: 'Default',
    OS_PROJECT_DOMAIN_NAME: 'Default',
  };

  await run(asAnn, SCRIPT, 'create');
  await expectTunnel('10.1.0.1', '10.2.0.1');
  expect(await run(asAnn, SCRIPT, 'show', 'change')).toMatch(/west-to-east.*ACTIVE/);
  expect(await api.list(siteConnection, 'name=west-to-east')).toMatchObject([
    { project_id: projectId, mtu: 1400, dpd: { action: 'restart' } },
  ]);
  expect(await api.list(ikePolicy)).toMatchObject([{ lifetime: { value: 14_400 } }]);
  expect(await api.list(vpnService, 'name=west')).toMatchObject([{ description: 'Head office' }]);
  await expectTunnel('10.1.0.1', '10.2.0.1');

  expect(await openstack('network agent list --router west -f value -c Host')).toMatch(/^vpn-host-[12]\n$/);
  // As docs/clients.md has it.
  appendFileSync(asAdmin.OS_CLIENT_CONFIG_FILE, '    compute_endpoint_override: unused\n');
  await openstack('quota set acme --routers 5');
  const limits = ['--network', '20', '--ipsec_site_connection=50'];
  await run(asAdmin, 'neutron', 'quota-update', '--tenant-id', projectId, ...limits);
  expect((await api.request('GET', `quotas/${projectId}`)).quota).toMatchObject({
    router: 5,
    ipsec_site_connection: 50,
  });

  await run(asAnn, SCRIPT, 'delete');
  await expectNoRouters();
  for (const resource of [endpointGroup, ikePolicy, ipsecPolicy, network]) {
    expect(await api.list(resource, `project_id=${projectId}`)).toEqual([]);
  }
});
