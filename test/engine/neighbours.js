// A change touches only its own connection.
import { afterAll, beforeAll, describe, expect, onTestFinished } from 'vitest';
import { ip } from '../../dist/linux/ip.js';
import { siteConnection } from '../../dist/model/vpn.js';
import { start } from '../support/culvert.js';
import { test } from './cases.js';
import { PROVEN } from './interop.js';
import { until } from './rig.js';

/** A slow ping in the background. `stop` gives the sequence numbers that got no reply. */
export async function watch(rig, peer, to = peer.host, atEnd = onTestFinished) {
  await rig.reaches('host-a', to);
  const { child, output, done } = start('ip', ['netns', 'exec', 'host-a', 'ping', '-n', '-i', '0.2', to]);
  atEnd(() => void child.kill('SIGKILL'));
  const replies = () => [...output.stdout.matchAll(/bytes from .*icmp_seq=(\d+)/g)].map(([, number]) => Number(number));
  await until('a first reply', () => replies().length);
  return {
    async stop() {
      const before = replies().length;
      await until('more replies', () => replies().length >= before + 2);
      child.kill('SIGINT');
      await done;
      const seen = new Set(replies());
      return Array.from({ length: Math.max(...seen) }, (_, index) => index + 1).filter((number) => !seen.has(number));
    },
  };
}

const spisAt = async (peer) => (await peer.negotiated()).map(({ spis }) => spis.join()).sort();

/** How the far end logs that an IKE SA has been replaced. IKEv1 makes a new one, so the first does not count. */
const REPLACED = { v2: [/IKE_SA \S+ rekeyed/g, 0], v1: [/IKE_SA \S+ established/g, 1] };

/** Runs the tests of `body` beside tunnels with the shortest lifetimes, under pings, and then judges those. */
export function besideWitness(rig, body) {
  describe('beside neighbours', () => {
    const [witnesses, endings] = [[], []];
    const history = ({ id }) => rig.api.request('GET', `vpn/ipsec-site-connections/${id}/status-history`);
    beforeAll(async () => {
      for (const version of rig.ikeVersions) {
        const peer = await rig.newPeer();
        const lifetime = { value: 60 };
        const desired = { ike: { ike_version: version, lifetime }, ipsec: { lifetime } };
        await peer.configure(rig.farSide(peer, desired));
        const connection = await rig.active(await rig.world.connect(peer, desired));
        witnesses.push({
          version,
          peer,
          connection,
          pinging: await watch(rig, peer, peer.host, (end) => endings.push(end)),
          story: await history(connection),
        });
      }
    });
    afterAll(async () => {
      for (const end of endings) end();
      for (const { connection } of witnesses) await rig.remove(connection);
    });
    body();
    test('Neighbours: through all that and two rekeys, they have kept their status, and in IKEv2 lost no packet', async () => {
      for (const { version, peer, connection, pinging, story } of witnesses) {
        const count = (pattern) => peer.log.match(pattern)?.length ?? 0;
        const [replaced, uncounted] = REPLACED[version];
        const rekeys = () =>
          Math.min(count(replaced) - uncounted, count(/(?<!outbound) CHILD_SA \S+ established/g) - 1);
        for (const wanted of [1, 2]) await until('rekeys', () => rekeys() >= wanted);
        // In IKEv1 we send on a new child SA a moment before the peer has our last message about it.
        const lost = await pinging.stop();
        expect(lost.length, `${version} lost ${lost}`).toBeLessThanOrEqual(version === 'v1' ? 3 * rekeys() : 0);
        expect(await history(connection), version).toEqual(story);
      }
    });
  });
}

export function neighbourTests(rig) {
  test.each(['v2', 'v1'])(
    'Neighbours: with IKE%s, the first of two connections to one peer is changed and deleted, and the second keeps its SA',
    async (ike_version) => {
      const peer = await rig.peer();
      const [ike, other] = [{ ike_version }, `10.${peer.n}.1`];
      const children = [peer.cidr, `${other}.0/24`].map((far) => [far, '10.1.0.0/24']);
      const first = await rig.tunnel(peer, { ike }, { children });
      const [ofFirst] = await spisAt(peer);
      const second = await rig.active(await rig.connect(peer, { ike, peerCidrs: [`${other}.0/24`] }));
      const [ofSecond] = (
        await until(
          'both SAs',
          () => spisAt(peer),
          (all) => all.length === 2,
        )
      ).filter((spis) => spis !== ofFirst);
      const pinging = await watch(rig, peer, `${other}.10`);
      const onlySecond = () =>
        until(
          'the SA to be closed',
          () => spisAt(peer),
          (all) => all.join() === ofSecond,
        );

      await rig.world.update(first, { admin_state_up: false });
      // That version cannot spare an IKEv1 neighbour; docs/engines.md has this among its limits.
      if (rig.engine === 'libreswan' && Number.parseInt(rig.offer.version, 10) >= 5 && ike_version === 'v1') {
        await until(
          'a new SA',
          () => spisAt(peer),
          (all) => all.length === 1 && ![ofFirst, ofSecond].includes(all[0]),
        );
        return expect(await rig.traffic(peer, { to: `${other}.10` })).toEqual(PROVEN);
      }
      await onlySecond();
      await rig.world.update(first, { admin_state_up: true });
      await rig.active(first);
      await rig.reaches('host-a', peer.host);
      await rig.remove(first);
      await onlySecond();
      expect(await pinging.stop()).toEqual([]);
      expect(await rig.api.show(siteConnection, second.id)).toMatchObject({ status: 'ACTIVE' });
    },
  );

  test('Neighbours: a rename renegotiates nothing, and a new key takes effect at once', async () => {
    const peer = await rig.peer();
    const connection = await rig.tunnel(peer);
    const before = await until(
      'the SA',
      () => spisAt(peer),
      (all) => all.length > 0,
    );
    await rig.world.update(connection, { name: 'renamed', mtu: 1400, initiator: 'bi-directional' });
    // The agent takes a router's changes in order, so it has seen that one when this tunnel is up.
    await rig.tunnel(await rig.peer());
    expect(await spisAt(peer)).toEqual(before);

    await rig.world.update(connection, { psk: 'a new key' });
    await rig.down(connection, 'authentication_failed');
    // The reason can show a moment before the old SA is closed.
    await until('the old SA to go', async () => (await spisAt(peer)).length === 0);
    await peer.configure(rig.farSide(peer, { psk: 'a new key' }));
    await rig.active(connection);
    expect(await rig.traffic(peer)).toEqual(PROVEN);
  });

  test('Neighbours: of two connections with the same subnets one carries them, and the other takes over', async () => {
    const [peer, standby] = [await rig.peer(), await rig.peer()];
    const first = await rig.tunnel(peer);
    await standby.configure(rig.farSide(standby, {}, { children: [[peer.cidr, '10.1.0.0/24']] }));
    // The standby answers for the far host itself.
    const borrow = (verb) => ip(standby.namespace, [['address', verb, `${peer.host}/32`, 'dev', 'lo']]);
    await borrow('add');
    onTestFinished(() => borrow('delete'));
    const second = await rig.down(await rig.connect(standby, { peerCidrs: [peer.cidr] }), 'shadowed');
    expect(await rig.traffic(peer)).toEqual(PROVEN);
    await peer.configure();
    await peer.hangUp();
    await rig.active(second);
    expect(await rig.traffic(standby, { to: peer.host })).toEqual(PROVEN);
    expect(await rig.api.show(siteConnection, first.id)).not.toMatchObject({ status: 'ACTIVE' });
  });
}
