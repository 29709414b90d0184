// A tunnel that is up, on a router whose route to it has not reached OVN yet.
import { sql } from 'kysely';
import { expect, test } from 'vitest';
import { reportStatus } from '../../src/contract/methods.js';
import { down } from '../../src/model/status.js';
import { confirmRouted } from '../../src/server/providers/ovn/vpn-routes.js';
import { expirePending } from '../../src/server/status/pending.js';
import { up as migration } from '../../src/server/store/migrations/005-generation.js';
import { CONNECTIONS, newSite } from '../support/api.js';

const RELEASED_DETAIL =
  'The tunnel is up, but the router does not send it the traffic for the peer yet; tell the operator if this lasts.';

async function unroutedSite() {
  const site = await newSite();
  const { cloud, router, service } = site;
  const { id } = await site.connect();
  const write = (table, values) => cloud.store.write((db) => db.updateTable(table).set(values).execute());
  await write('routers', { unrouted: '["10.2.0.0/24"]' });
  let sequence = 0;
  return {
    ...site,
    write,
    show: () => site.member.get(`${CONNECTIONS}/${id}`),
    route: () =>
      confirmRouted(cloud, { id: router.id, vpn_routes: '[{"destination":"10.2.0.0/24","nexthop":"169.254.0.2"}]' }),
    report: (state) =>
      site.ask(reportStatus, {
        ...{ host: 'host-1', router_id: router.id, router_status: 'ACTIVE', epoch: 1, sequence: ++sequence },
        status: [{ id: service.id, status: 'ACTIVE', ipsec_site_connections: { [id]: state } }],
      }),
  };
}

test('it becomes ACTIVE with its route, whatever its detail says and even after it has gone DOWN', async () => {
  const { report, route, show, write, clock, cloud } = await unroutedSite();
  await report({ status: 'ACTIVE' });
  clock.now += 10_000;
  await expirePending(cloud);
  expect(await show()).toMatchObject({ status: 'DOWN', status_reason: 'negotiating', status_detail: RELEASED_DETAIL });
  await write('ipsec_site_connections', { status_detail: 'Another wording.' });
  await route();
  expect(await show()).toMatchObject({ status: 'ACTIVE', status_reason: null });
});

test('a tunnel that has since been reported down stays down, even with the same detail', async () => {
  const { report, route, show } = await unroutedSite();
  await report({ status: 'ACTIVE' });
  await report(down('negotiating', RELEASED_DETAIL));
  await route();
  expect(await show()).toMatchObject({ status: 'PENDING_CREATE', status_reason: 'negotiating' });
});

test.each([
  [RELEASED_DETAIL, 'ACTIVE'],
  [down('negotiating').detail, 'DOWN'],
])('a row that the release left with "%s" is %s once it is routed', async (status_detail, status) => {
  const { route, show, write, cloud } = await unroutedSite();
  await write('ipsec_site_connections', { status: 'DOWN', status_reason: 'negotiating', status_detail });
  await cloud.store.write(async (db) => {
    await sql`alter table ipsec_site_connections drop column awaits_route`.execute(db);
    await migration(db);
  });
  await route();
  expect((await show()).status).toBe(status);
});
