// Horizon in Chromium. Each test goes on from the last. CULVERT_SCREENSHOTS names a folder for pictures.
import { execFileSync } from 'node:child_process';
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { chromium } from 'playwright-core';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { readCloud } from '../../../dist/client/clouds.js';
import { network, port, router, subnet } from '../../../dist/model/network.js';
import { endpointGroup, ikePolicy, ipsecPolicy, siteConnection, vpnService } from '../../../dist/model/vpn.js';
import { PSK } from '../../openstack/support/stock.js';
import { SITE, startCloud } from './cloud.js';

const HORIZON = 'http://127.0.0.1:8000';
const BUILT_IN = '127.0.0.1:9697';

/** The VPN panel's name for each resource's tab. */
const TABS = new Map([
  [siteConnection, 'ipsecsiteconnections'],
  [vpnService, 'vpnservices'],
  [endpointGroup, 'endpointgroups'],
  [ikePolicy, 'ikepolicies'],
  [ipsecPolicy, 'ipsecpolicies'],
]);

let cloud: Awaited<ReturnType<typeof startCloud>>;
let browser: Awaited<ReturnType<typeof chromium.launch>>;
let page: Awaited<ReturnType<typeof browser.newPage>>;
const logRead = { horizon: 0, culvert: 0 };
const offences = [];

/** The matching lines of a log, since the last call. */
function newLines(name, pattern) {
  const log = cloud.stock.log(name);
  const lines = log.slice(logRead[name]).match(pattern) ?? [];
  logRead[name] = log.length;
  return lines;
}

/** Horizon hides some of these from its user. */
const refusedRequests = () => newLines('culvert', /"status":[45]\d\d,.*/g);

/** Since the last call: Horizon's errors, the requests that Culvert refused, and pages that failed or went elsewhere. */
const complaints = () => [
  ...offences.splice(0),
  ...newLines('horizon', /^.*(ERROR|Traceback|Recoverable error).*$/gm),
  ...refusedRequests(),
];

async function logIn(username, password, region = 'Keystone') {
  await page?.close();
  page = await browser.newPage({ viewport: { width: 1280, height: 900 } });
  page.setDefaultTimeout(90_000);
  page.on('request', (request) => request.url().startsWith(HORIZON) || offences.push(request.url()));
  page.on('response', (answer) => answer.status() < 400 || offences.push(`${answer.status()} ${answer.url()}`));
  await page.goto(`${HORIZON}/auth/login/?next=/project/vpn/`);
  await page.locator('[name=region]').selectOption({ label: region });
  await fill(page, { username, password });
  await page.getByRole('button', { name: 'Sign In' }).click();
  await page.getByRole('heading', { name: 'Virtual Private Network' }).waitFor();
}

async function shoot(name) {
  const folder = process.env.CULVERT_SCREENSHOTS;
  if (folder) await page.screenshot({ path: join(folder, `horizon-${name}.png`), fullPage: true });
}

async function visit(path) {
  await page.goto(new URL(path, HORIZON).href);
  expect(await page.locator('.messages .alert-danger').allInnerTexts(), path).toEqual([]);
  await shoot(new URL(page.url()).href.slice(HORIZON.length + 1).replace(/\W+/g, '-'));
}

const openTab = (resource) => visit(`/project/vpn/?tab=vpntabs__${TABS.get(resource)}`);
const rowOf = (name) => page.getByRole('row').filter({ has: page.getByRole('link', { name, exact: true }) });
const dialog = () => page.locator('.modal.in');

/** Fields are given by name, and choices by their text. */
async function fill(form, fields) {
  for (const [name, value] of Object.entries(fields)) {
    const field = form.locator(`[name=${name}]`).first();
    const kind = await field.evaluate((each) => (each.closest('.themable-select') ? 'menu' : each.type));
    if (kind === 'menu') {
      const menu = field.locator('..');
      await menu.getByRole('button').click();
      await menu.locator('a').getByText(value, { exact: true }).click();
    } else if (kind === 'checkbox') await form.getByLabel(value).check();
    else if (kind === 'select-one') await field.selectOption({ label: value });
    else await field.fill(String(value));
  }
}

