// What depends on the two daemons agreeing. It runs against each kind of far end.
import { expect } from 'vitest';
import { ping } from '../../dist/lab/topology.js';
import { expected } from './algorithms.js';
import { test } from './cases.js';

export const PROVEN = { received: 3, protected: true, clear: [] };

const suite = (encryption_algorithm, auth_algorithm, pfs) => ({ encryption_algorithm, auth_algorithm, pfs });

/** The matrix varies every value; these are a few that each daemon has. */
const POLICIES = [
  [
    'IKEv2',
    { ike_version: 'v2', ...suite('aes-128-gcm-16', 'sha384', 'group19') },
    suite('aes-192-ctr', 'sha512', 'group19'),
  ],
  [
    'IKEv1',
    { ike_version: 'v1', ...suite('aes-192', 'sha512', 'group20') },
    suite('aes-256-gcm-12', 'sha256', 'group5'),
  ],
  [
    'aggressive IKEv1',
    { ike_version: 'v1', phase1_negotiation_mode: 'aggressive', ...suite('3des', 'sha1', 'group5') },
    suite('aes-128', 'sha1', 'group14'),
  ],
];

export function interopTests(rig, kind) {
  const inKernel = rig.esp === 'kernel';

  test.each(POLICIES)(`Interop: %s negotiates exactly its policies, against ${kind}`, async (name, ike, ipsec) => {
    const peer = await rig.peer(kind);
    const desired = { ike, ipsec, psk: name === 'IKEv1' ? '0xabcdef12' : 'pä"ss w#rd' };
    const heard = peer.log.length;
    await rig.tunnel(peer, desired);
    expect(await rig.negotiated(peer, desired)).toEqual(expected(ike, ipsec));
    expect(await rig.traffic(peer)).toEqual(PROVEN);
    expect(/aggressive mode/i.test(peer.log.slice(heard))).toBe(name.startsWith('aggressive'));
  });

  if (kind === 'strongswan') {
    test(`Interop: an IPsec policy with a group of its own is negotiated, or refused by name, against ${kind}`, async () => {
      const peer = await rig.peer();
      const desired = { ipsec: { pfs: 'group31' } };
      if (rig.offer.lacks.v2.pfs_apart.length === 0) {
        await rig.tunnel(peer, desired);
        return expect(await rig.negotiated(peer, desired)).toEqual(expected(desired.ike, desired.ipsec));
      }
      const { status_detail } = await rig.down(await rig.connect(peer, desired), 'unsupported_on_host');
      expect(status_detail).toContain('pfs group31');
    });
  }

  test.each(['v2', 'v1'])(
    `Interop: AH with IKE%s is negotiated, or refused by name, against ${kind}`,
    async (ike_version) => {
      const peer = await rig.peer(kind);
      const desired = { ike: { ike_version }, ipsec: { transform_protocol: 'ah', auth_algorithm: 'sha384' } };
      if (!inKernel) {
        const { status_detail } = await rig.down(await rig.connect(peer, desired), 'unsupported_on_host');
        return expect(status_detail).toContain('transform_protocol ah');
      }
      await rig.tunnel(peer, desired);
      expect(await rig.negotiated(peer, desired)).toEqual(expected(desired.ike, desired.ipsec));
      // AH hides nothing, so the capture shows each ping, inside an AH header.
      const { received, clear } = await rig.traffic(peer);
      expect([received, clear.filter((line) => /AH\(spi=/.test(line)).length, clear.length]).toEqual([3, 6, 6]);
    },
  );

  test.each(['v2', 'v1'])(
    `Interop: transport mode with IKE%s reaches the peer itself, or is refused by name, against ${kind}`,
    async (ike_version) => {
      const peer = await rig.peer(kind);
      const peerCidrs = [`${peer.address}/32`];
      const desired = { ike: { ike_version }, ipsec: { encapsulation_mode: 'transport' }, peerCidrs };
      if (!inKernel) {
        const { status_detail } = await rig.down(await rig.connect(peer, desired), 'unsupported_on_host');
        return expect(status_detail).toContain('encapsulation_mode transport');
      }
      const connection = await rig.tunnel(peer, desired, { children: [[peerCidrs[0], `${rig.world.gateway}/32`]] });
      expect(await rig.negotiated(peer, desired)).toEqual(expected(desired.ike, desired.ipsec));
      expect(await rig.traffic(peer, { to: peer.address })).toEqual(PROVEN);

      await peer.configure();
      await peer.hangUp();
      await rig.becomes(connection, ({ status }) => status === 'DOWN', 'DOWN');
      const capture = await rig.world.capture();
      expect((await ping('host-a', peer.address, 3, 0.3)).received).toBe(0);
      expect((await capture.stop()).clear).toEqual([]);
    },
  );

  test.each([
    ['v2', 'gw.example.org', 'C=CH, O=Far End, CN=peer'],
    ['v2', 'ops@example.org', '192.0.2.77'],
    ['v1', 'keyid:#00ff41', 'peer@example.org'],
    ['v1', 'CN=gw, O=Near End', 'peer.example.org'],
  ])(
    `Interop: with IKE%s, %s waits in silence until %s connects, against ${kind}`,
    async (ike_version, local_id, peer_id) => {
      const peer = await rig.peer(kind);
      const desired = { ike: { ike_version }, connection: { local_id, peer_id, initiator: 'response-only' } };
      await peer.configure(rig.farSide(peer, desired, { id: peer_id, remoteId: local_id }));
      const connection = await rig.listen(peer, desired);
      const heard = peer.log.length;
      expect((await ping('host-a', peer.host, 2, 0.3)).received).toBe(0);
      expect(peer.log.slice(heard)).not.toMatch(/received packet|#\d+:/);
      await rig.down(connection, 'waiting_for_peer');
      await peer.initiate();
      await rig.active(connection);
      expect(await rig.traffic(peer, { from: `host-${peer.n}`, to: '10.1.0.10' })).toEqual(PROVEN);
    },
  );

  test.each(['v1', 'v2'])(
    `Interop: IKE%s carries every pair of two subnets and two CIDRs, against ${kind}`,
    async (ike_version) => {
      const peer = await rig.peer(kind);
      const { a, b } = rig.world.subnets;
      const [first, second] = [0, 1].map((third) => `10.${peer.n}.${third}`);
      const children = [first, second].flatMap((far) =>
        ['10.1.0', '10.1.1'].map((near) => [`${far}.0/24`, `${near}.0/24`]),
      );
      const desired = { ike: { ike_version }, subnetIds: [a, b], peerCidrs: [`${first}.1/24`, `${second}.0/24`] };
      await rig.tunnel(peer, desired, { children });
      for (const from of ['host-a', 'host-b']) for (const far of [first, second]) await rig.reaches(from, `${far}.10`);
      expect(await rig.traffic(peer, { from: 'host-b', to: `${second}.10` })).toEqual(PROVEN);
      expect(await peer.negotiated()).toHaveLength(4);
    },
  );
}
