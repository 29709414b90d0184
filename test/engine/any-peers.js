// Peers that call from any address.
import { expect, onTestFinished } from 'vitest';
import { ping } from '../../dist/lab/topology.js';
import { ip } from '../../dist/linux/ip.js';
import { test } from './cases.js';
import { until } from './rig.js';

const identityOf = (peer) => `branch-${peer.n}.example`;
const keyOf = (peer) => `the key of ${peer.n}`;
const farSideOf = (rig, peer, changes) => rig.farSide(peer, { psk: keyOf(peer) }, { id: identityOf(peer), ...changes });

function desiredFor(peer, ike) {
  const connection = { peer_id: identityOf(peer), initiator: 'response-only' };
  return { peerAddress: '%any', psk: keyOf(peer), connection, ike };
}

const listenFor = (rig, peer, ike) => rig.listen(peer, desiredFor(peer, ike));

async function call(rig, peer, connection, changes) {
  await peer.configure(farSideOf(rig, peer, changes));
  await peer.initiate();
  await rig.active(connection);
}

export function anyPeerTests(rig, engine) {
  test("Any address: each peer gets its own subnets, and neither its key nor its identity gets it another's", async () => {
    const [first, second] = [await rig.peer(), await rig.peer()];
    const [honest, greedy] = [await listenFor(rig, first), await listenFor(rig, second)];
    await call(rig, first, honest);
    const spis = await rig.spis();

    const children = [[first.cidr, '10.1.0.0/24']];
    for (const [changes, refusal] of [
      [{ children }, /TS_UNACCEPTABLE/],
      [{ children, id: identityOf(first) }, /AUTHENTICATION_FAILED/],
    ]) {
      await second.configure(farSideOf(rig, second, changes));
      const heard = second.log.length;
      await second.initiate();
      await until('the refusal', () => refusal.test(second.log.slice(heard)));
      await second.hangUp();
    }
    expect(await rig.spis()).toEqual(spis);
    await call(rig, second, greedy);
    for (const peer of [first, second]) expect(await rig.traffic(peer)).toMatchObject({ received: 3, clear: [] });
    const { ike_sas } = await rig.world.diagnose(honest);
    expect(ike_sas).toMatchObject([{ peer_address: first.address }]);
  });

  test.each([
    ['says that it has lost its SAs', ''],
    ['does not say so', 'unique = never'],
  ])('Any address: a peer that comes back on another address and %s has one SA', async (_, extra) => {
    const peer = await rig.peer();
    const connection = await listenFor(rig, peer);
    await call(rig, peer, connection, { extra });
    await peer.stop('SIGKILL');
    peer.ownAddress = `203.0.113.${100 + peer.n}`;
    const address = (verb) => ip(peer.namespace, [['address', verb, `${peer.ownAddress}/24`, 'dev', 'eth0']]);
    await address('add');
    onTestFinished(() => address('delete').then(() => delete peer.ownAddress));
    await peer.start();
    await call(rig, peer, connection, { extra });
    await rig.reaches('host-a', peer.host);
    const addresses = async () => (await rig.world.diagnose(connection)).ike_sas.map((sa) => sa.peer_address);
    await expect.poll(addresses).toEqual([peer.ownAddress]);
    expect((await ping('host-a', peer.host, 3, 20)).received).toBe(3);
  });

  const narrowerPeer =
    engine === 'libreswan' ? 'is refused by name' : 'gets its own algorithms, whatever else it offers';
  test(`Any address: a peer of the narrower of two IKE policies ${narrowerPeer}`, async () => {
    const [first, second] = [await rig.peer(), await rig.peer()];
    const wider = await listenFor(rig, first, {
      encryption_algorithm: 'aes-128',
      extra_encryption_algorithms: 'aes-256',
    });
    if (engine === 'libreswan') {
      const refused = await rig.down(await rig.connect(second, desiredFor(second)), 'unsupported_on_host');
      return expect(refused.status_detail).toContain('use one IKE policy');
    }
    const narrower = await listenFor(rig, second);
    await call(rig, first, wider, { ike: 'aes128-sha256-modp2048' });
    await call(rig, second, narrower, { ike: 'aes128-sha256-modp2048,aes256-sha256-modp2048' });
    const ciphers = [...(await first.negotiated()), ...(await second.negotiated())].map(
      ({ ike }) => /\d{3}/.exec(ike)[0],
    );
    expect(ciphers).toEqual(['128', '256']);
  });

  test('Any address: a peer calls the IPv6 address as well', async () => {
    const peer = await rig.peer();
    const connection = await listenFor(rig, peer);
    await call(rig, peer, connection, { gateway: rig.world.gateway6, remoteId: rig.world.gateway });
    await rig.reaches('host-a', peer.host);
    expect((await rig.world.diagnose(connection)).ike_sas).toMatchObject([{ peer_address: peer.address6 }]);
  });
}
