// Make before break: changes under a ping every 10 ms, and the rotation of a key.
import { expect } from 'vitest';
import { ping } from '../../dist/lab/topology.js';
import { endpointGroup } from '../../dist/model/vpn.js';
import { startPing } from '../support/ping.js';
import { PSK } from '../support/world.js';
import { borrow } from './addresses.js';
import { expected, farSettings } from './algorithms.js';
import { test } from './cases.js';
import { until } from './rig.js';

const NEXT = 'the next key';
const EITHER = 'aes256-sha256-modp2048,aes128-sha256-modp2048';
const AES_128 = { encryption_algorithm: 'aes-128' };
const AUTH = 'authentication_failed';

const spisAt = async (peer) => (await peer.negotiated()).flatMap(({ spis }) => spis);
const peerGroup = async (rig, ...endpoints) => (await rig.api.create(endpointGroup, { type: 'cidr', endpoints })).id;

/** Waits until the gateway and the far end have none of the SAs that they had. */
function replaced(rig, old) {
  return until(
    'the old SAs to go',
    () => rig.spis(),
    (spis) => spis.length > 0 && !spis.some((spi) => old.includes(spi)),
  );
}

/**
 * Pings both ways. `stop` gives the requests that got no reply. In user space, charon discards a packet that arrives
 * between its installing an SA and that SA's policy. It logs each, and those are left out.
 */
async function pingBothWays(rig, peer) {
  const discarded = () => rig.daemonLog.match(/discarding inbound IP packet .* due to policy/g)?.length ?? 0;
  const before = discarded();
  const pings = await Promise.all([startPing('host-a', peer.host), startPing(`host-${peer.n}`, '10.1.0.10')]);
  const stop = async () => (await Promise.all(pings.map((each) => each.stop()))).flatMap(({ lost }) => lost);
  return { stop: async () => (await stop()).slice(discarded() - before) };
}

/** In IKEv1 the responder has a new SA one message later than the initiator, and loses what is sent by it until then. */
async function expectNoOutage(rig, peer, version, change) {
  const [old, heard, pings] = [await rig.spis(), peer.log.length, await pingBothWays(rig, peer)];
  await change();
  await replaced(rig, old);
  const lost = await pings.stop();
  expect(/CHILD_SA \S+ established|received DELETE/.exec(peer.log.slice(heard))[0]).toMatch(/established/);
  if (version === 'v2') expect(lost).toEqual([]);
}

/** Libreswan must close the SA of a subnet pair before it can make one with other policies or another key. */
async function expectNewSa(rig, peer, _version, change) {
  const old = await rig.spis();
  await change();
  await replaced(rig, old);
  expect(await rig.traffic(peer)).toEqual({ received: 3, protected: true, clear: [] });
}

async function keyInUse(rig, connection, key) {
  const look = () => rig.world.diagnose(connection);
  await until(`${key} to be in use`, look, ({ status, key_in_use }) => status === 'ACTIVE' && key_in_use === key);
}

