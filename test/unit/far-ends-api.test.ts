// The fields for proposals, peers, keys and topology, as far as the server goes.
import { expect, test, vi } from 'vitest';
import { FEATURES } from '../../src/contract/features.js';
import { fetchRouter } from '../../src/contract/methods.js';
import { localView } from '../../src/model/nat.js';
import { CONNECTIONS, NOTHING, newSite } from '../support/api.js';

const [IKE, IPSEC] = ['vpn/ikepolicies', 'vpn/ipsecpolicies'];
const BAD = 'HTTPBadRequest';
const ANY = { peer_address: '%any', initiator: 'response-only' };

async function newHub() {
  const site = await newSite();
  const { member, usual, ask, router } = site;
  const policy = async (path, attributes) => (await member.create(path, attributes)).id;
  await site.beat('host-1', { features: FEATURES });
  return {
    ...site,
    policy,
    v2: await policy(IKE, { ike_version: 'v2' }),
    post: (changes) => member.post(CONNECTIONS, { ...usual, ...changes }),
    setPolicies: ({ id }, body, user = member) => user.send('PUT', `${CONNECTIONS}/${id}/policies`, body),
    spec: () => ask(fetchRouter, { host: 'host-1', provider: 'l3', router_id: router.id, spec_version: 2 }),
  };
}

test('every field also comes as a string, reaches the agent, and requires its feature until it is cleared', async () => {
  const { member, reader, connect, policy, spec, dump } = await newHub();
  const connection = await connect({
    ikepolicy_id: await policy(IKE, { ike_version: 'v2', extra_encryption_algorithms: 'aes-256, aes-128-gcm-16' }),
    ipsecpolicy_id: await policy(IPSEC, { extra_pfs: 'none' }),
    ...ANY,
    next_psk: 'hunter2',
    extra_local_cidrs: '0.0.0.0/0',
    local_nat: '10.1.0.7/24=172.16.0.0/24',
    peer_nat: '10.2.0.0/24 = 172.16.2.0/24',
    priority: '10',
  });
  const lists = { local_nat: ['10.1.0.0/24=172.16.0.0/24'], peer_nat: ['10.2.0.0/24=172.16.2.0/24'] };
  expect(connection).toMatchObject({ ...lists, next_psk: 'hunter2', extra_local_cidrs: ['0.0.0.0/0'], priority: 10 });
  expect((await reader.get(`${CONNECTIONS}/${connection.id}`)).next_psk).toBe(null);
  expect(JSON.stringify(await dump())).not.toContain('hunter2');

  const { tunnels, protected_prefixes } = await spec();
  expect(protected_prefixes).toEqual(['172.16.2.0/24']);
  expect(tunnels).toMatchObject([
    {
      peer: { type: 'any' },
      authentication: { next_psk: 'hunter2' },
      traffic: { local_cidrs: ['172.16.0.0/24', '0.0.0.0/0'], peer_cidrs: ['10.2.0.0/24'] },
      ike: { extra: { extra_encryption_algorithms: ['aes-256', 'aes-128-gcm-16'] } },
      priority: 10,
      device: expect.any(Number),
    },
  ]);
  expect(localView(tunnels[0].traffic)).toEqual({
    local_cidrs: ['10.1.0.0/24', '0.0.0.0/0'],
    peer_cidrs: protected_prefixes,
  });
  const ofPolicies = ['extra_algorithms', 'ipsecpolicy.pfs=none'];
  const ofConnection = ['any_peer_address', 'extra_local_cidrs', 'nat', 'next_psk', 'priority'];
  expect(tunnels[0].requires.sort()).toEqual([...ofConnection, ...ofPolicies].sort());

  const unchanged = await member.update(CONNECTIONS, connection.id, { ...lists, next_psk: 'hunter2', priority: 10 });
  expect(unchanged.generation).toBe(1);
  const empty = { next_psk: '', extra_local_cidrs: '', local_nat: [], peer_nat: null, priority: '' };
  await member.update(CONNECTIONS, connection.id, { ...empty, peer_address: '203.0.113.10' });
  const [plain] = (await spec()).tunnels;
  expect([plain.generation, plain.requires, plain.device, Object.keys(plain.traffic)]).toEqual([
    2,
    ofPolicies,
    undefined,
    ['type', 'local_cidrs', 'peer_cidrs'],
  ]);
});

