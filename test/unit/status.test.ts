// The server's side of the agent contract.
import { expect, test } from 'vitest';
import { agentTopic, reportStatus } from '../../src/contract/methods.js';
import { down } from '../../src/model/status.js';
import { expirePending } from '../../src/server/status/pending.js';
import { CONNECTIONS, newServer, newSite } from '../support/api.js';

async function reportingSite() {
  const site = await newSite();
  const { id } = await site.connect();
  let sequence = 0;
  const report = (state, changes = {}) =>
    site.ask(reportStatus, {
      host: 'host-1',
      router_id: site.router.id,
      router_status: 'ACTIVE',
      epoch: 1,
      sequence: ++sequence,
      status: [{ id: site.service.id, status: 'ACTIVE', ipsec_site_connections: { [id]: state } }],
      ...changes,
    });
  return { ...site, id, report, show: () => site.member.get(`${CONNECTIONS}/${id}`) };
}

test('a new connection stays pending, with its reason, until its time is up', async () => {
  const { report, show, clock, cloud } = await reportingSite();
  await report(down('proposal_mismatch'));
  await expirePending(cloud);
  expect(await show()).toMatchObject({ status: 'PENDING_CREATE', status_reason: 'proposal_mismatch' });
  clock.now += 10_000;
  await expirePending(cloud);
  expect(await show()).toMatchObject({
    status: 'DOWN',
    status_reason: 'proposal_mismatch',
    status_changed_at: expect.stringContaining(':10.'),
  });
});

test('one that is created disabled is DOWN at once, and a service without connections never is', async () => {
  const { member, connect, report, id, service, clock } = await reportingSite();
  const disabled = await connect({ admin_state_up: false });
  expect(disabled).toMatchObject({ status: 'DOWN', status_reason: 'admin_disabled' });
  const serviceDown = () => report(down('daemon_failed'));
  clock.now += 10_000;
  await serviceDown();
  expect(await member.get(`vpn/vpnservices/${service.id}`)).toMatchObject({ status: 'DOWN' });
  for (const each of [id, disabled.id]) await member.remove(CONNECTIONS, each);
  await serviceDown();
  expect(await member.get(`vpn/vpnservices/${service.id}`)).toMatchObject({ status: 'PENDING_CREATE' });
});

test.each([{ host: 'host-2' }, { epoch: 0 }, { sequence: 1 }])('a report with %j is not believed', async (changes) => {
  const { report, show } = await reportingSite();
  await report({ status: 'ACTIVE' });
  await report(down('peer_unreachable'), changes);
  expect(await show()).toMatchObject({ status: 'ACTIVE', status_reason: null, status_detail: null });
  await report(down('peer_unreachable'));
  expect(await show()).toMatchObject({ status: 'DOWN', status_reason: 'peer_unreachable' });
});

test('the host, and no other, gets the router with its keys and clean CIDRs', async () => {
  const { fetch, router, connect, group } = await newSite();
  expect((await fetch('host-1', router.id)).vpnservices).toEqual([]);
  await connect({ peer_ep_group_id: await group('cidr', '10.2.0.1/24') });
  expect(await fetch('host-2', router.id)).toBeNull();
  expect(await fetch('host-1', router.id)).toMatchObject({
    routing: {
      ports: [
        { role: 'gateway', addresses: ['198.51.100.2/24'], default_gateways: ['198.51.100.1'] },
        { addresses: ['10.1.0.1/24'] },
      ],
    },
    vpnservices: [
      { ipsec_site_connections: [{ psk: 'secret', local_cidrs: ['10.1.0.0/24'], peer_cidrs: ['10.2.0.0/24'] }] },
    ],
  });
});

test('a change hints at its own router once it is committed, and a refusal hints at nothing', async () => {
  const { cloud, member, router, usual, connect } = await newSite();
  const hints = [];
  cloud.bus.serve(agentTopic('host-1'), new Map([['vpnservice_updated', async (args) => hints.push(args)]]));
  await member.post(CONNECTIONS, { ...usual, mtu: 1 });
  await connect();
  expect(hints).toEqual([{ router: { id: router.id }, revision: expect.any(Number) }]);
});

test('routers wait for an agent, and then go to the one that has the fewest', async () => {
  const { member, beat, routersOn } = await newServer();
  const early = await member.create('routers');
  await beat('host-1');
  await beat('host-2');
  const late = await member.create('routers');
  expect([await routersOn('host-1'), await routersOn('host-2')]).toEqual([[early.id], [late.id]]);
});
