// PPKs and ML-KEM, as the far end sees them.
import { expect } from 'vitest';
import { ping } from '../../dist/lab/topology.js';
import { test } from './cases.js';
import { until } from './rig.js';

const PPK = { id: 'ppk-1.example', key: 'thirty-two or more "characters", ü' };
const FIELDS = { ppk_id: PPK.id, ppk: PPK.key };
const FLOWS = { received: 3, protected: true, clear: [] };
const CLASSIC = 'aes256-sha256-modp2048';

const ikeSaAt = async (peer) => (await peer.children())[0]?.ike;

/** Has the far end rekey its IKE SA and its child SA, and gives the new IKE SA. */
async function rekeyed(rig, peer) {
  const before = await ikeSaAt(peer);
  await peer.command('--rekey', '--ike', 'c0');
  const after = await until(
    'a new IKE SA',
    () => ikeSaAt(peer),
    (sa) => sa && sa.uniqueid !== before.uniqueid,
  );
  await rig.negotiated(peer);
  expect(await rig.traffic(peer)).toEqual(FLOWS);
  return after;
}

async function refused(rig, peer, desired, far, reason) {
  await peer.configure(rig.farSide(peer, {}, far));
  const connection = await rig.connect(peer, desired);
  await rig.applied(connection);
  if (desired.connection?.initiator === 'response-only') await peer.initiate();
  const { status_detail } = await rig.down(connection, reason);
  expect((await ping('host-a', peer.host, 1, 0.1)).received).toBe(0);
  return status_detail;
}

export function ppkTests(rig, engine) {
  test.each(['bi-directional', 'response-only'])(
    'PPK: with %s, the peer says that it is used, and rekeys',
    async (initiator) => {
      const peer = await rig.peer();
      // The far end would also do without, so only the gateway can be what insists.
      await peer.configure(rig.farSide(peer, {}, { ppk: PPK }));
      const connection = await rig.connect(peer, { connection: { ...FIELDS, initiator } });
      await rig.applied(connection);
      if (initiator === 'response-only') await peer.initiate();
      await rig.active(connection);
      expect(await rig.traffic(peer)).toEqual(FLOWS);
      expect((await ikeSaAt(peer)).ppk).toBe('yes');
      await rekeyed(rig, peer);
      expect((await rig.world.diagnose(connection)).ike_sas.at(-1)).toMatchObject({ ppk: true });
      expect(rig.agentLog + rig.daemonLog).not.toContain('thirty-two');
    },
  );

  test.each(
    ['bi-directional', 'response-only'].flatMap((initiator) => [
      [initiator, 'none', undefined],
      [initiator, 'another id', { ...PPK, id: 'other' }],
      [initiator, 'another key', { ...PPK, key: 'other' }],
    ]),
  )('PPK: with %s, a peer that has %s gets no tunnel', async (initiator, _, ppk) => {
    const desired = { connection: { ...FIELDS, initiator } };
    expect(await refused(rig, await rig.peer(), desired, { ppk }, 'authentication_failed')).toMatch(/ppk/);
  });

  test('PPK: setting one ends the SA that was made without it', async () => {
    const peer = await rig.peer();
    const connection = await rig.tunnel(peer);
    await rig.applied(await rig.world.update(connection, FIELDS));
    expect((await rig.down(connection, 'authentication_failed')).status_detail).toMatch(/ppk/);
    await until(
      'the end of the SAs',
      () => rig.spis(),
      ({ length }) => length === 0,
    );
  });

  test('PPK: a peer cannot do without it by way of a neighbour that has none', async () => {
    const peer = await rig.peer();
    const any = (peer_id, fields) => ({
      peerAddress: '%any',
      connection: { peer_id, initiator: 'response-only', ...fields },
    });
    const connection = await rig.listen(peer, any('strict.example', FIELDS));
    await rig.listen(peer, { ...any('lax.example'), peerCidrs: [`10.${peer.n}.1.0/24`] });
    await peer.configure(rig.farSide(peer, {}, { id: 'strict.example' }));
    const heard = peer.log.length;
    await peer.initiate();
    // From version 5 on, Libreswan refuses in IKE_SA_INIT.
    const refusal = engine === 'libreswan' ? /AUTHENTICATION_FAILED|NO_PROPOSAL_CHOSEN/ : /AUTHENTICATION_FAILED/;
    await until('the refusal', () => refusal.test(peer.log.slice(heard)));
    expect((await rig.world.diagnose(connection)).ike_sas).toEqual([]);
  });

  test('PPK: a second key with the same id is refused, and the first keeps its tunnel', async () => {
    const [first, second] = [await rig.peer(), await rig.peer()];
    await rig.tunnel(first, { connection: FIELDS }, { ppk: PPK });
    const newer = await rig.connect(second, { connection: { ...FIELDS, ppk: 'another' } });
    expect((await rig.down(newer, 'unsupported_on_host')).status_detail).toMatch(/same ppk_id/);
    expect(await rig.traffic(first)).toEqual(FLOWS);
  });
}

