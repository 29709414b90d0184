import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { FEATURES } from '../../src/contract/features.js';
import { applyChange } from '../../src/server/core/change.js';
import { ovnProvider } from '../../src/server/providers/ovn/provider.js';
import { StoreUnavailable } from '../../src/server/store/failures.js';
import { drain } from '../../src/server/store/outbox.js';
import { addSubnet, CONNECTIONS, NOTHING, newSite, scratchDir, useOvn } from '../support/api.js';

const atOnce = (count, send) => Promise.all(Array.from({ length: count }, (_, number) => send(number)));

test('connections that are posted at once share transactions, and each gets its own values, key and history', async () => {
  const { cloud, member, connect, group, fetch, router } = await newSite();
  const groups = [await group('cidr', '10.3.0.0/24'), await group('cidr', '10.4.0.0/24')];
  const desired = (n) => ({ name: `c${n}`, psk: `key ${n}`, peer_ep_group_id: groups[n % 2], admin_state_up: n !== 5 });
  const writes = vi.spyOn(cloud.store, 'write');
  const made = await atOnce(40, (n) => connect(desired(n)));
  expect(writes.mock.calls.length).toBeGreaterThan(1);
  expect(writes.mock.calls.length).toBeLessThan(20);

  expect(made).toMatchObject(made.map((_, n) => ({ ...desired(n), status: n === 5 ? 'DOWN' : 'PENDING_CREATE' })));
  const [{ ipsec_site_connections: fetched }] = (await fetch('host-1', router.id)).vpnservices;
  expect(new Map(fetched.map(({ id, psk, peer_cidrs }) => [id, [psk, ...peer_cidrs]]))).toEqual(
    new Map(made.map(({ id }, n) => [id, [`key ${n}`, `10.${3 + (n % 2)}.0.0/24`]])),
  );
  for (const { id, status } of made.slice(4, 7)) {
    expect(await member.get(`${CONNECTIONS}/${id}/status-history`)).toMatchObject([{ status }]);
  }
});

test('one that is refused costs those beside it nothing, and the audit log has each once', async () => {
  const auditLogFile = join(scratchDir(), 'audit.log');
  const { member, usual } = await newSite({ auditLogFile });
  const before = readFileSync(auditLogFile, 'utf8').length;
  const changes = [{}, { ikepolicy_id: NOTHING }, {}, { peer_ep_group_id: usual.local_ep_group_id }, {}];
  const answers = await atOnce(changes.length, (n) => member.post(CONNECTIONS, { ...usual, ...changes[n] }));
  expect(answers.map(({ status, type }) => type ?? status)).toEqual([
    201,
    'IKEPolicyNotFound',
    201,
    'WrongEndpointGroupType',
    201,
  ]);
  const ids = answers.flatMap(({ json }) => json.ipsec_site_connection?.id ?? []).sort();
  expect((await member.get(`${CONNECTIONS}?fields=id`)).map(({ id }) => id).sort()).toEqual(ids);
  const records = readFileSync(auditLogFile, 'utf8').slice(before).trim().split('\n').map(JSON.parse);
  expect(records.map(({ resource_id }) => resource_id).sort()).toEqual([...ids, null, null].sort());
});

test('no caller borrows the rights or the project of another who posts at the same moment', async () => {
  const { admin, member, other, usual } = await newSite();
  const foreign = { ...usual, ikepolicy_id: (await other.create('vpn/ikepolicies')).id };
  const connections = await Promise.all([
    admin.post(CONNECTIONS, { ...foreign, project_id: 'demo' }),
    member.post(CONNECTIONS, foreign),
    member.post(CONNECTIONS, usual),
    other.post(CONNECTIONS, usual),
  ]);
  expect(connections.map(({ status }) => status)).toEqual([201, 404, 201, 404]);

  await admin.update('quotas', 'full', { ipsecpolicy: 0 });
  const policies = await atOnce(2, (n) => admin.post('vpn/ipsecpolicies', { project_id: ['demo', 'full'][n] }));
  expect(policies.map(({ status }) => status)).toEqual([201, 409]);
});

test('of more than a quota allows, as many are made as fit', async () => {
  const { admin, member } = await newSite();
  await admin.update('quotas', 'demo', { ikepolicy: 4 });
  const answers = await atOnce(8, () => member.post('vpn/ikepolicies', {}));
  expect(answers.map(({ status }) => status).sort()).toEqual([201, 201, 201, 409, 409, 409, 409, 409]);
  expect(await member.get('vpn/ikepolicies')).toHaveLength(4);
});

test('a commit whose answer is lost is not run again', async () => {
  const { cloud, other } = await newSite();
  const write = cloud.store.write.bind(cloud.store);
  const made = [];
  vi.spyOn(cloud.store, 'write').mockImplementation(async (work) => {
    made.push(...(await write(work)).result.views);
    throw new StoreUnavailable('The connection to the database was lost.');
  });
  const answers = await atOnce(4, () => other.post('vpn/ikepolicies', {}));
  expect([answers.map(({ status }) => status), made.length]).toEqual([[503, 503, 503, 503], 4]);
  expect(await other.get('vpn/ikepolicies')).toHaveLength(4);
});

test('a request that waits for a slow core holds up no other', async () => {
  const { cloud, member, usual } = await newSite();
  const waiting = [];
  cloud.core = { ...cloud.core, waitForRouter: () => new Promise((resolve) => waiting.push(resolve)) };
  const first = member.post(CONNECTIONS, usual);
  await expect.poll(() => waiting).toHaveLength(1);
  const second = member.post(CONNECTIONS, usual);
  expect(await member.post(CONNECTIONS, { ...usual, ikepolicy_id: NOTHING })).toMatchObject({ status: 404 });
  await expect.poll(() => waiting).toHaveLength(2);
  for (const resolve of waiting) resolve();
  expect(await Promise.all([first, second])).toMatchObject([{ status: 201 }, { status: 201 }]);
});