/** Presses the dialog's button, and gives the message on the page that follows. */
async function submit(button) {
  const control = dialog().locator('.modal-footer').getByText(button, { exact: true });
  await Promise.all([page.waitForEvent('load'), control.click()]);
  return (await page.locator('.messages .alert').first().innerText()).trim();
}

async function add(resource, fields) {
  await openTab(resource);
  await page.locator('.tab-pane.active').getByRole('link', { name: /Add / }).click();
  await fill(dialog(), fields);
  return submit('Add');
}

async function act(name, action) {
  const control = rowOf(name).locator('.actions_column').getByText(action);
  if (!(await control.isVisible())) await rowOf(name).locator('.dropdown-toggle').click();
  await control.click();
}

async function edit(resource, name, fields) {
  await openTab(resource);
  await act(name, /Edit /);
  await fill(dialog(), fields);
  expect(await submit('Save Changes')).toMatch(/^Success/);
  return (await cloud.api.list(resource, `name=${name}`))[0];
}

/** Opens a form by the text of its link, in the named row or above the table. `steps` are its pages' fields. */
async function useForm(path, [row, link], steps, button) {
  await visit(path);
  if (row) await act(row, link);
  else await page.getByRole('link', { name: link }).click();
  for (const [index, fields] of steps.entries()) {
    if (index > 0) await dialog().getByRole('button', { name: 'Next' }).click();
    await fill(dialog(), fields);
  }
  expect(await submit(button), `${path} ${link}`).toMatch(/^Success/);
}

/** Opens each panel that the menu offers under these paths, and gives their paths. */
async function visitPanels(...prefixes) {
  const links = await page.locator('#sidebar a[href^="/"]').evaluateAll((all) => all.map((each) => each.pathname));
  const paths = links.filter((path) => prefixes.some((prefix) => path.startsWith(prefix)));
  for (const path of paths) await visit(path);
  return paths;
}

beforeAll(async () => {
  cloud = await startCloud();
  const regions = [
    [cloud.stock.env.OS_AUTH_URL, 'Keystone'],
    [`http://${BUILT_IN}/identity/v3`, 'Built-in'],
  ];
  await cloud.stock.run('ctl', 'mkdir', join(cloud.stock.dir, 'etc/horizon.d'));
  cloud.stock.write('horizon.d/regions.py', `AVAILABLE_REGIONS = ${JSON.stringify(regions)}\n`);
  // As docs/horizon-and-heat.md has it.
  cpSync('examples/horizon', join(cloud.stock.dir, 'etc'), { recursive: true });
  cloud.stock.write('horizon.d/overrides.py', "HORIZON_CONFIG['customization_module'] = 'culvert_horizon.overrides'\n");
  await cloud.stock.start('horizon');
  const executablePath = execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim();
  browser = await chromium.launch({ executablePath, args: ['--disable-gpu'] });
  await logIn('member', cloud.stock.env.OS_PASSWORD);
});
afterEach(async ({ task }) => {
  if (task.result.state === 'fail') await shoot(task.id);
  expect(complaints()).toEqual([]);
});
afterAll(async () => {
  await browser?.close();
  await cloud?.stock.down();
});

test('a member makes a network behind a router', async () => {
  await visit('/project/networks/');
  await page.getByRole('link', { name: 'Create Network' }).click();
  await fill(dialog(), { net_name: 'office' });
  await dialog().getByRole('button', { name: 'Next' }).click();
  await fill(dialog(), { subnet_name: 'office', cidr: SITE.cidr });
  await dialog().getByRole('button', { name: 'Next' }).click();
  expect(await submit('Create')).toMatch(/^Success/);

  await visit('/project/routers/');
  await page.getByRole('link', { name: 'Create Router' }).click();
  await fill(dialog(), { name: 'edge', external_network: 'public' });
  expect(await submit('Create Router')).toMatch(/^Success/);
  const [edge] = await cloud.api.list(router);
  await visit(`/project/routers/${edge.id}/?tab=router_details__interfaces`);
  await page.getByRole('link', { name: 'Add Interface' }).click();
  await fill(dialog(), { subnet_id: `office: ${SITE.cidr} (office)` });
  expect(await submit('Submit')).toMatch(/^Success/);
  await cloud.expectCallFrom(edge, PSK);
  await cloud.expectNoTunnel();
});

