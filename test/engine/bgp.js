// One BGP session: what it learns and advertises, why it fails, and what it survives.
import { readFileSync } from 'node:fs';
import { expect } from 'vitest';
import { ping } from '../../dist/lab/topology.js';
import { fingerprints } from '../../dist/linux/fingerprint.js';
import { ip } from '../../dist/linux/ip.js';
import { tablesWithBirdRoutes } from '../../dist/linux/policy-routing.js';
import { processesIn, signal } from '../../dist/linux/processes.js';
import { run } from '../../dist/linux/run.js';
import { start } from '../support/culvert.js';
import { startPing } from '../support/ping.js';
import { transfer } from '../support/world.js';
import { test } from './cases.js';
import { until } from './rig.js';
import { converged, edgesCarrying, gatewayOf, LAN, LAN_HOST, peerWith, routesOf } from './routed.js';

const birdsOf = (rig) => processesIn(gatewayOf(rig), ['bird']);
const bgpOf = async (rig, connection) => (await rig.world.diagnose(connection)).bgp;

/** On a slow host, the diagnostics can be those of the pass before. */
function warningsBecome(rig, connection, codes) {
  const warnings = async () => (await rig.world.diagnose(connection)).warnings.map(({ code }) => code);
  return until(`the warnings [${codes}]`, warnings, (now) => `${now}` === `${codes}`);
}

function routesBecome(rig, connection, accept) {
  return until('other routes', () => routesOf(rig, connection), accept);
}

/** Whether a TCP connection to BGP's port is accepted, or is refused by anything but silence. */
async function answersOn179(namespace, address) {
  const script = `net.connect(179, '${address}').on('connect', () => process.exit(0)).on('error', () => process.exit(0));
    setTimeout(() => process.exit(1), 500)`;
  return (await start('ip', ['netns', 'exec', namespace, process.execPath, '-e', script]).done).status === 0;
}