describe.each(['l3', 'ovn'])('under %s, connections that are posted at once to several routers', (provider) => {
  async function newRouters() {
    const site = await newSite();
    const { cloud, member, external, usual, group } = site;
    if (provider === 'ovn') useOvn(cloud);
    await site.beat('host-1', { provider, features: FEATURES });
    const services = [];
    for (const number of [1, 2, 3]) {
      const subnet = await addSubnet(member, `10.${10 + number}.0.0/24`);
      const router = await member.create('routers', { external_gateway_info: { network_id: external.id } });
      await member.act(router.id, 'add_router_interface', { subnet_id: subnet.id });
      const local_ep_group_id = await group('subnet', subnet.id);
      for (let count = number === 1 ? 2 : 1; count > 0; count--) {
        const { id } = await member.create('vpn/vpnservices', { router_id: router.id });
        services.push({ router, desired: { ...usual, vpnservice_id: id, local_ep_group_id } });
      }
    }
    return { ...site, services };
  }

  test('share a transaction, and leave each router as if they had come one by one', async () => {
    const outcomeOf = async (postAll) => {
      const { cloud, member, services, group } = await newRouters();
      // The second is the third router's own subnet.
      const peers = [await group('cidr', '10.3.0.0/24', '10.4.0.0/24'), await group('cidr', '10.13.0.0/24')];
      const allDesired = peers.flatMap((peer_ep_group_id) =>
        services.map(({ desired }) => ({ ...desired, peer_ep_group_id })),
      );
      const writes = vi.spyOn(cloud.store, 'write');
      const made = await postAll(allDesired.map((desired) => () => member.create(CONNECTIONS, desired)));
      const shown = async ({ router, desired }) => [
        (await member.get(`routers/${router.id}`)).routes.map(({ destination }) => destination).sort(),
        (await member.get(`vpn/vpnservices/${desired.vpnservice_id}`)).status,
      ];
      const states = made.map(({ status, status_reason }) => [status, status_reason]);
      return { writes: writes.mock.calls.length, states, routers: await Promise.all(services.map(shown)) };
    };
    const alone = await outcomeOf(async (posts) => {
      const made = [];
      for (const post of posts) made.push(await post());
      return made;
    });
    const together = await outcomeOf((posts) => Promise.all(posts.map((post) => post())));
    expect(alone.states.filter(([, reason]) => reason === 'address_conflict')).toHaveLength(1);
    expect(together).toEqual({ ...alone, writes: together.writes });
    expect(together.writes).toBeLessThan(alone.writes / 2);
  });

  test('are checked against each other on one router, also if their services differ', async () => {
    const { member, services } = await newRouters();
    const inside = {
      tunnel_type: 'route',
      local_inside_address: '169.254.10.1/30',
      peer_inside_address: '169.254.10.2',
    };
    const answers = await Promise.all(
      services.map(({ desired }) => member.post(CONNECTIONS, { ...desired, ...inside })),
    );
    const [first, second, ...others] = answers.map(({ status }) => status);
    expect([[first, second].sort(), others]).toEqual([
      [201, 400],
      [201, 201],
    ]);
  });

  test('each wait for the core with their own router', async () => {
    const { cloud, member, services } = await newRouters();
    const waitedFor = [];
    cloud.core = { ...cloud.core, waitForRouter: async (id) => void waitedFor.push(id) };
    await Promise.all(services.map(({ desired }) => member.create(CONNECTIONS, desired)));
    expect(waitedFor.sort()).toEqual(services.map(({ router }) => router.id).sort());
  });
});

test('OVN is told of a router when a connection changes its routes, and not for any other change of one', async () => {
  const { cloud, member, usual, service, group, router } = await newSite();
  await member.remove('vpn/vpnservices', service.id);
  useOvn(cloud);
  const { id: vpnservice_id } = await member.create('vpn/vpnservices', { router_id: router.id });
  const connect = () => member.create(CONNECTIONS, { ...usual, vpnservice_id });
  const first = await connect();
  cloud.provider.record = ovnProvider({ wake() {} }, {}).record;
  const told = async (change) => {
    await change;
    const items = [];
    await drain(cloud.store, 'northbound', Number.MAX_SAFE_INTEGER, async (changed) => void items.push(...changed));
    return items;
  };
  expect(await told(connect())).toEqual([]);
  expect(await told(member.update(CONNECTIONS, first.id, { mtu: 1400 }))).toEqual([]);
  const peer_ep_group_id = await group('cidr', '10.9.0.0/24');
  expect(await told(member.update(CONNECTIONS, first.id, { peer_ep_group_id }))).toEqual([`routers/${router.id}`]);
  expect(await told(member.remove(CONNECTIONS, first.id))).toEqual([`routers/${router.id}`]);
});

test('a router that another touches while they are reconciled side by side is reconciled again', async () => {
  const { cloud, member, router } = await newSite();
  const other = await member.create('routers');
  const reconciled = [];
  const reconcileRouter = async (change, id) => {
    reconciled.push(id);
    if (id === other.id) await change.touchRouter(router.id);
    else await new Promise(setImmediate);
  };
  await applyChange({ ...cloud, reconcileRouter }, async (change) => {
    for (const { id } of [router, other]) await change.touchRouter(id);
    await change.reconcile('batched');
  });
  expect(reconciled).toEqual([router.id, other.id, router.id]);
});