test('a policy is refused with the SHA-1 that its form starts with', async () => {
  expect(await add(ikePolicy, { name: 'weak' })).toMatch(/^Error: Unable to add IKE policy/);
  expect(refusedRequests()).toEqual([expect.stringMatching(/400.*POST .*ikepolicies/)]);
  expect(await cloud.api.list(ikePolicy)).toEqual([]);
});

test('policies are made and edited', async () => {
  const proposal = { auth_algorithm: 'sha256', encryption_algorithm: 'aes-256', pfs: 'group14' };
  for (const [resource, fields] of [
    [ikePolicy, { name: 'ike', ike_version: 'v2', ...proposal }],
    [ipsecPolicy, { name: 'esp', ...proposal }],
  ]) {
    expect(await add(resource, fields)).toMatch(/^Success/);
    const edited = await edit(resource, fields.name, { lifetime_value: 7200 });
    expect(edited).toMatchObject({ ...fields, lifetime: { value: 7200 } });
  }
});

test('a service, endpoint groups and a connection are made, and the tunnel passes a ping', async () => {
  const { address, cidr } = cloud.peer;
  const connection = {
    ...{ name: 'to-branch', vpnservice_id: 'vpn', ikepolicy_id: 'ike', ipsecpolicy_id: 'esp' },
    ...{ local_ep_group_id: 'here', peer_ep_group_id: 'there', peer_address: address, peer_id: address, psk: PSK },
  };
  for (const [resource, fields] of [
    [vpnService, { name: 'vpn', router_id: 'edge' }],
    [endpointGroup, { name: 'here', type: 'Subnet (for local systems)', subnets: SITE.cidr }],
    [endpointGroup, { name: 'there', cidrs: cidr }],
    [siteConnection, connection],
  ]) {
    expect(await add(resource, fields)).toMatch(/^Success/);
  }
  await cloud.expectTunnel();
  await openTab(siteConnection);
  await rowOf('to-branch').getByText('Active').waitFor();
});

test('those are edited, and the tunnel passes a ping with its new key', async () => {
  const described = { description: 'Head office' };
  expect(await edit(vpnService, 'vpn', described)).toMatchObject(described);
  expect(await edit(endpointGroup, 'here', described)).toMatchObject(described);
  const desired = { psk: 'another key', mtu: 1400 };
  await cloud.expectCallFrom((await cloud.api.list(router))[0], desired.psk);
  await cloud.peer.hangUp();
  const edited = await edit(siteConnection, 'to-branch', { ...desired, dpd_action: 'restart' });
  expect(edited).toMatchObject({ ...desired, dpd: { action: 'restart' } });
  await cloud.expectTunnel();
});

test("no page of a member's shows an error", async () => {
  for (const resource of TABS.keys()) {
    const [{ name, id }] = await cloud.api.list(resource);
    await openTab(resource);
    await visit(await rowOf(name).getByRole('link', { name, exact: true }).getAttribute('href'));
    await page.getByText(id).waitFor();
  }
  expect(await visitPanels('/project/')).toEqual(
    expect.arrayContaining(['network_topology', 'floating_ips', 'security_groups'].map((each) => `/project/${each}/`)),
  );
  const [{ id, network_id }] = await cloud.api.list(subnet, 'name=office');
  const [{ id: portId }] = await cloud.api.list(port, `network_id=${network_id}`);
  const pages = [
    `${network_id}/detail`,
    `subnets/${id}/detail`,
    `ports/${portId}/detail`,
    `${network_id}/ports/create`,
  ];
  for (const path of pages) await visit(`/project/networks/${path}`);
  const [edge] = await cloud.api.list(router);
  for (const tab of ['overview', 'interfaces', 'extraroutes'])
    await visit(`/project/routers/${edge.id}/?tab=router_details__${tab}`);
  await visit('/project/network_topology/');
  await page.locator('#flatTopologyCanvasContainer').getByText('office').first().waitFor({ state: 'attached' });
  await shoot('topology');
});

