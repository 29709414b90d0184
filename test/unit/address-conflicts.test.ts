// A peer whose addresses are the router's own: accepted, warned of, and not ACTIVE where nothing can pass.
import { expect, test } from 'vitest';
import { agentTopic, reportStatus } from '../../src/contract/methods.js';
import { down } from '../../src/model/status.js';
import { addSubnet, CONNECTIONS, newSite } from '../support/api.js';

const UP = { status: 'ACTIVE' };

/** A site whose router has 10.1.0.0/24 and 10.1.1.0/24, and an agent that says what it is told to. */
async function conflictSite() {
  const site = await newSite({ pendingTimeoutMs: 0 });
  const { member, router } = site;
  const attach = async (cidr) => {
    const { id: subnet_id } = await addSubnet(member, cidr);
    await member.act(router.id, 'add_router_interface', { subnet_id });
    return () => member.act(router.id, 'remove_router_interface', { subnet_id });
  };
  await attach('10.1.1.0/24');
  const inspect = async () => ({ fresh: true, inspection: null });
  site.cloud.bus.serve(agentTopic('host-1'), new Map([['inspect_connection', inspect]]));
  const epoch = async () => (await site.fetch('host-1', router.id)).epoch;
  let sequence = 0;
  const report = async ({ id }, state) =>
    site.ask(reportStatus, {
      ...{ host: 'host-1', router_id: router.id, router_status: 'ACTIVE', epoch: await epoch(), sequence: ++sequence },
      status: [{ id: site.service.id, status: 'ACTIVE', ipsec_site_connections: { [id]: state } }],
    });
  const verdict = async ({ id }) => {
    const { status, status_reason, warnings } = await member.get(`${CONNECTIONS}/${id}/diagnostics`);
    return [status_reason ?? status, ...warnings.map(({ code }) => code)];
  };
  return { ...site, attach, epoch, report, verdict };
}

test.each([
  [['10.1.0.0/24'], ['address_conflict', 'peer_cidr_attached']],
  [['10.1.1.77/25'], ['address_conflict', 'peer_cidr_attached']],
  [['10.1.0.0/23'], ['address_conflict', 'peer_cidr_attached']],
  [
    ['10.1.0.0/25', '10.2.0.0/24'],
    ['ACTIVE', 'peer_cidr_attached'],
  ],
  [['10.0.0.0/8'], ['ACTIVE']],
  // The external subnet, and what is the transit network only under ovn.
  [['198.51.100.0/24', '169.254.0.0/28'], ['ACTIVE']],
])('a tunnel that is up to %j shows %j', async (peers, expected) => {
  const { connect, group, report, verdict } = await conflictSite();
  const connection = await connect({ peer_ep_group_id: await group('cidr', ...peers) });
  await report(connection, UP);
  expect(await verdict(connection)).toEqual(expected);
});

test("a peer_address of the router's own is the reason, whatever the daemon makes of it, until it is changed", async () => {
  const { connect, member, service, report, verdict, usual } = await conflictSite();
  for (const peer_address of [service.external_v4_ip, '10.1.0.1']) {
    const connection = await connect({ peer_address });
    expect(await verdict(connection)).toEqual(['address_conflict', 'peer_address_own']);
    await report(connection, down('authentication_failed'));
    expect(await member.get(`${CONNECTIONS}/${connection.id}`)).toMatchObject({
      status: 'DOWN',
      status_detail: expect.stringContaining(`${peer_address} belongs to this router`),
    });
    await report(connection, down('daemon_failed'));
    expect(await verdict(connection)).toEqual(['daemon_failed', 'peer_address_own']);
    await member.update(CONNECTIONS, connection.id, { peer_address: usual.peer_address });
    await report(connection, UP);
    expect(await verdict(connection)).toEqual(['ACTIVE']);
  }
});

test('a subnet that is attached later takes ACTIVE away, and the agent is asked again when it is detached', async () => {
  const { connect, group, attach, epoch, report, verdict } = await conflictSite();
  const [connection, neighbour] = [
    await connect(),
    await connect({ peer_ep_group_id: await group('cidr', '10.3.0.0/24') }),
  ];
  for (const each of [connection, neighbour]) await report(each, UP);
  const detach = await attach('10.2.0.0/16');
  expect(await verdict(connection)).toEqual(['address_conflict', 'peer_cidr_attached']);
  const before = await epoch();
  await detach();
  expect([await verdict(connection), await verdict(neighbour)]).toEqual([['negotiating'], ['ACTIVE']]);
  expect(await epoch()).toBe(before + 1);
});
