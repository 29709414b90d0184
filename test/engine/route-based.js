// Route-based tunnels without BGP.
import { expect } from 'vitest';
import { ping } from '../../dist/lab/topology.js';
import { processesIn, terminate } from '../../dist/linux/processes.js';
import { run } from '../../dist/linux/run.js';
import { startPing } from '../support/ping.js';
import { transfer } from '../support/world.js';
import { test } from './cases.js';
import { until } from './rig.js';
import { edgesCarrying, gatewayOf, LAN, LAN_HOST, routeTo } from './routed.js';

export function routeBasedTests(rig, engine) {
  test.each([4, 6])('Static: over IPv%i the selectors are everything, and only the CIDRs pass', async (family) => {
    const site = await rig.routedSite();
    const [edge] = site.edges;
    const { ours, theirs, length } = edge.inside(family);
    const neighbour = await rig.peer();
    await rig.tunnel(neighbour);
    const fields = { local_inside_address: `${ours}/${length}`, peer_inside_address: theirs };
    const connection = await rig.active(await routeTo(rig, edge, { family, fields }));
    await site.routeStatically(LAN[family], [edge]);
    const everything = family === 4 ? '0.0.0.0/0' : '::/0';
    const [child] = await until(
      "the edge's SA",
      () => edge.children(),
      (children) => children.length > 0,
    );
    expect([child['local-ts'], child['remote-ts']]).toEqual([everything, everything]);
    expect((await rig.world.diagnose(connection)).pairs).toEqual([
      { local: everything, peer: everything, state: 'up' },
    ]);

    await rig.reaches('host-a', site.hosts[family]);
    const capture = await rig.world.capture();
    expect(await transfer('host-a', site.namespace, site.hosts[family], 300_000)).toBe(300_000);
    expect(await transfer(site.namespace, 'host-a', LAN_HOST[family], 300_000)).toBe(300_000);
    await rig.reaches('host-a', neighbour.host);
    await rig.reaches(edge.namespace, ours);
    await site.routeStatically('10.1.1.0/24', [edge]);
    const refused = [ping(site.namespace, '10.1.1.10', 1, 0.5), ping('host-a', ours, 1, 0.5)];
    expect((await Promise.all(refused)).map(({ received }) => received)).toEqual([0, 0]);
    // Under OVN the router has no route to the inside address, so that ping is no business of the gateway's.
    expect((await capture.stop()).clear.filter((line) => !line.includes(ours))).toEqual([]);
  });

  test('Static: a change of the CIDRs keeps the SA, and loses no packet', async () => {
    const site = await rig.routedSite();
    const [edge] = site.edges;
    const connection = await rig.active(await routeTo(rig, edge));
    await site.routeStatically(LAN[4], [edge]);
    await rig.reaches('host-a', site.host);
    const [before, traffic] = [await edge.negotiated(), await startPing('host-a', site.host)];
    const second = `10.${site.number}.1`;
    const group = { endpoint_group: { type: 'cidr', endpoints: [site.cidr, `${second}.0/24`] } };
    const { id } = (await rig.api.request('POST', 'vpn/endpoint-groups', group)).endpoint_group;
    await rig.applied(await rig.world.update(connection, { peer_ep_group_id: id }));
    await rig.reaches('host-a', `${second}.10`);
    expect([(await traffic.stop()).lost, await edge.negotiated()]).toEqual([[], before]);
  });

  test('Static: equals share the flows, a priority takes them all, and the other tunnel takes over', async () => {
    const site = await rig.routedSite();
    const [first, second] = site.edges;
    const connections = [await routeTo(rig, first), await routeTo(rig, second)];
    for (const connection of connections) await rig.active(connection);
    await site.routeStatically(LAN[4], site.edges);
    const carriedBy = (...edges) =>
      until(
        'other carriers',
        () => edgesCarrying(site),
        (now) => `${now}` === `${edges.map(({ number }) => number)}`,
      );
    await rig.reaches('host-a', site.host);
    await carriedBy(first, second);
    expect(await transfer('host-a', site.namespace, site.host, 100_000)).toBe(100_000);

    await rig.applied(await rig.world.update(connections[1], { priority: 1 }));
    expect(await edgesCarrying(site)).toEqual([second.number]);
    expect((await rig.world.diagnose(connections[0])).standby).toBe(true);
    await second.configure();
    await second.hangUp();
    await until('the standby to take over', async () => !(await rig.world.diagnose(connections[0])).standby);
    expect(await edgesCarrying(site)).toEqual([first.number]);
  });

  test('Static: a new agent that finds no daemon and no table, as after a reboot, brings the tunnel back', async () => {
    const site = await rig.routedSite();
    const [edge] = site.edges;
    await rig.active(await routeTo(rig, edge));
    await site.routeStatically(LAN[4], [edge]);
    await rig.reaches('host-a', site.host);
    const namespace = gatewayOf(rig);
    await rig.killAgent();
    for (const pid of await processesIn(namespace, ['charon', 'pluto'])) await terminate(pid, 0);
    await run('nft', ['flush', 'ruleset'], { namespace });
    await edge.hangUp();
    await rig.startAgent();
    await rig.reaches('host-a', site.host);
    expect((await edge.children()).map(({ ike }) => ike['remote-port'])).toEqual([expect.stringMatching(/^4?500$/)]);
  });

  test('Static: with NAT, both ends see the shown addresses', async () => {
    const site = await rig.routedSite();
    const [edge] = site.edges;
    const fields = { local_nat: `${LAN[4]}=172.16.1.0/24`, peer_nat: `${site.cidr}=172.16.2.0/24` };
    await rig.active(await routeTo(rig, edge, { fields }));
    await site.routeStatically('172.16.1.0/24', [edge]);
    await rig.reaches('host-a', '172.16.2.10');
    expect(await transfer(site.namespace, 'host-a', '172.16.1.10', 100_000)).toBe(100_000);
  });

  const narrowed = engine === 'libreswan' ? 'is refused' : 'gets that much';
  test(`Static: a peer that narrows the selectors ${narrowed}, and the diagnostics say so`, async () => {
    const site = await rig.routedSite();
    const [edge] = site.edges;
    const connection = await routeTo(rig, edge, { far: { children: [[site.cidr, LAN[4]]] } });
    if (engine === 'libreswan') {
      await rig.down(connection, 'selector_mismatch');
      return expect((await rig.world.diagnose(connection)).pairs).toMatchObject([{ peer: '0.0.0.0/0', state: 'down' }]);
    }
    await rig.active(connection);
    await site.routeStatically(LAN[4], [edge]);
    await rig.reaches('host-a', site.host);
    expect((await rig.world.diagnose(connection)).warnings).toEqual([
      { code: 'pair_narrowed', message: expect.stringContaining('policy-based') },
    ]);
  });
}
