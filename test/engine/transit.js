// Extra local CIDRs: a LAN behind a route, hub and spoke, and the Internet through the hub.
import { expect, onTestFinished } from 'vitest';
import { ping } from '../../dist/lab/topology.js';
import { ip } from '../../dist/linux/ip.js';
import { router } from '../../dist/model/network.js';
import { pingOutput } from '../support/datagrams.js';
import { HAS_ESP } from '../support/peer.js';
import { transfer } from '../support/world.js';
import { test } from './cases.js';
import { until } from './rig.js';

/** A tunnel whose selectors are `local` at our end and `remote` at the peer's. */
export function tunnelBetween(rig, peer, local, remote, connection, peerCidrs = [remote]) {
  const subnetIds = [rig.world.subnets[remote.includes(':') ? 'a6' : 'a']];
  return rig.tunnel(peer, { subnetIds, peerCidrs, connection }, { children: [[remote, local.join(', ')]] });
}

const spoke = (rig, peer, extra_local_cidrs) =>
  tunnelBetween(rig, peer, ['10.1.0.0/24', ...extra_local_cidrs], peer.cidr, { extra_local_cidrs });

/** The far end would send its own LAN's traffic into a tunnel to everywhere. */
export async function keepLan({ namespace }, cidr) {
  const pass = (to, way) => ['xfrm', 'policy', 'update', 'src', cidr, 'dst', to, 'dir', way, 'priority', 1];
  const policies = [pass(cidr, 'in'), pass(cidr, 'out'), ...(cidr.includes(':') ? [pass('ff02::/16', 'out')] : [])];
  await ip(namespace, [['route', 'replace', 'throw', cidr, 'table', 220], ...(HAS_ESP ? policies : [])]);
}

/** Gives what reached the Internet in clear while none of these pings was answered. */
async function unanswered(rig, ...pings) {
  const capture = await rig.world.capture();
  const results = await Promise.all(pings.map(([from, to]) => ping(from, to, 2, 0.5)));
  const { clear } = await capture.stop();
  expect(results.map(({ received }) => received)).toEqual(pings.map(() => 0));
  return clear;
}

