import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fetchRouter, reportStatus } from '../../src/contract/methods.js';
import { down, withCurrentStatus } from '../../src/model/status.js';
import { addSubnet, CONNECTIONS, newSite } from '../support/api.js';

async function reportingSite() {
  const site = await newSite();
  const { id } = await site.connect();
  let sequence = 0;
  const tunnel = async () => {
    const args = { host: 'host-1', provider: 'l3', router_id: site.router.id, spec_version: 2 };
    return (await site.ask(fetchRouter, args)).tunnels[0];
  };
  const report = (state) =>
    site.ask(reportStatus, {
      host: 'host-1',
      router_id: site.router.id,
      router_status: 'ACTIVE',
      epoch: 1,
      sequence: ++sequence,
      status: [{ id: site.service.id, status: 'ACTIVE', ipsec_site_connections: { [id]: state } }],
    });
  const show = () => site.member.get(`${CONNECTIONS}/${id}`);
  const obstacle = async () =>
    (await site.member.get(`${CONNECTIONS}/${id}/diagnostics`)).steps.find(({ reason }) => reason);
  const inspect = async () => ({ fresh: true, inspection: INSPECTION });
  site.cloud.bus.serve('ipsec_agent.host-1', new Map([['inspect_connection', inspect]]));
  return { ...site, id, tunnel, report, show, obstacle };
}

const INSPECTION = {
  ...{ packets_in: 0, packets_out: 0, bytes_in: 0, bytes_out: 0, engine: 'strongswan' },
  ...{ observed_at: '2030-01-01T00:00:00Z', counted_since: '2030-01-01T00:00:00Z' },
  ...{ ike_sas: [], child_sas: [], pairs: [], events: [], traffic_history: [] },
};

test('the generation rises by one exactly when a request changes what the agent is given', async () => {
  const { member, id, service, tunnel, show, group, usual } = await reportingSite();
  const either = (...values) => fc.constantFrom(...values);
  const common = { name: either('a', 'b'), description: either('', 'c'), admin_state_up: fc.boolean() };
  const ofConnection = {
    ...common,
    psk: either('secret', 'other'),
    peer_address: either('203.0.113.10', '203.0.113.11'),
    peer_id: either('203.0.113.10', 'far.example'),
    local_id: either('', 'near.example'),
    peer_ep_group_id: either(usual.peer_ep_group_id, await group('cidr', '10.3.0.0/24')),
    mtu: either(1500, '1500', 1400),
    initiator: either('bi-directional', 'response-only'),
    dpd: either({}, { action: 'hold' }, { action: 'disabled' }, { interval: 30 }, { interval: 10 }),
  };
  const some = (fields) =>
    fc.subarray(Object.entries(fields), { minLength: 1, maxLength: 2 }).chain((e) => fc.record(Object.fromEntries(e)));
  const request = fc.oneof(
    { weight: 3, arbitrary: some(ofConnection).map((fields) => [CONNECTIONS, id, fields]) },
    { weight: 1, arbitrary: some(common).map((fields) => ['vpn/vpnservices', service.id, fields]) },
  );
  const rises = [];
  for (const [path, target, fields] of fc.sample(request, { seed: 14, numRuns: 80 })) {
    const { generation: before, ...earlier } = await tunnel();
    await member.update(path, target, { ...fields });
    const { generation, ...later } = await tunnel();
    rises.push(generation - before);
    expect(generation - before, JSON.stringify(fields)).toBe(JSON.stringify(later) === JSON.stringify(earlier) ? 0 : 1);
    expect((await show()).generation).toBe(generation);
  }
  expect(new Set(rises)).toEqual(new Set([0, 1]));
});

test("the generation rises when the gateway gains an address, and not for the router's other changes", async () => {
  const { admin, member, router, external, tunnel } = await reportingSite();
  const setGateway = () => member.update('routers', router.id, { external_gateway_info: { network_id: external.id } });
  await setGateway();
  expect(await tunnel()).toMatchObject({ generation: 1, local: { external_v6_ip: null } });
  await addSubnet(admin, '2001:db8::/64', { network_id: external.id });
  await setGateway();
  await setGateway();
  expect(await tunnel()).toMatchObject({ generation: 2, local: { external_v6_ip: '2001:db8::2' } });
});

test('the status of the old key is not shown as that of the new one', async () => {
  const { member, id, report, show, obstacle } = await reportingSite();
  await report({ status: 'ACTIVE', generation: 1 });
  expect(await obstacle()).toBeUndefined();
  const answer = await member.update(CONNECTIONS, id, { psk: 'wrong' });
  expect(answer).toMatchObject({ status: 'ACTIVE', generation: 2, observed_generation: 1 });
  await report({ status: 'ACTIVE', generation: 1 });
  expect(withCurrentStatus(await show())).toMatchObject({ status: 'PENDING_UPDATE', status_reason: null });
  expect(await obstacle()).toMatchObject({ name: 'received', outcome: 'waiting' });

  await report({ ...down('authentication_failed'), generation: 2 });
  expect(withCurrentStatus(await show())).toMatchObject({ status: 'DOWN', observed_generation: 2 });
  expect(await obstacle()).toMatchObject({ name: 'authentication', outcome: 'failed' });
  await member.update(CONNECTIONS, id, { psk: 'secret' });
  expect(await obstacle()).toMatchObject({ name: 'received', outcome: 'waiting' });
});

test('a change that leaves the status as it is adds nothing to the history', async () => {
  const { member, id, report, show } = await reportingSite();
  await report({ status: 'ACTIVE', generation: 1 });
  const history = await member.get(`${CONNECTIONS}/${id}/status-history`);
  await member.update(CONNECTIONS, id, { mtu: 1400 });
  await report({ status: 'ACTIVE', generation: 2 });
  expect(await show()).toMatchObject({ status: 'ACTIVE', generation: 2, observed_generation: 2 });
  expect(await member.get(`${CONNECTIONS}/${id}/status-history`)).toEqual(history);
});

test('under an agent that names no generation, none is observed and its status stands', async () => {
  const { member, id, report, show, obstacle } = await reportingSite();
  await report({ status: 'ACTIVE' });
  await member.update(CONNECTIONS, id, { mtu: 1400 });
  expect(withCurrentStatus(await show())).toMatchObject({ status: 'ACTIVE', generation: 2, observed_generation: null });
  expect(await obstacle()).toBeUndefined();
});

test('a client does not wait for a router that has no host', async () => {
  const { admin, member, id, router } = await reportingSite();
  const [agent] = await admin.get('agents');
  await admin.send('DELETE', `agents/${agent.id}/vpn-routers/${router.id}`);
  expect(await member.update(CONNECTIONS, id, { mtu: 1400 })).toMatchObject({
    status_reason: 'unscheduled',
    generation: 2,
    observed_generation: 2,
  });
});

test("a newer agent's reason is stored and explained", async () => {
  const { report, show, obstacle } = await reportingSite();
  await report({ status: 'DOWN', reason: 'bgp_down', detail: 'The peer refuses the session.', generation: 1 });
  expect(await show()).toMatchObject({ status_reason: 'bgp_down' });
  expect(await obstacle()).toMatchObject({ reason: 'bgp_down', advice: 'The peer refuses the session.' });
});
