// What a project owns stays its own to manage when something that it refers to is out of its sight.
import { expect, test } from 'vitest';
import { addSubnet, CONNECTIONS, newSite } from '../support/api.js';

const GROUPS = 'vpn/endpoint-groups';

/** The other project's subnet, which the member named in a group while its network was shared. */
async function newSharedSubnet() {
  const site = await newSite();
  const theirs = await addSubnet(site.other, '10.7.0.0/24');
  const share = (shared) => site.admin.update('networks', theirs.network_id, { shared });
  await share(true);
  return { ...site, theirs, share, groupId: await site.group('subnet', theirs.id) };
}

test.each([
  ['subnets', 'id'],
  ['networks', 'network_id'],
])("another project's endpoint group stops holding %s when the sharing ends", async (path, key) => {
  const { other, member, theirs, share, groupId, refuses, usual } = await newSharedSubnet();
  await refuses(() => other.send('DELETE', `${path}/${theirs[key]}`), 409, 'SubnetInUse');
  await share(false);
  await other.remove(path, theirs[key]);

  const connection = { ...usual, local_ep_group_id: groupId };
  await refuses(() => member.post(CONNECTIONS, connection), 400, 'SubnetIsNotConnectedToRouter');
  expect((await member.get(`${GROUPS}/${groupId}`)).endpoints).toEqual([theirs.id]);
  await member.remove(GROUPS, groupId);
});

test('the owner of an endpoint group lists, renames and deletes it when its subnet is no longer shared', async () => {
  const { member, theirs, share, groupId } = await newSharedSubnet();
  await share(false);
  expect((await member.send('GET', `subnets/${theirs.id}`)).status).toBe(404);
  await member.update(GROUPS, groupId, { name: 'stale' });
  expect(await member.get(`${GROUPS}?name=stale`)).toMatchObject([{ id: groupId, endpoints: [theirs.id] }]);
  await member.remove(GROUPS, groupId);
});

test('a subnet that a connection uses is kept, whoever owns the group', async () => {
  const { admin, member, subnet, connect, usual, refuses } = await newSite();
  const { id } = await connect();
  const hidden = await admin.create(GROUPS, { type: 'subnet', endpoints: [subnet.id] });
  await admin.update(CONNECTIONS, id, { local_ep_group_id: hidden.id });
  await member.remove(GROUPS, usual.local_ep_group_id);
  await refuses(() => member.send('DELETE', `subnets/${subnet.id}`), 409, 'SubnetInUse', 'port');
});

test('the owner of a connection, service or port manages it though it cannot see what that refers to', async () => {
  const { admin, other, router, subnet, usual } = await newSite();
  const theirs = { project_id: 'other' };
  const made = [
    [CONNECTIONS, await admin.create(CONNECTIONS, { ...usual, ...theirs })],
    ['vpn/vpnservices', await admin.create('vpn/vpnservices', { router_id: router.id, ...theirs })],
    ['ports', await admin.create('ports', { network_id: subnet.network_id, ...theirs })],
  ];
  for (const [path, { id }] of made) {
    await other.update(path, id, { name: 'mine', admin_state_up: false });
    expect(await other.get(`${path}/${id}`)).toMatchObject({ name: 'mine', admin_state_up: false });
    await other.remove(path, id);
  }
});