export function transitTests(rig, engine) {
  test('Transit: a local CIDR that replaces narrower ones keeps the way to the peer', async () => {
    const [peer, heard] = [await rig.peer(), rig.agentLog.length];
    const connection = await rig.tunnel(peer, {}, { children: [[peer.cidr, '10.0.0.0/8']] });
    await keepLan(peer, peer.cidr);
    await rig.reaches('host-a', peer.host);
    const [old, [{ uniqueid }]] = [await rig.spis(), await peer.children()];
    await rig.applied(await rig.world.update(connection, { extra_local_cidrs: ['10.0.0.0/8'] }));
    await rig.active(connection);
    // Diagnostics wait for a new pass of the agent, which sees both SAs and so adds any backup route.
    await rig.world.diagnose(connection);
    // A stopped agent cannot repair the route. With Libreswan it must run, to negotiate the deleted SA again.
    if (engine === 'strongswan') process.kill(rig.agentPid, 'SIGSTOP');
    try {
      await peer.command('--terminate', '--child-id', uniqueid);
      await expect.poll(async () => (await rig.spis()).filter((spi) => old.includes(spi))).toEqual([]);
      expect((await ping('host-a', peer.host, 3, 20)).received).toBe(3);
    } finally {
      process.kill(rig.agentPid, 'SIGCONT');
    }
    await rig.world.diagnose(connection);
    // With ESP in the kernel there is no backup route. The default route serves until the agent restores the route.
    if (rig.esp === 'userspace') expect(rig.agentLog.slice(heard)).not.toContain('Restored routes');
  });

  test('Transit: spokes reach each other only where both allow it, and one reaches the Internet through the hub', async () => {
    const [first, second, third] = [await rig.peer(), await rig.peer(), await rig.peer()];
    const hostOf = ({ n }) => `host-${n}`;
    await keepLan(first, first.cidr);
    const everything = await spoke(rig, first, ['0.0.0.0/0']);
    await spoke(rig, second, [first.cidr]);
    await spoke(rig, third, [second.cidr]);
    const offeredTo = async (peer) => (await peer.children()).flatMap((child) => child['remote-ts'].split(' '));
    expect(await offeredTo(first)).toContain('0.0.0.0/0');
    expect(new Set(await offeredTo(second))).toEqual(new Set(['10.1.0.0/24', first.cidr]));
    for (const peer of [first, second, third]) await rig.reaches(hostOf(peer), '10.1.0.10');

    await rig.reaches(hostOf(first), second.host);
    let capture = await rig.world.capture();
    expect(await transfer(hostOf(second), hostOf(first), first.host, 300_000)).toBe(300_000);
    expect((await capture.stop()).clear).toEqual([]);
    const oneSided = [
      [hostOf(first), third.host],
      [hostOf(third), second.host],
      [hostOf(first), '169.254.169.254'],
    ];
    expect(await unanswered(rig, ...oneSided)).toEqual([]);

    // The Internet has no route to the spoke, and sees only the gateway's address.
    await rig.reaches(hostOf(first), '203.0.113.1');
    capture = await rig.world.capture();
    expect((await ping(hostOf(first), '203.0.113.1', 1, 20)).received).toBe(1);
    const request = `IP ${rig.world.gateway} > 203.0.113.1: ICMP echo request`;
    expect((await capture.stop()).clear).toEqual([expect.stringContaining(request)]);
    expect(await transfer(hostOf(first), 'internet', '203.0.113.1', 300_000)).toBe(300_000);
    expect(await pingOutput(hostOf(first), '192.0.2.80')).toMatch(/From 198\.51\.100\.1 .*Unreachable/);

    await rig.applied(await rig.world.update(everything, { extra_local_cidrs: [second.cidr] }));
    await rig.active(everything);
    await rig.reaches(hostOf(first), second.host);
    expect((await rig.world.diagnose(everything)).warnings).toEqual([]);
  });

  test('Transit: the LAN reaches a spoke that is a local CIDR to a peer whose CIDR covers the LAN', async () => {
    const [near, wide] = [await rig.peer(), await rig.peer()];
    await rig.tunnel(near);
    await tunnelBetween(rig, wide, ['10.1.0.0/24', near.cidr], '10.0.0.0/8', { extra_local_cidrs: [near.cidr] });
    await rig.reaches('host-a', near.host);
    expect(await unanswered(rig, [`host-${wide.n}`, near.host])).toEqual([]);
  });

  test('Transit: an IPv6 spoke reaches the Internet from the address of the gateway', async () => {
    const peer = await rig.peer();
    const [cidr, host] = [`fd00:${peer.n}::/64`, `host-${peer.n}`];
    await keepLan(peer, cidr);
    await tunnelBetween(rig, peer, ['::/0'], cidr, { extra_local_cidrs: ['::/0'] });
    for (const address of ['fd00:1::10', '2001:db8:2::1']) await rig.reaches(host, address);
    const capture = await rig.world.capture();
    expect((await ping(host, '2001:db8:2::1', 1, 20)).received).toBe(1);
    const request = `IP6 ${rig.world.gateway6} > 2001:db8:2::1: ICMP6, echo request`;
    expect((await capture.stop()).clear).toEqual([expect.stringContaining(request)]);
  });

  test.each([
    ['10.200.0.5', '10.200.0.5/32', '10.200.0.0/24', '10.1.0.10'],
    ['fd00:200::5', 'fd00:200::5/128', 'fd00:200::/64', 'fd00:1::10'],
  ])('Transit: the one machine %s behind a route is reached for as long as the route is there', async (...row) => {
    const [machine, extra, destination, nexthop] = row;
    const peer = await rig.peer();
    const v6 = machine.includes(':');
    const [lan, cidr] = v6 ? ['fd00:1::/64', `fd00:${peer.n}::/64`] : ['10.1.0.0/24', peer.cidr];
    const path = `${router.path}/${rig.world.site.routerId}`;
    const route = (verb) =>
      rig.api.request('PUT', `${path}/${verb}_extraroutes`, { router: { routes: [{ destination, nexthop }] } });
    await ip('host-a', [['address', 'replace', extra, 'dev', 'lo']]);
    await route('add');
    onTestFinished(() => route('remove'));
    const connection = await tunnelBetween(rig, peer, [lan, extra], cidr, { extra_local_cidrs: [extra] });
    await rig.reaches(`host-${peer.n}`, machine);
    expect(await transfer(`host-${peer.n}`, 'host-a', machine, 100_000)).toBe(100_000);
    // OVN translates only the router's own subnets.
    if (rig.provider === 'l3' && !v6)
      expect(await pingOutput('host-a', '203.0.113.1', '-I', machine)).toMatch(/1 received/);

    await route('remove');
    await until('the route to go', async () => (await ping(`host-${peer.n}`, machine, 1, 0.3)).received === 0);
    expect(await unanswered(rig, [`host-${peer.n}`, machine])).toEqual([]);
    expect((await rig.world.diagnose(connection)).warnings).toMatchObject([{ code: 'local_cidr_unreachable' }]);
  });
}
