// What the openstack CLI, Horizon and Heat ask for beyond the VPN API. scripts/test-platforms runs the last two.
import { describe, expect, test } from 'vitest';
import { Controller } from '../../src/agent/ike/strongswan/controller.js';
import { makePlan } from '../../src/agent/ike/strongswan/plan.js';
import { parseSas } from '../../src/agent/ike/strongswan/sas.js';
import { snapshotOf } from '../../src/agent/ike/strongswan/snapshots.js';
import { discoveryRoutes } from '../../src/server/api/discovery.js';
import { l3Provider } from '../../src/server/providers/l3.js';
import { CONNECTIONS, newServer, newSite } from '../support/api.js';
import { enrol, IDENTITY } from '../support/routes.js';
import { tunnel } from '../support/tunnel.js';

test("the L3 scheduler's paths show and move the routers that the VPN scheduler's do", async () => {
  const { admin, member, router, beat, refuses } = await newSite();
  await beat('host-2');
  const [first, second] = [...(await admin.get('agents?host=host-1')), ...(await admin.get('agents?host=host-2'))];
  const hosts = async (name) => (await admin.get(`routers/${router.id}/${name}-agents`)).map(({ host }) => host);
  expect(await hosts('l3')).toEqual(['host-1']);
  await admin.remove(`agents/${first.id}/l3-routers`, router.id);
  expect((await admin.send('POST', `agents/${second.id}/l3-routers`, { router_id: router.id })).status).toBe(201);
  expect([await hosts('l3'), await hosts('vpn')]).toEqual([['host-2'], ['host-2']]);
  expect(await admin.get(`agents/${second.id}/l3-routers`)).toMatchObject([{ id: router.id }]);
  await refuses(() => member.send('GET', `routers/${router.id}/l3-agents`), 403, 'PolicyNotAuthorized');
});

test.each([
  ['every router', 'local', true],
  ['routers with a service', 'local', false],
  ['routers with a service', 'proxied', false],
])('where agents host %s and the core is %s, the L3 scheduler is announced: %s', async (hosts, type, announced) => {
  const routes = discoveryRoutes({ provider: { ...l3Provider, hosts }, core: { api: { type } } });
  const { extensions } = await routes.find(({ path }) => path === '/extensions').GET.run();
  expect(extensions.some(({ alias }) => alias === 'l3_agent_scheduler')).toBe(announced);
});

test('there are no floating IPs or security groups, and none is announced or can be made', async () => {
  const { member, refuses } = await newServer();
  for (const path of ['floatingips', 'security-groups', 'security-group-rules']) {
    expect((await member.send('GET', `${path}?tenant_id=demo`)).json).toEqual({ [path.replaceAll('-', '_')]: [] });
    await refuses(() => member.post(path, {}), 405, 'HTTPMethodNotAllowed');
  }
  expect((await member.send('GET', 'extensions/security-group')).status).toBe(404);
});

test("a port has an empty list of security groups, and Horizon's forms may send that back", async () => {
  const { member, refuses } = await newServer();
  const { id: network_id } = await member.create('networks', {});
  const { id, security_groups } = await member.create('ports', { network_id });
  expect(security_groups).toEqual([]);
  expect(await member.create('ports', { network_id, security_groups })).toMatchObject({ security_groups });
  expect(await member.update('ports', id, { security_groups })).toMatchObject({ security_groups });
  await refuses(() => member.put('ports', id, { security_groups: [id] }), 400, 'HTTPBadRequest', 'no security groups');
});

test("the quota of floating IPs is 0, and Horizon's form may send that back", async () => {
  const { admin, member, refuses } = await newServer();
  expect((await member.get('quotas/demo/details')).floatingip).toEqual({ limit: 0, used: 0, reserved: 0 });
  expect(await admin.update('quotas', 'demo', { router: 3, floatingip: 0 })).toMatchObject({ router: 3 });
  for (const floatingip of [1, -1]) {
    await refuses(() => admin.put('quotas', 'demo', { router: 4, floatingip }), 400, 'HTTPBadRequest', 'no floating');
  }
});

test('not even an admin is offered a token for a domain or the system', async () => {
  const { admin } = await newServer();
  const { token } = await enrol(admin, 'demo', 'admin', 'ann');
  for (const scope of ['domains', 'system']) {
    const { json } = await admin.send('GET', `${IDENTITY}/auth/${scope}`, undefined, { 'x-auth-token': token });
    expect(json[scope]).toEqual([]);
  }
});

test("Heat's dpd.actions is dpd.action", async () => {
  const { member, connect, refuses } = await newSite();
  const { id, dpd } = await connect({ dpd: { actions: 'restart', interval: 10, timeout: 30 } });
  expect(dpd).toEqual({ action: 'restart', interval: 10, timeout: 30 });
  expect((await member.update(CONNECTIONS, id, { dpd: { actions: 'clear' } })).dpd).toEqual({
    ...dpd,
    action: 'clear',
  });
  for (const wrong of [{ actions: 'panic' }, { actions: 'hold', action: 'clear' }]) {
    await refuses(() => member.put(CONNECTIONS, id, { dpd: wrong }), 400, 'HTTPBadRequest', 'dpd.action');
  }
});

describe('while Heat replaces a connection, strongSwan', () => {
  /** The plan of both connections, and the old one's SA. */
  function beside(changes) {
    const tunnels = [tunnel('old'), tunnel('new', changes)];
    const plan = makePlan(tunnels, { esp: 'userspace', salt: 'salt', loaded: new Set() });
    const [{ ike, pairs, connection }, replacement] = plan.tunnels;
    const name = pairs[0].combined;
    const { local_cidrs, peer_cidrs } = connection.traffic;
    const child = { name, uniqueid: '7', state: 'INSTALLED', 'local-ts': local_cidrs, 'remote-ts': peer_cidrs };
    const sas = parseSas([{ [ike]: { uniqueid: '1', state: 'ESTABLISHED', version: '2', 'child-sas': { child } } }]);
    return { replacement, sas, ...new Controller().decide(plan, sas, 0, true) };
  }

  test.each([{ mtu: 1400 }, { dpd_interval: 10 }, { initiator: 'response-only' }])(
    'counts the old SA for a copy with %j, as the daemon would make no second one',
    (changes) => {
      const { replacement, sas, states, actions } = beside(changes);
      expect([states.get('old'), states.get('new'), actions]).toEqual([{ status: 'ACTIVE' }, { status: 'ACTIVE' }, []]);
      expect(snapshotOf(replacement, sas, { attempted: false }).childSas).toHaveLength(1);
      expect(new Controller().reset([replacement], sas)).toEqual([{ kind: 'close-ike', id: '1' }]);
    },
  );

  test.each([{ peer_cidrs: ['10.2.0.0/25'] }, { local_id: 'me.example' }])('negotiates anew for %j', (changes) => {
    const { states, actions } = beside(changes);
    expect([states.get('new').status, actions]).toMatchObject(['DOWN', [{ kind: 'initiate' }]]);
  });
});
