import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { loadConfig } from '../../src/config/load.js';
import { FEATURES } from '../../src/contract/features.js';
import { refuseUnknownFeatures } from '../../src/server/cluster/feature-uses.js';
import { networkRows } from '../../src/server/providers/ovn/logical-rows.js';
import { addSubnet, newServer, newSite, scratchDir } from '../support/api.js';

const CAPABLE = { features: FEATURES, vlans: true };
const OLDER = { features: FEATURES.filter((name) => name !== 'vlan_networks') };
const NO_8021Q = { features: FEATURES, vlans: false };

const ID = 'provider:segmentation_id';
const segment = (type, physnet, id) => ({
  'provider:network_type': type,
  'provider:physical_network': physnet,
  [ID]: id,
});
const vlan = (id, physnet = 'public') => segment('vlan', physnet, id);

async function newVlanServer(settings) {
  const server = await newServer(settings);
  await server.beat('host-1', CAPABLE);
  return server;
}

describe('a VLAN network', () => {
  test('shares its physical network with a flat one and other VLANs, and its id with none', async () => {
    const { admin, member, refuses } = await newVlanServer();
    const first = await admin.create('networks', { ...vlan('100'), project_id: 'demo' });
    expect(first).toMatchObject({ ...vlan(100), mtu: 1500 });
    expect(await member.get(`networks/${first.id}`)).not.toHaveProperty(ID);
    for (const other of [segment('flat', 'public', null), vlan(1), vlan(4094), vlan(100, 'ha')])
      expect(await admin.create('networks', other)).toMatchObject(other);
    await refuses(() => admin.post('networks', vlan(100)), 409, 'VlanIdInUse', first.id);
    await refuses(() => admin.post('networks', segment('flat', 'public')), 409, 'FlatNetworkInUse');
    await refuses(() => admin.put('networks', first.id, { [ID]: 7 }), 400, 'HTTPBadRequest', 'cannot be changed');
    await admin.remove('networks', first.id);
    await admin.create('networks', vlan(100));
  });

  test('does not give its id away to a member who filters or sorts by it', async () => {
    const { admin, member, refuses } = await newVlanServer();
    const { id } = await admin.create('networks', { ...vlan(100), project_id: 'demo' });
    for (const guess of [100, 101]) expect(await member.get(`networks?${ID}=${guess}`)).toMatchObject([{ id }]);
    await refuses(() => member.send('GET', `networks?sort_key=${ID}&sort_dir=asc`), 400, 'HTTPBadRequest', 'sort_key');
  });

  test('is refused with what is wrong', async () => {
    const { admin, member, refuses } = await newVlanServer();
    for (const attributes of [vlan(7), segment('vlan'), { [ID]: 7 }, { segments: [vlan(7)] }])
      await refuses(() => member.post('networks', attributes), 403, 'PolicyNotAuthorized');
    for (const [attributes, cause] of [
      [vlan(0), '1 to 4094'],
      [vlan(4095), '1 to 4094'],
      [vlan(7, null), 'needs a provider:physical_network'],
      [vlan(7, 'nowhere'), '--bridge-mapping'],
      [segment('flat', 'public', 7), 'needs the provider:network_type vlan'],
      [segment(undefined, 'public', 7), 'needs the provider:network_type vlan'],
    ])
      await refuses(() => admin.post('networks', attributes), 400, 'InvalidInput', cause);
  });

  test('gets a free id of the ranges, also when requests race, and is listed by it', async () => {
    const vlanRanges = [
      { physnet: 'public', first: 8, last: 11 },
      { physnet: 'ha', first: 100, last: 100 },
    ];
    const { admin, refuses } = await newVlanServer({ vlanRanges });
    await admin.create('networks', vlan(9));
    const made = await Promise.all([1, 2, 3].map(() => admin.create('networks', vlan())));
    expect(new Set(made.map((each) => each[ID]))).toEqual(new Set([8, 10, 11]));
    await refuses(() => admin.post('networks', vlan()), 503, 'NoNetworkAvailable', 'network_vlan_ranges');
    expect(await admin.create('networks', segment('vlan'))).toMatchObject(vlan(100, 'ha'));

    expect(await admin.get(`networks?${ID}=10`)).toMatchObject([vlan(10)]);
    await admin.create('networks');
    const sorted = [];
    for (let page = [{}]; page.length > 0; sorted.push(...page))
      page = await admin.get(`networks?sort_key=${ID}&sort_dir=asc&limit=2&marker=${sorted.at(-1)?.id ?? ''}`);
    expect(sorted.map((each) => each[ID])).toEqual([null, 8, 9, 10, 11, 100]);
  });

  test('waits until every server has the feature, and then keeps out one that has not', async () => {
    const { admin, cloud, refuses } = await newVlanServer();
    const older = { id: 'a', host: 'old', address: '', version: '0.2.0', features: '[]', migration: '006-servers' };
    await cloud.store.write((db) =>
      db
        .insertInto('servers')
        .values({ ...older, started_at: 0, heartbeat_at: cloud.now() })
        .execute(),
    );
    await refuses(() => admin.post('networks', vlan(7)), 409, 'FeatureNotAvailable', 'old (0.2.0)');
    await cloud.store.write((db) => db.deleteFrom('servers').execute());
    const { id } = await admin.create('networks', vlan(7));
    // This is what a release without the feature finds.
    await cloud.store.write((db) => db.updateTable('feature_uses').set({ feature: 'unknown' }).execute());
    await expect(cloud.store.read(refuseUnknownFeatures)).rejects.toThrow(`networks ${id}`);
  });

  test('is a localnet port with a tag under ovn, and a flat one has none', () => {
    const localnet = (id) =>
      networkRows({ id: 'a', provider_physical_network: 'lan', provider_segmentation_id: id })[1];
    expect(localnet(7).columns).toMatchObject({ type: 'localnet', tag: 7, tag_request: 7 });
    expect(localnet(0).columns).toMatchObject({ tag: [], tag_request: [] });
  });
});