test('a value that cannot work is refused by the name of its field, and changes nothing', async () => {
  const { member, refuses, post, policy, group, v2 } = await newHub();
  const groups = Array.from({ length: 8 }, (_, index) => `group${14 + index}`);
  const twoPeers = await group('cidr', '10.2.0.0/24', '10.3.0.0/24');
  const transport = await policy(IPSEC, { encapsulation_mode: 'transport' });
  for (const [path, attributes, cause] of [
    [IKE, { extra_pfs: groups }, 'extra_pfs: it has more than 7'],
    [IKE, { extra_pfs: 'none' }, 'extra_pfs'],
    [IKE, { pfs: 'none' }, 'pfs'],
    [IPSEC, { extra_auth_algorithms: 'sha512,sha512' }, 'extra_auth_algorithms: it holds the same item twice'],
    [IPSEC, { extra_auth_algorithms: 'sha1' }, 'extra_auth_algorithms: this cloud does not allow sha1'],
  ])
    await refuses(() => member.post(path, attributes), 400, BAD, cause);
  for (const [changes, cause] of [
    [{ peer_nat: '10.2.0.0/24=172.16.0.0/25' }, 'peer_nat[0]: 10.2.0.0/24 and 172.16.0.0/25 differ in size'],
    [{ peer_nat: '10.2.0.0/24=fd00::/120' }, 'different IP versions'],
    [{ local_nat: '10.1.0.0/24' }, 'local_nat[0]: it is not REAL=SHOWN'],
    [{ local_nat: '10.1.0.0/25=172.16.0.0/25' }, "local_nat: 10.1.0.0/25 is not one of the connection's local CIDRs"],
    [{ peer_ep_group_id: twoPeers, peer_nat: '10.2.0.0/24=10.3.0.0/24' }, 'peer_nat: 10.3.0.0/24 overlaps'],
    [{ peer_ep_group_id: twoPeers, peer_nat: '10.2.0.0/24=10.9.0.0/24,10.3.0.0/24=10.9.0.0/24' }, 'overlaps'],
    [{ extra_local_cidrs: '10.9.0.0/24' }, 'extra_local_cidrs: the router cannot reach 10.9.0.0/24'],
    [{ extra_local_cidrs: '10.2.0.0/24' }, 'cannot reach 10.2.0.0/24'],
    [{ extra_local_cidrs: '::/0' }, 'extra_local_cidrs: ::/0 is not of the IP version'],
    [{ priority: 0 }, 'priority: it must be at least 1'],
    [{ priority: 1001 }, 'priority: it must be at most 1000'],
    [
      { priority: 1, ipsecpolicy_id: transport },
      'priority: it needs an IPsec policy with the encapsulation_mode tunnel',
    ],
    [ANY, 'peer_address: %any needs an IKE policy with the ike_version v2'],
    [{ peer_address: '%any', ikepolicy_id: v2 }, 'peer_address: %any needs the initiator response-only'],
    [{ ...ANY, ikepolicy_id: v2, peer_id: '%any' }, 'peer_id'],
  ])
    await refuses(() => post(changes), 400, BAD, cause);

  const many = {
    extra_encryption_algorithms: 'aes-192,aes-256',
    extra_auth_algorithms: 'sha384,sha512',
    extra_pfs: groups.slice(6),
  };
  for (const [attributes, cause] of [
    [many, '27 combinations'],
    [{ extra_encryption_algorithms: 'aes-128-gcm-16' }, 'IKEv1 cannot use aes-128-gcm-16'],
    [{ extra_pfs: 'group14', phase1_negotiation_mode: 'aggressive' }, 'extra_pfs'],
  ]) {
    const ikepolicy_id = await policy(IKE, attributes);
    await refuses(() => post({ ikepolicy_id }), 400, 'IkeValidationFailure', cause);
  }
});

test("a local CIDR may be behind a route to a LAN, another connection's, or a block round the spokes", async () => {
  const { member, router, connect, group, refuses, post } = await newHub();
  const routes = [
    { destination: '10.8.0.0/16', nexthop: '10.1.0.5' },
    { destination: '10.9.0.0/16', nexthop: '198.51.100.9' },
  ];
  await member.update('routers', router.id, { routes });
  const first = await connect({ extra_local_cidrs: '10.8.1.0/24,10.2.0.0/15', peer_nat: '10.2.0.0/24=10.3.0.0/24' });
  const peer_ep_group_id = await group('cidr', '10.4.0.0/24');
  const second = await connect({ peer_ep_group_id, extra_local_cidrs: '10.3.0.0/24' });
  for (const cidr of ['10.9.0.0/24', '10.2.0.0/24'])
    await refuses(() => post({ peer_ep_group_id, extra_local_cidrs: cidr }), 400, BAD, `cannot reach ${cidr}`);
  await member.remove(CONNECTIONS, first.id);
  await member.update(CONNECTIONS, second.id, { name: 'still changeable', extra_local_cidrs: '10.3.0.0/24' });
});

