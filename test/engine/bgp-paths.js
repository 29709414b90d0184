// Several BGP sessions on one gateway.
import { expect } from 'vitest';
import { ping } from '../../dist/lab/topology.js';
import { startPing } from '../support/ping.js';
import { PSK, transfer } from '../support/world.js';
import { test } from './cases.js';
import { until } from './rig.js';
import { converged, edgesCarrying, LAN, LAN_HOST, peerWith, routesOf, routeTo } from './routed.js';

function carriedBy(site, edges, to) {
  const wanted = `${edges.map(({ number }) => number)}`;
  return until(
    `the flows to take ${wanted}`,
    () => edgesCarrying(site, to),
    (now) => `${now}` === wanted,
  );
}

/** Pings in both directions. `stop` gives what was lost. */
async function bothWays(site) {
  const pings = [await startPing('host-a', site.host), await startPing(site.namespace, LAN_HOST[4])];
  return { stop: async () => (await Promise.all(pings.map((each) => each.stop()))).flatMap(({ lost }) => lost) };
}

export function bgpPathTests(rig) {
  test('Paths: adding a tunnel, preferring one, and disabling, changing or deleting it lose no packet', async () => {
    const site = await rig.routedSite();
    const [first, second] = site.edges;
    const one = await rig.active(await peerWith(rig, first));
    await converged(rig, site, 1);
    await rig.reaches('host-a', site.host);
    let traffic = await bothWays(site);
    const losesNothing = async (what) => {
      expect(await traffic.stop(), what).toEqual([]);
      traffic = await bothWays(site);
    };

    const two = await rig.active(await peerWith(rig, second));
    await converged(rig, site, 2);
    expect(await edgesCarrying(site)).toEqual([first.number, second.number]);
    await losesNothing('adding');

    const update = async (connection, change) => rig.applied(await rig.world.update(connection, change));
    await update(two, { priority: 10 });
    // The site prefers the same tunnel.
    await converged(rig, site, 1);
    expect(await edgesCarrying(site)).toEqual([second.number]);
    expect(await site.bird.command('show route primary')).toContain(`via ${second.lan[4]} `);
    expect([(await rig.world.diagnose(one)).standby, (await rig.world.diagnose(two)).standby]).toEqual([true, false]);
    await losesNothing('preferring');

    await update(two, { admin_state_up: false });
    expect(await second.bird.learned('culvert')).toEqual([]);
    await losesNothing('disabling');
    await rig.active(await update(two, { admin_state_up: true }));
    await carriedBy(site, [second]);
    await losesNothing('enabling');

    await update(two, { psk: 'a key that the peer has not got yet' });
    await rig.down(two, 'authentication_failed');
    await losesNothing('changing');
    await rig.active(await update(two, { psk: PSK }));
    await carriedBy(site, [second]);

    await rig.remove(two);
    await until(
      'the SA to go',
      () => second.negotiated(),
      ({ length }) => length === 0,
    );
    expect(await traffic.stop(), 'deleting').toEqual([]);
  });

  test('Paths: with BFD, and when an SA is closed, the other tunnel takes over before any timeout', async () => {
    const site = await rig.routedSite();
    const [first, second] = site.edges;
    const one = await peerWith(rig, first, { fields: { bfd: true, priority: 1 }, speak: { options: 'bfd on;' } });
    const two = await peerWith(rig, second, { fields: { priority: 2 } });
    const watched = () => until('BFD', async () => (await rig.world.diagnose(one)).bgp?.bfd === 'up');
    await rig.active(two);
    await watched();
    await carriedBy(site, [first]);
    const capture = await rig.world.capture();
    await first.cut();
    await rig.becomes(one, ({ status_detail }) => /BFD gets no answer/.test(status_detail), 'down by BFD');
    expect(await transfer('host-a', site.namespace, site.host, 100_000)).toBe(100_000);
    expect(await transfer(site.namespace, 'host-a', LAN_HOST[4], 100_000)).toBe(100_000);
    await first.cut(false);
    await watched();

    await rig.applied(await rig.world.update(one, { priority: 3 }));
    await carriedBy(site, [second]);
    await second.configure();
    await second.hangUp();
    const { bgp } = await until(
      'the routes to go',
      () => rig.world.diagnose(two),
      (now) => now.bgp.learned === 0,
    );
    expect(bgp.last_error ?? '').not.toMatch(/Hold timer/);
    await carriedBy(site, [first]);
    expect((await capture.stop()).clear).toEqual([]);
  });

  test('Paths: the longest prefix wins, and a static standby takes over when BGP has no route', async () => {
    const site = await rig.routedSite();
    const [first, second] = site.edges;
    const [block, other] = [`10.${site.number}.0.0/16`, `10.${site.number}.1`];
    const desired = (priority, announce) => ({ peerCidrs: [block], fields: { priority }, speak: { announce } });
    await rig.active(await peerWith(rig, first, desired(1, [block])));
    const longer = await rig.active(await peerWith(rig, second, desired(2, [`${other}.0/24`])));
    await carriedBy(site, [first]);
    await carriedBy(site, [second], `${other}.10`);

    await rig.remove(longer);
    await second.bird.stop();
    const standby = await rig.active(await routeTo(rig, second, { peerCidrs: [block], fields: { priority: 5 } }));
    await carriedBy(site, [first], `${other}.10`);
    await first.speak({ announce: [] });
    await carriedBy(site, [second]);
    await first.speak({ announce: [block] });
    await carriedBy(site, [first]);
    expect((await rig.world.diagnose(standby)).standby).toBe(true);
  });

  test('Paths: two LANs reach one prefix, each by its own tunnel', async () => {
    const site = await rig.routedSite();
    const [first, second] = site.edges;
    await rig.active(await peerWith(rig, first));
    await rig.active(await peerWith(rig, second, { subnetIds: [rig.world.subnets.b] }));
    for (const from of ['host-a', 'host-b']) await rig.reaches(from, site.host);
    expect(await edgesCarrying(site)).toEqual([first.number]);
    expect((await ping('host-b', site.host, 10, 20)).received).toBe(10);
  });

  test("Paths: a peer hears of another's CIDRs, and reaches them, only by extra_local_cidrs", async () => {
    const sites = [await rig.routedSite(), await rig.routedSite(110)];
    const [a, b] = sites;
    const connections = [];
    for (const site of sites) connections.push(await rig.active(await peerWith(rig, site.edges[0])));
    for (const site of sites) await rig.reaches('host-a', site.host);
    expect(await a.edges[0].bird.learned('culvert')).toEqual([LAN[4]]);

    await rig.world.update(connections[0], { extra_local_cidrs: [b.cidr] });
    await rig.world.update(connections[1], { extra_local_cidrs: [a.cidr] });
    await rig.reaches(a.namespace, b.host);
    expect(await a.edges[0].bird.learned('culvert')).toEqual([LAN[4], b.cidr]);
    expect((await routesOf(rig, connections[1])).advertised).toEqual([LAN[4], a.cidr]);
  });
}