test('network_vlan_ranges is read as Neutron reads it', () => {
  const rangesOf = (text) => {
    const file = join(scratchDir(), 'culvert.conf');
    writeFileSync(file, `[ml2_type_vxlan]\nvni_ranges = 1:9\n[ml2_type_vlan]\nnetwork_vlan_ranges = ${text}`);
    return loadConfig({ configFile: [file] }, {}).vlanRanges.map(Object.values);
  };
  expect(rangesOf('lan:5:5, lan:100:199,wan')).toEqual([
    ['lan', 5, 5],
    ['lan', 100, 199],
    ['wan', 1, 4094],
  ]);
  for (const text of ['lan:5', 'lan:0:5', 'lan:9:5', 'lan:1:4095', ':1:5'])
    expect(() => rangesOf(text), text).toThrow(/network_vlan_ranges.*PHYSNET:FIRST:LAST/);
});

describe('segments', () => {
  test("take what Terraform's provider sends, and are shown as the provider attributes alone", async () => {
    const { admin } = await newVlanServer({ vlanRanges: [{ physnet: 'public', first: 20, last: 29 }] });
    for (const [sent, shown] of [
      [segment('flat', 'public', 0), segment('flat', 'public', null)],
      [vlan(7), vlan(7)],
      [vlan(0), vlan(20)],
      [vlan(0, ''), vlan(21)],
      [segment('local', '', 0), segment('local', null, null)],
    ]) {
      const { id } = await admin.create('networks', { segments: [sent] });
      const network = await admin.get(`networks/${id}`);
      expect(network).toMatchObject(shown);
      expect(network).not.toHaveProperty('segments');
    }
  });

  test('are refused if there are several, if the attributes are given too, and in an update', async () => {
    const { admin, refuses } = await newVlanServer();
    const post = (attributes) => () => admin.post('networks', attributes);
    await refuses(post({ segments: [vlan(7), vlan(8)] }), 400, 'InvalidInput', 'several segments');
    await refuses(post({ segments: [vlan(7)], [ID]: 7 }), 400, 'SegmentsSetInConjunctionWithProviders');
    const { id } = await admin.create('networks', vlan(7));
    await refuses(() => admin.put('networks', id, { segments: [vlan(8)] }), 400, 'HTTPBadRequest', 'segments');
  });
});