export function bgpTests(rig) {
  test.each([4, 6])('BGP: over IPv%i each end learns the other, TCP passes, and nothing is left', async (family) => {
    const site = await rig.routedSite();
    const [edge] = site.edges;
    const password = String.raw`a \;} #'$x{`;
    const capture = await rig.world.capture();
    const speak = { options: `password "${password}";` };
    // The hold time outlasts the test's deadline, so the peer drops the routes only if it is told to.
    const fields = { bgp_password: password, bgp_hold_time: 180 };
    const connection = await peerWith(rig, edge, { family, speak, fields });
    expect(connection.route_mode).toBe('bgp');
    await rig.active(connection);
    await converged(rig, site, 1, family);
    expect(await routesOf(rig, connection)).toEqual({
      learned: [site.cidrs[family]],
      rejected: [],
      advertised: [LAN[family]],
      rejection_reasons: {},
    });
    expect(await edge.bird.learned('culvert')).toEqual([LAN[family]]);
    await rig.reaches('host-a', site.hosts[family]);
    expect(await transfer('host-a', site.namespace, site.hosts[family], 300_000)).toBe(300_000);
    expect(await transfer(site.namespace, 'host-a', LAN_HOST[family], 300_000)).toBe(300_000);
    const { bgp, steps, events } = await rig.world.diagnose(connection);
    expect(bgp).toMatchObject({ state: 'established', last_error: null, bfd: null, learned: 1, advertised: 1 });
    expect(Math.abs(Date.now() - Date.parse(bgp.since))).toBeLessThan(600_000);
    expect(steps.filter(({ outcome }) => outcome !== 'ok')).toMatchObject([{ name: 'traffic', outcome: 'unchecked' }]);
    expect(events.map(({ kind }) => kind)).toContain('bgp_up');
    expect((await capture.stop()).clear).toEqual([]);
    expect(rig.agentLog).not.toContain(password.slice(3));

    await rig.remove(connection);
    await until(
      'BIRD to end',
      () => birdsOf(rig),
      (pids) => pids.length === 0,
    );
    await until(
      'the peer to hear of it',
      () => edge.bird.learned('culvert'),
      (prefixes) => prefixes.length === 0,
    );
    expect(await edge.bird.command('show protocols culvert')).not.toMatch(/Hold timer/);
  });

  test('BGP: what is outside the peer CIDRs is rejected, and what has no route is dropped', async () => {
    const site = await rig.routedSite();
    const [edge] = site.edges;
    const neighbour = await rig.peer();
    await rig.tunnel(neighbour);
    const [second, ofNeighbour] = [`10.${site.number}.1`, neighbour.cidr.replace('/24', '/25')];
    const hostile = ['0.0.0.0/0', '10.1.0.0/25', '203.0.113.0/24', ofNeighbour];
    const speak = { announce: [site.cidr, ...hostile] };
    const connection = await rig.active(await peerWith(rig, edge, { speak, peerCidrs: ['10.0.0.0/8'] }));
    const routes = await routesBecome(rig, connection, ({ rejected }) => rejected.length === 3);
    expect([routes.learned, routes.rejection_reasons]).toEqual([
      [site.cidr, ofNeighbour].sort(),
      { '0.0.0.0/0': 'outside_peer_cidrs', '10.1.0.0/25': 'local', '203.0.113.0/24': 'outside_peer_cidrs' },
    ]);
    await warningsBecome(rig, connection, ['bgp_prefixes_rejected']);
    await converged(rig, site, 1);
    await rig.reaches('host-a', site.host);
    await rig.reaches('host-a', '203.0.113.1');
    expect((await ping('host-a', neighbour.host, 2, 20)).received).toBe(2);

    const capture = await rig.world.capture();
    expect((await ping('host-a', `${second}.10`, 2, 0.3)).received).toBe(0);
    await edge.speak({ announce: [`${second}.0/24`] });
    await rig.reaches('host-a', `${second}.10`);
    await routesBecome(rig, connection, ({ learned }) => learned.length === 1);
    await until('the route to go', async () => (await ping('host-a', site.host, 1, 0.3)).received === 0);
    expect((await capture.stop()).clear).toEqual([]);
  });

  test('BGP: a next hop that the peer names is ignored, also one that is on no link of the gateway', async () => {
    const site = await rig.routedSite();
    const connection = await rig.active(await peerWith(rig, site.edges[0], { speak: { nextHop: '192.0.2.80' } }));
    await rig.reaches('host-a', site.host);
    expect((await routesOf(rig, connection)).learned).toEqual([site.cidr]);
  });

  test('BGP: no other route of the gateway leads into a tunnel that has not learned the destination', async () => {
    const site = await rig.routedSite();
    const [edge] = site.edges;
    await rig.active(await peerWith(rig, edge, { peerCidrs: [`10.${site.number}.0.0/16`] }));
    await converged(rig, site, 1);
    await rig.reaches(gatewayOf(rig), site.host);
    const unlearned = `10.${site.number}.1.10`;
    const own = await ping(gatewayOf(rig), unlearned, 2, 0.3);
    // As if the gateway had no default route.
    await ip(gatewayOf(rig), [['route', 'add', 'throw', unlearned, 'proto', 99]]);
    const forwarded = await ping('host-a', unlearned, 2, 0.3);
    await ip(gatewayOf(rig), [['route', 'flush', 'proto', 99]]);
    expect([own.received, forwarded.received]).toEqual([0, 0]);
  });

  test('BGP: a prefix that both ends advertise is a route of its own tunnel like any other', async () => {
    const site = await rig.routedSite();
    const [edge, other] = site.edges;
    const both = `10.${site.number}.0.0/23`;
    // If the first tunnel's table lacked the route, this one's longer prefix would take the traffic.
    await rig.active(await peerWith(rig, other, { peerCidrs: ['10.0.0.0/8'] }));
    const desired = { peerCidrs: [both], speak: { announce: [both] }, fields: { extra_local_cidrs: [both] } };
    const connection = await rig.active(await peerWith(rig, edge, desired));
    await routesBecome(rig, connection, ({ learned }) => learned.length === 1);
    const carrying = () => edgesCarrying(site);
    expect(await until('the narrower tunnel', carrying, (edges) => edges.includes(edge.number))).toEqual([edge.number]);
  });

  test('BGP: only the peer reaches BIRD, and only by the inside address', async () => {
    const site = await rig.routedSite();
    const [edge] = site.edges;
    await rig.active(await peerWith(rig, edge));
    await converged(rig, site, 1);
    const { ours } = edge.inside();
    await site.routeStatically(`${ours}/32`, [edge]);
    await ip('internet', [['route', 'replace', ours, 'via', rig.world.gateway]]);
    const attempts = [
      [edge.namespace, ours],
      ['internet', rig.world.gateway],
      ['internet', ours],
      [site.namespace, ours],
      ...(rig.provider === 'l3' ? ['host-a', site.namespace].map((from) => [from, '10.1.0.1']) : []),
    ];
    const answers = [];
    for (const attempt of attempts) answers.push(await answersOn179(...attempt));
    await ip('internet', [['route', 'delete', ours]]);
    expect(answers).toEqual(attempts.map((_, index) => index === 0));
  });

  test('BGP: prefixes past the limit are rejected until there is room, and no route changes the fingerprint', async () => {
    const site = await rig.routedSite();
    const [edge] = site.edges;
    const prefixes = (count) => Array.from({ length: count }, (_, index) => `10.${site.number}.${index}.0/24`);
    const desired = { peerCidrs: [`10.${site.number}.0.0/16`], fields: { bgp_max_prefixes: 5 } };
    const connection = await rig.active(await peerWith(rig, edge, desired));
    const counts = (learned, rejected) =>
      routesBecome(rig, connection, (now) => now.learned.length === learned && now.rejected.length === rejected);
    await converged(rig, site, 1);
    const fingerprint = async () => (await fingerprints([gatewayOf(rig)], [])).get(gatewayOf(rig));
    const before = await fingerprint();

    await edge.speak({ announce: prefixes(8) });
    expect(Object.values((await counts(5, 3)).rejection_reasons)).toEqual(Array(3).fill('too_many'));
    await warningsBecome(rig, connection, ['bgp_prefix_limit']);
    await rig.reaches('host-a', site.host);
    expect([await fingerprint(), typeof before]).toEqual([before, 'string']);
    const { since } = await bgpOf(rig, connection);
    await rig.world.update(connection, { bgp_max_prefixes: 10 });
    await counts(8, 0);
    await warningsBecome(rig, connection, []);
    expect(Math.abs(Date.parse((await bgpOf(rig, connection)).since) - Date.parse(since))).toBeLessThanOrEqual(1000);
    const [bird] = await birdsOf(rig);
    expect(readFileSync(`/proc/${bird}/limits`, 'utf8')).toMatch(RegExp(`data size +${2 ** 26 + 1010 * 1024} `));
    await rig.world.update(connection, { bgp_max_prefixes: 2 });
    await counts(2, 6);
  });

  test('BGP: each mistake gives bgp_down with its own cause, and its correction brings the session up', async () => {
    const site = await rig.routedSite();
    const [edge] = site.edges;
    const connection = await peerWith(rig, edge, { fields: { peer_asn: 64_999 } });
    const failsWith = async (cause, change) => {
      if (change) await rig.applied(await rig.world.update(connection, change));
      const failed = ({ status_reason, status_detail }) => status_reason === 'bgp_down' && cause.test(status_detail);
      await rig.becomes(connection, failed, `down with ${cause}`);
    };
    await failsWith(/not AS 64999; correct peer_asn/);
    const { steps, bgp } = await rig.world.diagnose(connection);
    expect(steps.find(({ outcome }) => outcome !== 'ok')).toMatchObject({ name: 'bgp', reason: 'bgp_down' });
    expect(bgp).toMatchObject({ since: null, last_error: expect.any(String) });
    await failsWith(/another AS than 4200000000; correct local_asn/, { peer_asn: site.asn, local_asn: 4_200_000_000 });
    await failsWith(/the peer has no password/, { local_asn: 65_000, bgp_password: 'ours' });
    await edge.speak({ options: 'password "theirs";' });
    await failsWith(/signs with another password/);
    await rig.active(await rig.applied(await rig.world.update(connection, { bgp_password: 'theirs' })));
    await edge.bird.command('disable culvert');
    await failsWith(/closed the session \(Administrative shutdown\)|refuses the connection|does not answer/);
    await edge.bird.command('enable culvert');
    await rig.active(connection);

    await edge.speak({ neighborAs: site.asn });
    await rig.applied(await rig.world.update(connection, { bgp_password: null, local_asn: site.asn }));
    await rig.active(connection);
    await routesBecome(rig, connection, ({ learned }) => learned.length === 1);
    await until(
      'our prefix',
      () => edge.bird.learned('culvert'),
      ({ length }) => length === 1,
    );
  });

  test('BGP: no packet is lost to a new agent, to a killed BIRD, or to both', async () => {
    const site = await rig.routedSite();
    const [edge] = site.edges;
    // If both ends connect at the same moment, the collision can end the peer's graceful restart.
    const connection = await rig.active(await peerWith(rig, edge, { speak: { options: 'passive on;' } }));
    // A wider tunnel would take the traffic if the agent thought for a moment that BGP had no routes.
    const wide = await rig.peer();
    await rig.tunnel(wide, { peerCidrs: ['10.0.0.0/8'] }, { children: [['10.0.0.0/8', LAN[4]]] });
    await converged(rig, site, 1);
    await rig.reaches('host-a', site.host);
    const established = () =>
      until(
        'the session',
        () => bgpOf(rig, connection).catch(() => null),
        (bgp) => bgp?.state === 'established' && bgp.learned === 1,
      );
    const traffic = await startPing('host-a', site.host);
    const [first] = await birdsOf(rig);
    await rig.killAgent();
    await rig.startAgent();
    await established();
    expect(await birdsOf(rig)).toEqual([first]);

    for (const withAgent of [true, false]) {
      const [pid] = await birdsOf(rig);
      if (!withAgent) await rig.killAgent();
      signal(pid, 'SIGKILL');
      if (!withAgent) await rig.startAgent();
      await until(
        'a new BIRD',
        () => birdsOf(rig),
        (pids) => pids.length === 1 && pids[0] !== pid,
      );
      await established();
      await until(
        'the peer to have our routes again',
        async () => !/restart active/.test(await edge.bird.command('show protocols all culvert')),
      );
    }
    expect((await traffic.stop()).lost).toEqual([]);
    await rig.active(connection);
  });

  test('BGP: a connection that is deleted while a killed BIRD recovers leaves no route', async () => {
    const site = await rig.routedSite();
    const [first, second] = site.edges;
    await rig.active(await peerWith(rig, first));
    const deleted = await rig.active(await peerWith(rig, second));
    await converged(rig, site, 2);
    const tables = () => tablesWithBirdRoutes(gatewayOf(rig));
    const before = await tables();
    // The recovery waits for this peer.
    await first.cut();
    signal((await birdsOf(rig))[0], 'SIGKILL');
    await rig.remove(deleted);
    await until('one table less', tables, ({ length }) => length < before.length);
    await first.cut(false);
    await converged(rig, site, 1);
    expect(await until('the other tables', tables, ({ length }) => length === before.length - 1)).toContain(225);
  });

  test('BGP: the peer hears that its connection is deleted, even while the IKE daemon hangs', async () => {
    const site = await rig.routedSite();
    const [edge] = site.edges;
    // In user space this gives the gateway a daemon that does not carry the session.
    await rig.tunnel(await rig.peer());
    const connection = await rig.active(await peerWith(rig, edge, { fields: { bgp_hold_time: 180 } }));
    await converged(rig, site, 1);
    const pid = rig.daemonPid();
    signal(pid, 'SIGSTOP');
    await rig.remove(connection);
    const session = () => edge.bird.command('show protocols culvert');
    const ended = until('the session to end', session, (text) => !text.includes('Established'));
    expect(await ended.finally(() => signal(pid, 'SIGCONT'))).toMatch(/Received: Administrative shutdown/);
    expect(await edge.bird.learned('culvert')).toEqual([]);
  });

  test('BGP: routes that someone has flushed, and a reset, are put right', async () => {
    const site = await rig.routedSite();
    const connection = await rig.active(await peerWith(rig, site.edges[0]));
    await converged(rig, site, 1);
    await run('ip', ['route', 'flush', 'table', 'all', 'proto', '12'], { namespace: gatewayOf(rig) });
    const capture = await rig.world.capture();
    await rig.reaches('host-a', site.host);
    const { child_sas } = await rig.world.diagnose(connection);
    await rig.api.request('PUT', `vpn/ipsec-site-connections/${connection.id}/reset`);
    const renewed = (now) =>
      now.child_sas[0] && now.child_sas[0].spi_in !== child_sas[0].spi_in && now.bgp.learned === 1;
    await until('a new SA and session', () => rig.world.diagnose(connection), renewed);
    await rig.reaches('host-a', site.host);
    expect((await capture.stop()).clear).toEqual([]);
  });
}
