// Bandwidth limits. These tests show that no more than a limit passes; bench/bandwidth.js shows that as much does.
import { expect, onTestFinished } from 'vitest';
import { ip } from '../../dist/linux/ip.js';
import { run } from '../../dist/linux/run.js';
import { Flow } from '../support/flows.js';
import { startPing } from '../support/ping.js';
import { transfer } from '../support/world.js';
import { test } from './cases.js';
import { until } from './rig.js';
import { converged, gatewayOf, LAN, LAN_HOST, peerWith } from './routed.js';

const LIMITED = { bandwidth_limit_mbps: 1 };
/** What that limit lets through in a second, and in one burst. */
const BYTES = 125_000;
/** More would take all of an emulated guest's time. */
const FLOOD_MBPS = 2;

/** On a slow host the agent's answer can come too late. */
async function bandwidthOf(rig, connection) {
  const answered = ({ source }) => source !== 'agent_unreachable';
  return (await until("the agent's answer", () => rig.world.diagnose(connection), answered)).bandwidth;
}

/** Floods each direction in turn, until the limit has dropped packets both before and after `meanwhile`. */
export async function expectLimited(rig, connection, far, meanwhile) {
  const near = { namespace: 'host-a', address: LAN_HOST[far.address.includes(':') ? 6 : 4] };
  const ways = { dropped_out: [near, far], dropped_in: [far, near] };
  await rig.reaches(near.namespace, far.address);
  for (const [counter, [from, to]] of Object.entries(ways)) {
    const flow = await Flow.start({ from: from.namespace, to: to.namespace, ...to, protocol: 'udp', mbps: FLOOD_MBPS });
    onTestFinished(() => flow.stop());
    const dropped = async () => (await bandwidthOf(rig, connection))[counter];
    const dropsMore = async (before) => until(counter, dropped, (now) => now > before + 20);
    await dropsMore(await dropped());
    await meanwhile?.();
    await dropsMore(await dropped());
    const arrived = ({ bytes }) => bytes > BYTES / 2;
    const { seconds, bytes } = await until('a part of the flood', () => flow.read(), arrived);
    await flow.stop();
    expect(bytes, counter).toBeLessThanOrEqual(BYTES * (1 + seconds - flow.first.seconds));
  }
}

const hostOf = (peer) => ({ namespace: `host-${peer.n}`, address: peer.host });

export function bandwidthTests(rig) {
  test('Bandwidth: a limit holds each way across reloads, and a narrower neighbour is not counted', async () => {
    const [peer, other] = [await rig.peer(), await rig.peer()];
    const [wide, own] = [`10.${other.n}.0.0/16`, [`10.${other.n}.200.1/32`, 'dev', 'lo']];
    await ip(peer.namespace, [['address', 'replace', ...own]]);
    onTestFinished(() => ip(peer.namespace, [['address', 'delete', ...own]]));
    const peerCidrs = [peer.cidr, wide];
    const children = peerCidrs.map((cidr) => [cidr, LAN[4]]);
    const limited = await rig.tunnel(peer, { peerCidrs, connection: LIMITED }, { children });
    const neighbour = await rig.tunnel(other);

    await rig.reaches('host-a', other.host);
    expect(await transfer('host-a', `host-${other.n}`, other.host, 4 * BYTES)).toBe(4 * BYTES);
    expect(await transfer(`host-${other.n}`, 'host-a', LAN_HOST[4], 4 * BYTES)).toBe(4 * BYTES);
    expect(await bandwidthOf(rig, limited)).toEqual({ limit_mbps: 1, dropped_in: 0, dropped_out: 0 });
    const { bandwidth, warnings } = await rig.world.diagnose(neighbour);
    expect([bandwidth, warnings.map(({ code }) => code)]).toEqual([null, ['bandwidth_limit_overlap']]);

    // This changes the neighbour's rules, so the table is loaded again.
    let mtu = 1600;
    const capture = await rig.world.capture();
    await expectLimited(rig, limited, hostOf(peer), async () =>
      rig.applied(await rig.world.update(neighbour, { mtu: mtu++ })),
    );
    expect((await capture.stop()).clear).toEqual([]);
  });

  test('Bandwidth: setting, changing and removing a limit keeps the SAs and loses no packet', async () => {
    const peer = await rig.peer();
    const connection = await rig.tunnel(peer);
    await rig.traffic(peer);
    const [spis, pings] = [await rig.spis(), await startPing('host-a', peer.host)];
    for (const limit of [100_000, 1, null]) {
      await rig.applied(await rig.world.update(connection, { bandwidth_limit_mbps: limit }));
      expect(await bandwidthOf(rig, connection)).toEqual(limit && { limit_mbps: limit, dropped_in: 0, dropped_out: 0 });
    }
    expect([(await pings.stop()).lost, await rig.spis()]).toEqual([[], spis]);
  });

  test('Bandwidth: a route-based tunnel is limited over IPv6 but its BFD is not, and drops do not change its rules', async () => {
    const site = await rig.routedSite();
    const [edge] = site.edges;
    const connection = await rig.active(await peerWith(rig, edge, { family: 6, fields: { ...LIMITED, bfd: true } }));
    await converged(rig, site, 1, 6);
    const far = { namespace: site.namespace, address: site.hosts[6] };
    // The periodic check would take a listing that follows the traffic for a change.
    const listing = () => run('nft', ['--stateless', 'list table inet culvert_vpn'], { namespace: gatewayOf(rig) });
    await rig.reaches('host-a', far.address);
    const before = await listing();
    // Four bursts' worth, for BFD's port.
    const script = `const socket = dgram.createSocket('udp6');
      const next = (n) => n < 500 ? socket.send(Buffer.alloc(1000), 3784, '${edge.inside(6).ours}', () => setTimeout(next, 1, n + 1)) : socket.close();
      next(0);`;
    await run('ip', ['netns', 'exec', edge.namespace, process.execPath, '-e', script]);
    expect((await bandwidthOf(rig, connection)).dropped_in).toBe(0);
    await expectLimited(rig, connection, far);
    expect(await listing()).toBe(before);
  });

  if (rig.esp !== 'kernel') return;
  test('Bandwidth: a limit holds in transport mode', async () => {
    const peer = await rig.peer();
    const desired = {
      ipsec: { encapsulation_mode: 'transport' },
      peerCidrs: [`${peer.address}/32`],
      connection: LIMITED,
    };
    const connection = await rig.tunnel(peer, desired, {
      children: [[`${peer.address}/32`, `${rig.world.gateway}/32`]],
    });
    await rig.reaches('host-a', peer.address);
    const flows = [
      await Flow.start({
        from: 'host-a',
        to: peer.namespace,
        address: peer.address,
        protocol: 'udp',
        mbps: FLOOD_MBPS,
      }),
      await Flow.start({
        from: peer.namespace,
        to: gatewayOf(rig),
        address: rig.world.gateway,
        protocol: 'udp',
        mbps: FLOOD_MBPS,
      }),
    ];
    for (const flow of flows) onTestFinished(() => flow.stop());
    const hasDropped = ({ dropped_in, dropped_out }) => dropped_in > 20 && dropped_out > 20;
    await until('drops both ways', () => bandwidthOf(rig, connection), hasDropped);
    for (const flow of flows) {
      const { seconds, bytes } = await flow.read();
      expect(bytes).toBeGreaterThan(0);
      expect(bytes).toBeLessThanOrEqual(BYTES * (1 + seconds - flow.first.seconds));
    }
  });
}