describe.each([
  ['an older agent', OLDER, 'lacks the feature vlan_networks'],
  ['an agent of the first release', {}, 'lacks the feature vlan_networks'],
  ['a kernel without 802.1Q', NO_8021Q, 'kernel lacks 802.1Q'],
])('a host with %s', (_, unable, reason) => {
  /** The site's router is on host-1, which is unable. host-2 is able. */
  async function newMixedSite() {
    const site = await newSite();
    const { admin, member, beat, refuses, router } = site;
    await beat('host-1', unable);
    await refuses(() => admin.post('networks', vlan(7)), 409, 'FeatureNotAvailable', reason);
    await beat('host-2', CAPABLE);
    const lan = await admin.create('networks', { ...vlan(7), project_id: 'demo' });
    const subnet_id = (await addSubnet(member, '10.7.0.0/24', { network_id: lan.id })).id;
    const [one, two] = await admin.get('agents?sort_key=host&sort_dir=asc');
    return { ...site, one, two, attach: (id = router.id) => member.act(id, 'add_router_interface', { subnet_id }) };
  }

  test('loses a router that gains a VLAN, unless no other host can take it', async () => {
    const { admin, router, one, two, attach, refuses, routersOn, fetch } = await newMixedSite();
    await admin.update('agents', two.id, { admin_state_up: false });
    await refuses(attach, 409, 'FeatureNotAvailable', reason);
    await admin.update('agents', two.id, { admin_state_up: true });
    expect((await attach()).status).toBe(200);
    expect([await routersOn('host-1'), await fetch('host-1', router.id)]).toEqual([[], null]);
    const move = { router_id: router.id, from_agent_id: two.id };
    await refuses(() => admin.send('POST', `agents/${one.id}/vpn-routers`, move), 404, 'InvalidVPNAgent', reason);
    // An agent that drops the field `vlan` is left with a private network.
    const { ports } = (await fetch('host-2', router.id)).routing;
    expect(ports.filter((port) => port.vlan)).toMatchObject([
      { physical_network: null, vlan: { physical_network: 'public', id: 7 } },
    ]);
  });

  test('gives its VLAN routers up at the first heartbeat that says so, and keeps the others', async () => {
    const { member, router, attach, beat, routersOn, connect, clock } = await newMixedSite();
    await attach();
    const connection = await connect();
    const plain = [await member.create('routers'), await member.create('routers')].map(({ id }) => id);
    await beat('host-2', unable);
    expect([...(await routersOn('host-1')), ...(await routersOn('host-2'))].sort()).toEqual(plain.sort());
    expect(await member.get(`vpn/ipsec-site-connections/${connection.id}`)).toMatchObject({
      status_reason: 'unscheduled',
    });
    clock.now += 10_000;
    await beat('host-1', CAPABLE);
    expect(await routersOn('host-1')).toContain(router.id);
  });
});

test('an HA router on a VLAN uplink gets only hosts that can tag', async () => {
  const { admin, beat, routersOn } = await newVlanServer();
  await beat('host-2', OLDER);
  const network_id = (await admin.create('networks', { ...vlan(7), 'router:external': true })).id;
  await addSubnet(admin, '198.51.100.0/24', { network_id });
  const { id } = await admin.create('routers', { ha: true, external_gateway_info: { network_id } });
  expect([await routersOn('host-1'), await routersOn('host-2')]).toEqual([[id], []]);
  await beat('host-3', CAPABLE);
  expect(await routersOn('host-3')).toEqual([id]);
});