test('peers on any address need IKE policies of which one allows all that the other does, also when posted at once', async () => {
  const { connect, policy, v2, post, refuses, setPolicies } = await newHub();
  const other = await policy(IKE, { ike_version: 'v2', encryption_algorithm: 'aes-256' });
  const both = await policy(IKE, { ike_version: 'v2', extra_encryption_algorithms: 'aes-256' });
  const atOnce = await Promise.all(
    [v2, v2, other].map((ikepolicy_id, at) => post({ ...ANY, ikepolicy_id, peer_id: `peer-${at}` })),
  );
  expect(atOnce.map(({ status }) => status)).toEqual([201, 201, 400]);
  await connect({ ikepolicy_id: other });
  const peers = atOnce.slice(0, 2).map(({ json }) => json.ipsec_site_connection);
  await refuses(
    () => setPolicies(peers[0], { ikepolicy_id: other }),
    400,
    BAD,
    `ikepolicy_id: connection ${peers[1].id}`,
  );
  for (const ikepolicy_id of [both, other])
    for (const peer of peers) expect((await setPolicies(peer, { ikepolicy_id })).status).toBe(200);
});

test("a connection's policies are changed by their own path, which frees the old ones", async () => {
  const { member, reader, other, connect, policy, usual, v2, setPolicies, refuses, spec } = await newHub();
  const connection = await connect();
  const gcm = await policy(IKE, { encryption_algorithm: 'aes-128-gcm-16' });
  const foreign = (await other.create(IPSEC)).id;
  for (const [body, user, ...refusal] of [
    [{}, member, 400, BAD, 'ikepolicy_id, ipsecpolicy_id or both'],
    [{ ikepolicy_id: v2, psk: 'x' }, member, 400, BAD, 'psk'],
    [{ ikepolicy_id: NOTHING }, member, 404, 'IKEPolicyNotFound'],
    [{ ikepolicy_id: v2, ipsecpolicy_id: foreign }, member, 404, 'IPsecPolicyNotFound'],
    [{ ikepolicy_id: gcm }, member, 400, 'IkeValidationFailure'],
    [{ ikepolicy_id: v2 }, reader, 403, 'PolicyNotAuthorized'],
    [{ ikepolicy_id: v2 }, other, 404, 'IPsecSiteConnectionNotFound'],
  ])
    await refuses(() => setPolicies(connection, body, user), ...refusal);
  await refuses(() => member.put(CONNECTIONS, connection.id, { ikepolicy_id: v2 }), 400, BAD, 'cannot be changed');

  for (const _ of ['a change', 'the same again']) {
    const { json } = await setPolicies(connection, { ikepolicy_id: v2 });
    expect(json).toEqual({ ipsec_site_connection: { ...connection, ikepolicy_id: v2, generation: 2 } });
  }
  expect((await spec()).tunnels).toMatchObject([{ generation: 2, ike: { version: 'v2' } }]);
  await refuses(() => member.send('DELETE', `${IKE}/${v2}`), 409, 'IKEPolicyInUse');
  await member.remove(IKE, usual.ikepolicy_id);
});

test('an imported connection whose peer_id is a pattern gets %any only together with an exact one', async () => {
  const { member, cloud, connect, v2, refuses } = await newHub();
  const { id } = await connect({ ikepolicy_id: v2 });
  await cloud.store.write((db) => db.updateTable('ipsec_site_connections').set({ peer_id: '*.example.com' }).execute());
  await refuses(() => member.put(CONNECTIONS, id, ANY), 400, BAD, '%any needs an exact peer_id');
  await member.update(CONNECTIONS, id, { ...ANY, peer_id: 'a.example.com' });
});

test("a change of identity does not get round the limit on one peer's IKEv1 pairs", async () => {
  const { member, connect, group, refuses } = await newHub();
  const cidrs = Array.from({ length: 800 }, (_, index) => `10.${64 + (index >> 8)}.${index & 255}.0/24`);
  const peer_ep_group_id = await group('cidr', ...cidrs);
  const first = await connect({ peer_ep_group_id });
  for (const field of ['peer_id', 'local_id']) {
    const { id } = await connect({ peer_ep_group_id, [field]: 'other.example' });
    await refuses(() => member.put(CONNECTIONS, id, { [field]: first[field] }), 400, BAD, '1600 pairs');
  }
});

test('a change of policies first reads a router that was imported and not read yet, as any update does', async () => {
  const { cloud, connect, v2, setPolicies } = await newHub();
  const connection = await connect();
  const refreshUnreadRouter = vi.fn();
  cloud.core = { ...cloud.core, refreshUnreadRouter };
  expect((await setPolicies(connection, { ikepolicy_id: v2 })).status).toBe(200);
  expect(refreshUnreadRouter).toHaveBeenCalledOnce();
});