export function replacementTests(rig, engine) {
  const makesFirst = engine !== 'libreswan';
  const [outcome, expectChange] = makesFirst
    ? ['is made without an outage', expectNoOutage]
    : ['brings a new SA', expectNewSa];

  test.each([
    ['v2', 'bi-directional', 'both policies', AES_128, AES_128],
    ['v2', 'bi-directional', 'the IPsec policy', undefined, AES_128],
    ...(makesFirst ? [['v2', 'response-only', 'both policies', AES_128, AES_128]] : []),
    ['v1', 'bi-directional', 'both policies', AES_128, AES_128],
  ])(`Changes: with IKE%s and %s, a change of %s ${outcome}`, async (ike_version, initiator, _, ike, ipsec) => {
    const [peer, version] = [await rig.peer(), { ike_version }];
    const connection = await rig.tunnel(peer, { ike: version }, { ike: EITHER, esp: EITHER });
    await rig.applied(await rig.world.update(connection, { initiator }));
    await rig.traffic(peer);
    await expectChange(rig, peer, ike_version, () =>
      rig.changePolicies(connection, { ike: ike && { ...version, ...ike }, ipsec }),
    );
    await rig.active(connection);
    expect(await rig.negotiated(peer, { ike: version })).toEqual(expected({ ...version, ...ike }, ipsec));
  });

  test('Changes: policies that the peer refuses end the old SA too', async () => {
    const peer = await rig.peer();
    const connection = await rig.tunnel(peer);
    await rig.changePolicies(connection, { ipsec: AES_128 });
    await rig.down(connection, 'proposal_mismatch');
    await until(
      'the SA to go',
      () => spisAt(peer),
      ({ length }) => length === 0,
    );
    expect((await ping('host-a', peer.host, 1, 0.2)).received).toBe(0);
  });

  test('Changes: a replaced key stops working although the peer does not answer', async () => {
    const peer = await rig.peer();
    const connection = await rig.tunnel(peer);
    await peer.stop('SIGKILL');
    await rig.world.update(connection, { psk: NEXT });
    await expect.poll(() => rig.spis()).toEqual([]);
    await peer.start();
  });

  test.each(['v2', 'v1'])(
    'Changes: with IKE%s, subnets come and go, and the others lose no packet',
    async (ike_version) => {
      const [peer, desired] = [await rig.peer(), { ike: { ike_version } }];
      const [second, third] = [`10.${peer.n}.1.0/24`, await borrow(peer, [`10.${peer.n}.2.0/24`])];
      const children = (ike_version === 'v1' ? [peer.cidr, second] : [`10.${peer.n}.0.0/16`]).map((cidr) => [
        cidr,
        '10.1.0.0/24',
      ]);
      const others = ike_version === 'v1' ? [] : third;
      const connection = await rig.tunnel(peer, { ...desired, peerCidrs: [peer.cidr, ...others] }, { children });
      const [before, pings] = [await spisAt(peer), await pingBothWays(rig, peer)];
      const change = async (...cidrs) =>
        rig.applied(await rig.world.update(connection, { peer_ep_group_id: await peerGroup(rig, ...cidrs) }));

      await change(peer.cidr, second, ...others);
      await rig.reaches('host-a', `10.${peer.n}.1.10`);
      expect(await spisAt(peer)).toEqual(expect.arrayContaining(before));
      await change(peer.cidr);
      expect((await ping(`host-a`, `10.${peer.n}.1.10`, 1, 0.2)).received).toBe(0);
      const remotes = async () => (await peer.children()).map((child) => child['local-ts']);
      await expect.poll(remotes).toEqual([peer.cidr]);
      expect(await pings.stop()).toEqual([]);
      await rig.active(connection);
    },
  );

  if (!makesFirst) {
    test('Changes: a subnet that is widened keeps its SA until the new one is up', async () => {
      const peer = await rig.peer();
      const wide = `10.${peer.n}.0.0/23`;
      const connection = await rig.tunnel(peer, {}, { children: [[wide, '10.1.0.0/24']] });
      // Traffic must not bring the old SA back.
      const [old, heard, pings] = [await rig.spis(), peer.log.length, await pingBothWays(rig, peer)];
      await rig.world.update(connection, { peer_ep_group_id: await peerGroup(rig, wide) });
      await replaced(rig, old);
      await pings.stop();
      const events = peer.log.slice(heard).match(/CHILD_SA \S+ established|closing CHILD_SA/g);
      expect(events).toEqual([expect.stringContaining('established'), 'closing CHILD_SA']);
      await rig.reaches('host-a', `10.${peer.n}.1.10`);
    });
  }

  test.each(['v2', 'v1'])(
    `Keys: with IKE%s, a rotation ${outcome} while the peer keeps its SA`,
    async (ike_version) => {
      const [peer, desired] = [await rig.peer(), { ike: { ike_version } }];
      const connection = await rig.tunnel(peer, desired);
      const [old, pings] = [await rig.spis(), await pingBothWays(rig, peer)];
      await rig.applied(await rig.world.update(connection, { next_psk: NEXT }));
      await peer.configure(rig.farSide(peer, { ...desired, psk: NEXT }));
      await keyInUse(rig, connection, 'psk');
      expect([await rig.spis(), await pings.stop()]).toEqual([old, []]);

      await expectChange(rig, peer, ike_version, () => rig.world.update(connection, { psk: NEXT, next_psk: null }));
      await keyInUse(rig, connection, 'psk');
      await peer.configure(rig.farSide(peer, desired));
      await peer.hangUp();
      await rig.down(connection, AUTH);
    },
  );

  test.each(['v2', 'v1'])(
    'Keys: with IKE%s, a peer with either key gets a tunnel, and one with neither does not',
    async (ike_version) => {
      const [peer, ike] = [await rig.peer(), { ike_version }];
      const connection = await rig.tunnel(peer, { ike, connection: { next_psk: NEXT } });
      const renegotiateWith = async (psk) => {
        await peer.configure(rig.world.farSide(peer, { ...farSettings(ike), psk }));
        await peer.hangUp();
      };
      for (const [psk, field] of [
        [NEXT, 'next_psk'],
        [PSK, 'psk'],
        [NEXT, 'next_psk'],
      ]) {
        await renegotiateWith(psk);
        await keyInUse(rig, connection, field);
        await rig.reaches('host-a', peer.host);
      }
      // A new agent finds out which key is in use, and promoting that one closes nothing.
      const spis = await rig.spis();
      await rig.killAgent();
      await rig.startAgent();
      await keyInUse(rig, connection, 'next_psk');
      await rig.applied(await rig.world.update(connection, { psk: NEXT, next_psk: PSK }));
      await keyInUse(rig, connection, 'psk');
      expect(await rig.spis()).toEqual(spis);

      await renegotiateWith('a third key');
      await rig.down(connection, AUTH);
    },
  );

  test('Keys: a response-only connection takes the next key at the second call, and then at the first', async () => {
    const peer = await rig.peer();
    await peer.configure(rig.farSide(peer, { psk: NEXT }));
    const connection = await rig.listen(peer, { connection: { initiator: 'response-only', next_psk: NEXT } });
    const heard = peer.log.length;
    await peer.initiate();
    await until('the refusal', () => /received AUTHENTICATION_FAILED/.test(peer.log.slice(heard)));
    expect((await rig.world.diagnose(connection)).status_reason).toBe('waiting_for_peer');
    for (const _ of [1, 2]) {
      await peer.initiate();
      await keyInUse(rig, connection, 'next_psk');
      await peer.hangUp();
      await rig.down(connection, 'waiting_for_peer');
    }
  });
}