export function withoutMlKemTest(rig) {
  test('ML-KEM: it runs exactly where the daemon lists it, and never without', async () => {
    const lacks = rig.offer.lacks.v2.ikepolicy.includes('mlkem768');
    const desired = { ike: { additional_key_exchange: 'mlkem768' } };
    const detail = await refused(
      rig,
      await rig.peer(),
      desired,
      {},
      lacks ? 'unsupported_on_host' : 'proposal_mismatch',
    );
    expect(detail).toMatch(/mlkem768/);
  });
}

/** For a strongSwan that has ML-KEM. */
export function mlKemTests(rig) {
  test.each([
    ['mlkem768', 'bi-directional', 'ML_KEM_768'],
    ['mlkem1024', 'response-only', 'ML_KEM_1024'],
  ])('ML-KEM: with %s and %s, the peer says that it is used, also after a rekey', async (name, initiator, ake1) => {
    const peer = await rig.peer();
    // The far end prefers to do without.
    await peer.configure(rig.farSide(peer, {}, { ike: `${CLASSIC},${CLASSIC}-ke1_${name}`, ppk: PPK }));
    const connection = await rig.connect(peer, {
      ike: { additional_key_exchange: name },
      connection: { ...FIELDS, initiator },
    });
    await rig.applied(connection);
    if (initiator === 'response-only') await peer.initiate();
    await rig.active(connection);
    expect(await ikeSaAt(peer)).toMatchObject({ ake1, 'dh-group': 'MODP_2048', ppk: 'yes' });
    expect(await rekeyed(rig, peer)).toMatchObject({ ake1 });
    expect((await rig.world.diagnose(connection)).ike_sas.at(-1)).toMatchObject({ additional_key_exchange: ake1 });
  });

  test.each([
    ['lacks it', CLASSIC],
    ['has only the other size', `${CLASSIC}-ke1_mlkem1024`],
  ])('ML-KEM: a peer that calls and %s gets no tunnel, and the reason says so', async (_, ike) => {
    const desired = { ike: { additional_key_exchange: 'mlkem768' }, connection: { initiator: 'response-only' } };
    expect(await refused(rig, await rig.peer(), desired, { ike }, 'proposal_mismatch')).toMatch(/lacks mlkem768/);
  });

  test("ML-KEM: a peer cannot do without it by way of a neighbour's classic policy at the same address", async () => {
    const peer = await rig.peer();
    const listening = { initiator: 'response-only' };
    await rig.listen(peer, {
      peerCidrs: [`10.${peer.n}.1.0/24`],
      connection: { ...listening, peer_id: 'classic.example' },
    });
    const connection = await rig.listen(peer, { ike: { additional_key_exchange: 'mlkem768' }, connection: listening });
    await peer.configure(rig.farSide(peer));
    const heard = peer.log.length;
    await peer.initiate();
    await until('the refusal', () => /AUTHENTICATION_FAILED|NO_PROPOSAL_CHOSEN/.test(peer.log.slice(heard)));
    expect((await rig.world.diagnose(connection)).ike_sas).toEqual([]);
  });

  test('ML-KEM: the downloaded file brings the tunnel up', async () => {
    const peer = await rig.peer();
    const connection = await rig.listen(peer, {
      ike: { additional_key_exchange: 'mlkem768' },
      connection: { initiator: 'response-only' },
    });
    await peer.load(await rig.world.peerFiles(connection, 'strongswan'));
    await rig.active(connection);
    expect(await ikeSaAt(peer)).toMatchObject({ ake1: 'ML_KEM_768' });
  });
}
