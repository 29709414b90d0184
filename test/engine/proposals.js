// Several algorithms of each kind, and no PFS. What was negotiated is read from the far end.
import { expect } from 'vitest';
import { rekeyChildren } from '../support/libreswan.js';
import { expected, farSettings, inApiWords } from './algorithms.js';
import { test } from './cases.js';
import { until } from './rig.js';

const PROPOSAL = 'proposal_mismatch';
const LISTS = { extra_encryption_algorithms: 'aes-128', extra_auth_algorithms: 'sha512', extra_pfs: 'group19' };
/** The main cipher with an extra hash and group, which is neither the first combination nor the last. */
const MIXED = { auth_algorithm: 'sha512', pfs: 'group19' };
const NO_PFS = { esp: 'aes256-sha256' };

const WAYS = ['v2', 'v1'].flatMap((version) => [
  [version, 'bi-directional'],
  [version, 'response-only'],
]);

/** Our side, and then the far end's call if it is the one to start. */
async function meet(rig, peer, desired, far) {
  await peer.configure(rig.world.farSide(peer, far));
  if (desired.connection?.initiator !== 'response-only') return rig.connect(peer, desired);
  const connection = await rig.listen(peer, desired);
  await peer.initiate();
  return connection;
}

export function proposalTests(rig, engine) {
  const libreswan = engine === 'libreswan';
  /** Libreswan gives a child one group. Version 4 needs that to be the IKEv2 SA's, so with several there it has none. */
  const childLists = (version) =>
    libreswan ? { ...LISTS, extra_pfs: [], ...(version === 'v2' && { pfs: 'none' }) } : LISTS;

  test.each(WAYS)(
    'Proposals: with IKE%s and %s, any combination of the lists is agreed',
    async (version, initiator) => {
      const [peer, ike] = [await rig.peer(), { ike_version: version }];
      const [farIke, farIpsec] = [
        { ...ike, ...MIXED },
        { ...MIXED, encryption_algorithm: 'aes-128', ...(libreswan && { pfs: 'group14' }) },
      ];
      const desired = { ike: { ...ike, ...LISTS }, ipsec: childLists(version), connection: { initiator } };
      const withoutPfs = desired.ipsec.pfs === 'none';
      const far = { ...farSettings(farIke, farIpsec), ...(withoutPfs && { esp: 'aes128-sha512' }) };
      await rig.active(await meet(rig, peer, desired, far));
      const agreed = expected(farIke, { ...farIpsec, ...(withoutPfs && { pfs: undefined }) });
      expect(await rig.negotiated(peer, desired)).toEqual(agreed);
      await rig.reaches('host-a', peer.host);
    },
  );

  test('Proposals: the order of the lists decides, also between AEAD ciphers and others', async () => {
    const peer = await rig.peer();
    const lists = { encryption_algorithm: 'aes-192', extra_encryption_algorithms: 'aes-256-gcm-16,aes-128' };
    const far = {
      ike: 'aes128-sha256-modp2048,aes256gcm16-prfsha256-modp2048',
      esp: 'aes128-sha256-modp2048,aes256gcm16-modp2048',
    };
    const desired = { ike: lists, ipsec: lists, connection: { initiator: 'response-only' } };
    await rig.active(await meet(rig, peer, desired, far));
    const gcm = { encryption_algorithm: 'aes-256-gcm-16' };
    expect(await rig.negotiated(peer, desired)).toEqual(expected(gcm, gcm));
  });

  test.each([
    ['v2', 1, { ike: 'aes192-sha512-ecp256' }],
    ['v2', 2, { esp: 'aes128-sha384-ecp256' }],
    ['v1', 1, { ike: 'aes128-sha512-ecp384' }],
    ['v1', 2, { esp: 'aes192-sha512-ecp256' }],
  ])('Proposals: with IKE%s, a value outside the lists is refused in phase %i', async (ike_version, phase, outside) => {
    const peer = await rig.peer();
    const desired = {
      ike: { ike_version, ...LISTS },
      ipsec: childLists(ike_version),
      connection: { initiator: 'response-only' },
    };
    const connection = await meet(rig, peer, desired, { ...farSettings({ ike_version }), ...outside });
    const { status_detail } = await rig.down(connection, PROPOSAL);
    expect([await peer.negotiated(), status_detail]).toEqual([[], expect.stringContaining(`phase ${phase}`)]);
  });

  test.each([
    ...WAYS.map((way) => [...way, 'none', { pfs: 'none' }]),
    ...WAYS.filter(([version]) => version === 'v2' || !libreswan).map((way) => [
      ...way,
      'an extra none',
      { extra_pfs: 'none' },
    ]),
  ])('Proposals: with IKE%s and %s, %s as the pfs suits a peer without PFS', async (version, initiator, _, ipsec) => {
    const [peer, ike] = [await rig.peer(), { ike_version: version }];
    const desired = { ike, ipsec, connection: { initiator } };
    await rig.active(await meet(rig, peer, desired, { ...farSettings(ike), ...NO_PFS }));
    expect(await rig.negotiated(peer, desired)).toEqual(expected(ike, { pfs: undefined }));
    await rig.reaches('host-a', peer.host);
  });

  if (libreswan) {
    test.each([
      ['v2', 'extra_pfs with several groups', { extra_pfs: 'group19' }],
      ['v1', 'extra_pfs with both a group and none', { extra_pfs: 'none' }],
    ])('Proposals: with IKE%s, %s is refused by name', async (ike_version, name, ipsec) => {
      const connection = await rig.connect(await rig.peer(), { ike: { ike_version }, ipsec });
      expect((await rig.down(connection, 'unsupported_on_host')).status_detail).toContain(name);
    });

    test.each([
      ['none', { pfs: 'none' }, NO_PFS, undefined],
      ['a group and none', { extra_pfs: 'none' }, NO_PFS, undefined],
      ['a group and none', { extra_pfs: 'none' }, {}, 'group14'],
    ])('Proposals: with %s as the pfs, the gateway rekeys by itself', async (_, ipsec, far, pfs) => {
      const peer = await rig.peer();
      await rig.active(await meet(rig, peer, { ipsec }, far));
      const [first] = await peer.negotiated();
      await rekeyChildren(rig.daemonPid());
      const isNew = ([sa, ...others]) => sa && others.length === 0 && sa.spis[0] !== first.spis[0];
      const [second] = await until('a rekey', () => peer.negotiated(), isNew);
      expect(inApiWords(second.child)).toEqual(expected({}, { pfs }).child);
      await rig.reaches('host-a', peer.host);
    });
  }

  test('Proposals: a peer without PFS is warned of at its first rekey, and named when its SA has expired', async () => {
    const peer = await rig.peer();
    const connection = await rig.tunnel(peer, {}, NO_PFS);
    await peer.rekey();
    const warned = await until(
      'a warning',
      () => rig.world.diagnose(connection),
      ({ warnings }) => warnings.length > 0,
    );
    const cure = expect.stringMatching(/PFS.* none/);
    expect(warned).toMatchObject({ status: 'ACTIVE', warnings: [{ code: 'rekey_refused', message: cure }] });
    expect(warned.events).toContainEqual(expect.objectContaining({ kind: 'rekey_refused', message: cure }));

    await peer.command('--terminate', '--child', 'c0-0');
    expect((await rig.down(connection, PROPOSAL)).status_detail).toEqual(cure);
    await rig.changePolicies(connection, { ipsec: { pfs: 'none' } });
    await rig.active(connection);
    expect(await rig.negotiated(peer)).toEqual(expected({}, { pfs: undefined }));
    expect((await rig.world.diagnose(connection)).warnings).toEqual([]);
  });
}
