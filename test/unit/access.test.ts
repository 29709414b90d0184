import { expect, test } from 'vitest';
import { issueToken } from '../../src/server/identity/tokens.js';
import { CONNECTIONS, newServer, newSite } from '../support/api.js';

const PATHS = [
  'vpn/ikepolicies',
  'vpn/ipsecpolicies',
  'vpn/endpoint-groups',
  'vpn/vpnservices',
  CONNECTIONS,
  'networks',
  'subnets',
  'ports',
  'routers',
];

test.each(PATHS)("%s: another project's are not there, a reader only reads, an admin sees all", async (path) => {
  const { admin, member, reader, other, refuses, connect } = await newSite();
  await connect();
  const own = `${path}?project_id=demo`;
  const [{ id }] = await member.get(own);
  expect(await other.get(own)).toEqual([]);
  const notFound = expect.stringMatching(/NotFound$/);
  await refuses(() => other.send('GET', `${path}/${id}`), 404, notFound);
  await refuses(() => other.put(path, id, { name: 'x' }), 404, notFound);
  await refuses(() => other.send('DELETE', `${path}/${id}`), 404, notFound);

  for (const user of [reader, admin]) expect((await user.get(own))[0].id).toBe(id);
  await refuses(() => reader.post(path, {}), 403, 'PolicyNotAuthorized');
  await refuses(() => reader.put(path, id, { name: 'x' }), 403, 'PolicyNotAuthorized');
  await refuses(() => reader.send('DELETE', `${path}/${id}`), 403, 'PolicyNotAuthorized');
});

test('a reader sees a connection without its key', async () => {
  const { reader, connect } = await newSite();
  const connection = await connect();
  expect(await reader.get(CONNECTIONS)).toEqual([{ ...connection, psk: null }]);
});

test("a connection cannot use another project's policies or groups", async () => {
  const { member, other, refuses, usual } = await newSite();
  const foreign = {
    ikepolicy_id: await other.create('vpn/ikepolicies'),
    ipsecpolicy_id: await other.create('vpn/ipsecpolicies'),
    peer_ep_group_id: await other.create('vpn/endpoint-groups', { type: 'cidr', endpoints: ['10.9.0.0/24'] }),
  };
  for (const [field, { id }] of Object.entries(foreign)) {
    await refuses(
      () => member.post(CONNECTIONS, { ...usual, [field]: id }),
      404,
      expect.stringMatching(/NotFound$/),
      id,
    );
  }
});

test('only an admin creates for another project, and nobody moves a resource', async () => {
  const { admin, member, refuses } = await newServer();
  const path = 'vpn/ikepolicies';
  await refuses(() => member.post(path, { project_id: 'other' }), 400, 'HTTPBadRequest', 'admin');
  await refuses(() => admin.post(path, { project_id: 'a', tenant_id: 'b' }), 400, 'HTTPBadRequest', 'tenant_id');
  const { id } = await admin.create(path, { tenant_id: 'demo' });
  expect(await member.get(`${path}/${id}`)).toMatchObject({ project_id: 'demo' });
  await refuses(() => admin.put(path, id, { project_id: 'other' }), 400, 'HTTPBadRequest', 'project_id');
});

test('a missing, wrong or expired token gets 401', async () => {
  const { app, cloud, clock } = await newServer();
  const token = await issueToken(cloud.store, { projectId: 'demo', role: 'member' }, clock.now + 1000);
  const status = async (headers) => (await app.inject({ url: '/v2.0/networks', headers })).statusCode;
  expect([
    await status({}),
    await status({ 'x-auth-token': 'wrong' }),
    await status({ 'x-auth-token': token }),
  ]).toEqual([401, 401, 200]);
  clock.now += 1000;
  expect(await status({ 'x-auth-token': token })).toBe(401);
});

test('agents are for admins, and die when their heartbeats stop', async () => {
  const { admin, member, refuses, beat, clock } = await newServer();
  await beat('host-1');
  clock.now += 75_000;
  await beat('host-2');
  const [agent, ...others] = await admin.get('agents?alive=False&agent_type=VPN%20Agent');
  expect([agent.host, others]).toEqual(['host-1', []]);
  expect(await admin.get(`agents/${agent.id}`)).toEqual(agent);
  expect(await member.get('agents')).toEqual([]);
  await refuses(() => member.send('GET', `agents/${agent.id}`), 404, 'AgentNotFound');
});

test('requests that share a statement each get only what their own token gives', async () => {
  const { member, other, reader, connect } = await newSite();
  const path = `${CONNECTIONS}/${(await connect()).id}`;
  const answers = await Promise.all([
    ...[member, other, reader].map((user) => user.send('GET', path)),
    member.send('GET', path, undefined, { 'x-auth-token': 'wrong' }),
  ]);
  expect(answers.map(({ status, json }) => [status, json.ipsec_site_connection?.psk])).toEqual([
    [200, 'secret'],
    [404, undefined],
    [200, null],
    [401, undefined],
  ]);
});
