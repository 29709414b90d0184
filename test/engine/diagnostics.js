// What a tenant is shown of a tunnel, and is given for its far end.
import { expect } from 'vitest';
import { ping } from '../../dist/lab/topology.js';
import { test } from './cases.js';
import { until } from './rig.js';

const PING_BYTES = 84;

const countersOf = ({ packets_in, packets_out, bytes_in, bytes_out }) => ({
  packets_in,
  packets_out,
  bytes_in,
  bytes_out,
});

/** A busy machine may keep the agent from answering at all. */
const look = (rig, connection, accept = () => true) =>
  until(
    'diagnostics',
    () => rig.world.diagnose(connection),
    (found) => found.observed_at !== null && accept(found),
  );

export function diagnosticsTests(rig, engine) {
  test.each(['v2', 'v1'])(
    'Diagnostics: with IKE%s they show the SAs, and count each ping once over a rekey',
    async (ike_version) => {
      const peer = await rig.peer();
      const connection = await rig.tunnel(peer, { ike: { ike_version } });
      await rig.traffic(peer);
      const first = await look(rig, connection);
      const [{ spis }] = await peer.negotiated();
      const suite = { encryption: 'AES_CBC_256', hash: expect.stringMatching(/^HMAC_SHA2_256/) };
      const ends = { local_address: rig.world.gateway, peer_address: peer.address };
      expect(first).toMatchObject({
        engine,
        ike_sas: [{ ...suite, ...ends, version: ike_version, group: expect.stringMatching(/^MODP_?2048$/) }],
        child_sas: [{ ...suite, local_cidrs: ['10.1.0.0/24'], peer_cidrs: [peer.cidr] }],
        pairs: [{ local: '10.1.0.0/24', peer: peer.cidr, state: 'up' }],
      });
      // ESP in user space needs UDP, so such a peer claims to be behind a NAT.
      expect(first.ike_sas[0].nat_detected).toBe(rig.esp === 'userspace');
      const [{ spi_in, spi_out, rekey_in }] = first.child_sas;
      expect([spi_in, spi_out].sort()).toEqual(spis);
      for (const seconds of [rekey_in, first.ike_sas[0].rekey_in])
        expect(seconds).toSatisfy((it) => it > 2000 && it < 3600);

      // Nobody looks between these pings and the end of their SA.
      expect((await ping('host-a', peer.host, 5, 20)).received).toBe(5);
      await peer.rekey();
      await until('a new SA at the peer', async () =>
        (await peer.negotiated()).some((sa) => `${sa.spis}` !== `${spis}`),
      );
      const replaced = await look(rig, connection, ({ child_sas }) => child_sas.every((sa) => sa.spi_in !== spi_in));
      expect(replaced.events.map(({ kind }) => kind)).toContain('child_replaced');
      expect((await ping('host-a', peer.host, 2, 20)).received).toBe(2);
      const wanted = Object.fromEntries(
        Object.entries(countersOf(first)).map(([key, count]) => [
          key,
          count + 7 * (/^bytes/.test(key) ? PING_BYTES : 1),
        ]),
      );
      expect(countersOf(await look(rig, connection))).toEqual(wanted);

      await rig.world.update(connection, { admin_state_up: false });
      const off = await look(rig, connection, ({ child_sas }) => child_sas.length === 0);
      expect(off).toMatchObject({ ...wanted, counted_since: first.counted_since, pairs: [{ state: 'down' }] });
    },
  );

  test('A reset renews one connection, and spares a neighbour on the same IKE SA', async () => {
    const peer = await rig.peer();
    const other = `10.${peer.n}.1.0/24`;
    const first = await rig.tunnel(peer, {}, { children: [peer.cidr, other].map((far) => [far, '10.1.0.0/24']) });
    const second = await rig.active(await rig.connect(peer, { peerCidrs: [other] }));
    const renew = async (connection) => {
      const before = await look(rig, connection);
      await rig.api.request('PUT', `vpn/ipsec-site-connections/${connection.id}/reset`);
      const isNew = ({ child_sas }) => child_sas.length === 1 && child_sas[0].spi_in !== before.child_sas[0].spi_in;
      const after = await look(rig, connection, isNew);
      return after.ike_sas[0].id === before.ike_sas[0].id ? 'the child' : 'both';
    };
    const spared = await look(rig, second);
    expect(await renew(first)).toBe('the child');
    const now = await look(rig, second);
    expect([now.child_sas[0].spi_in, now.events]).toEqual([spared.child_sas[0].spi_in, spared.events]);
    expect(JSON.stringify(now)).not.toContain(peer.cidr);

    await rig.remove(second);
    await until('one SA', async () => (await peer.negotiated()).length === 1);
    expect(await renew(first)).toBe('both');
    await rig.reaches('host-a', peer.host);
  });
}

export function downloadTests(rig, kind) {
  const awkward = {
    psk: `0x"it's #1\\ }`,
    connection: { local_id: 'C=CH, O=Near End, CN=gw', peer_id: 'ops@example.org' },
  };
  const aead = { encryption_algorithm: 'aes-256-gcm-16', auth_algorithm: 'sha384', pfs: 'group20' };
  const allDesired = [
    ['IKEv2', { ...awkward, ike: aead, ipsec: aead }],
    ['IKEv1', { ike: { ike_version: 'v1' }, connection: { initiator: 'response-only', peer_id: 'far.example' } }],
    ['aggressive mode', { ike: { ike_version: 'v1', phase1_negotiation_mode: 'aggressive' } }],
    ['IPv6', { v6: true }],
    ...(rig.esp === 'kernel' ? [['AH', { ipsec: { transform_protocol: 'ah' } }]] : []),
    ...(rig.esp === 'kernel' ? [['transport mode', { ipsec: { encapsulation_mode: 'transport' } }]] : []),
  ];

  test.each(allDesired)(`Download: %s comes up with the unedited files for ${kind}`, async (name, desired) => {
    const peer = await rig.peer(kind);
    const far = name === 'transport mode' ? [peer.address] : [peer.host, `10.${peer.n}.1.10`];
    const connection = await rig.connect(peer, {
      ...desired,
      peerAddress: desired.v6 ? peer.address6 : peer.address,
      peerCidrs: far.map((host) => (host === peer.address ? `${host}/32` : host.replace(/\d+$/, '0/24'))),
    });
    // As a person would, who reads the files once the connection is there.
    await until('the agent to have it', async () => (await rig.world.diagnose(connection)).engine);
    await peer.load(await rig.world.peerFiles(connection, kind));
    expect(await rig.active(connection)).toMatchObject({ status_reason: null });
    for (const host of far) await rig.reaches('host-a', host);
  });
}