test("a member's other forms for networks and routers work, and the tunnel stays", async () => {
  const [{ network_id }] = await cloud.api.list(subnet, 'name=office');
  const [edge] = await cloud.api.list(router);
  const tab = (name) => `/project/networks/${network_id}/detail?tab=network_tabs__${name}_tab`;
  await useForm('/project/networks/', ['office', 'Edit Network'], [{ name: 'lan' }], 'Save Changes');
  await useForm(tab('subnets'), ['office', 'Edit Subnet'], [{ subnet_name: 'lan' }, {}], 'Save');
  await useForm(tab('ports'), [null, 'Create Port'], [{ name: 'printer' }], 'Create');
  await useForm(tab('ports'), ['printer', 'Edit Port'], [{ name: 'scanner' }], 'Update');
  await useForm(tab('ports'), ['scanner', 'Delete Port'], [], 'Delete Port');
  await useForm('/project/routers/', ['edge', 'Edit Router'], [{ name: 'gateway' }], 'Save Changes');
  const route = { destination: '10.9.0.0/24', nexthop: '10.1.0.9' };
  const routes = `/project/routers/${edge.id}/?tab=router_details__extraroutes`;
  await useForm(routes, [null, 'Add Static Route'], [route], 'Submit');
  expect(await cloud.api.show(router, edge.id)).toMatchObject({ name: 'gateway', routes: [route] });
  expect(await cloud.api.list(subnet, `network_id=${network_id}`)).toMatchObject([{ name: 'lan' }]);
  await cloud.expectTunnel();
});

test("an admin sees the router's agent and sets quotas, and no page shows an error", async () => {
  await logIn('admin', cloud.stock.env.OS_PASSWORD);
  await visit('/admin/networks/');
  expect(await visitPanels('/admin/')).toContain('/admin/info/');
  const [{ id, project_id }] = await cloud.api.list(router);
  await visit(`/admin/routers/${id}/`);
  await page.getByRole('cell', { name: 'controller' }).waitFor();
  await visit('/identity/');
  await act('demo', 'Modify Quotas');
  await fill(dialog(), { router: 3 });
  expect(await submit('Save')).toMatch(/^Success/);
  expect(await cloud.api.request('GET', `quotas/${project_id}`)).toMatchObject({ quota: { router: 3 } });
});

test('an admin makes, edits and deletes a provider network', async () => {
  const segment = { network_type: 'Flat', physical_network: 'lan' };
  const steps = [{ name: 'acme', tenant_id: 'demo', ...segment }, { cidr: '10.5.0.0/24' }, {}];
  await useForm('/admin/networks/', [null, 'Create Network'], steps, 'Create');
  const [made] = await cloud.stock.admin.list(network, 'name=acme');
  expect(made).toMatchObject({ 'provider:network_type': 'flat', 'provider:physical_network': 'lan' });
  for (const tab of ['overview', 'subnets_tab', 'ports_tab'])
    await visit(`/admin/networks/${made.id}/detail?tab=network_tabs__${tab}`);
  await visit('/admin/info/?tab=system_info__network_agents');
  await page.getByRole('cell', { name: 'VPN Agent', exact: true }).waitFor();
  await useForm('/admin/networks/', ['acme', 'Edit Network'], [{ name: 'globex' }], 'Save Changes');
  await useForm('/admin/networks/', ['globex', 'Delete Network'], [], 'Delete Network');
  expect(await cloud.stock.admin.list(network, `id=${made.id}`)).toEqual([]);
});

test('every VPN resource is deleted', async () => {
  await logIn('member', cloud.stock.env.OS_PASSWORD);
  for (const resource of TABS.keys()) {
    for (const { name } of await cloud.api.list(resource)) {
      await openTab(resource);
      await act(name, /Delete /);
      expect(await submit(/Delete /)).toMatch(/^Success/);
    }
    expect(await cloud.api.list(resource)).toEqual([]);
  }
  await cloud.expectNoTunnel();
});

test('Horizon also logs in with the built-in identity', async () => {
  const stateDir = join(cloud.stock.dir, 'ctl/built-in');
  await cloud.culvert.stop();
  const culvert = await cloud.stock.spawnCulvert(
    'ctl',
    'built-in',
    'up',
    '--state-dir',
    stateDir,
    '--listen',
    BUILT_IN,
  );
  await culvert.says(/is ready/);
  const { username, password } = readCloud(join(stateDir, 'clouds.yaml')).auth;
  await logIn(username, password, 'Built-in');
  expect(await add(ikePolicy, { name: 'ike', auth_algorithm: 'sha256' })).toMatch(/^Success/);
  expect(await visitPanels('/project/', '/admin/')).toContain('/admin/routers/');
});
