// Far ends that behave as other makers' devices do.
import { expect } from 'vitest';
import { terminate } from '../../dist/linux/processes.js';
import { borrow } from './addresses.js';
import { test } from './cases.js';
import { until } from './rig.js';

const LAN = '10.1.0.0/24';
const RESPONDING = { initiator: 'response-only' };
const V1 = { ike_version: 'v1' };

const ikeSasAt = async (peer) => new Set((await peer.children()).map(({ ike }) => ike.uniqueid)).size;
const manyCidrs = (count, second) =>
  Array.from({ length: count }, (_, at) => `172.${second + (at >> 8)}.${at & 255}.0/24`);

export function deviceTests(rig, engine) {
  const libreswan = engine === 'libreswan';

  test(`Devices: a pair that the peer has narrowed ${libreswan ? 'is refused' : 'shows as partly carried'}`, async () => {
    const peer = await rig.peer();
    const children = [0, 1].map((third) => [`10.${peer.n}.${third}.0/24`, LAN]);
    const wide = `10.${peer.n}.0.0/23`;
    if (libreswan) {
      await peer.configure(rig.farSide(peer, {}, { children }));
      const refused = await rig.connect(peer, { peerCidrs: [wide] });
      await rig.down(refused, 'selector_mismatch');
      return expect(await rig.world.diagnose(refused)).toMatchObject({ pairs: [{ peer: wide, state: 'down' }] });
    }
    const connection = await rig.tunnel(peer, { peerCidrs: [wide] }, { children });
    expect(await rig.world.diagnose(connection)).toMatchObject({
      pairs: [{ peer: wide, state: 'partial' }],
      warnings: [{ code: 'pair_narrowed', message: expect.stringContaining(`only ${LAN} to ${peer.cidr}`) }],
    });
    await peer.initiate(0, 1);
    await rig.reaches('host-a', `10.${peer.n}.1.10`);
    expect(await rig.world.diagnose(connection)).toMatchObject({ pairs: [{ state: 'up' }], warnings: [] });
  });

  test('Devices: IKEv2 connections to one peer that differ only in timers share an IKE SA', async () => {
    const peer = await rig.peer();
    const second = `10.${peer.n}.1.0/24`;
    const far = { children: [peer.cidr, second].map((cidr) => [cidr, LAN]), extra: 'unique = replace' };
    await rig.tunnel(peer, {}, far);
    const spis = await rig.spis();
    const timers = { ike: { lifetime: { value: 7200 } }, connection: { dpd: { interval: 10, timeout: 40 } } };
    await rig.active(await rig.connect(peer, { ...timers, peerCidrs: [second] }));
    expect([await ikeSasAt(peer), await rig.spis()]).toEqual([1, expect.arrayContaining(spis)]);
    for (const to of [peer.host, `10.${peer.n}.1.10`]) await rig.reaches('host-a', to);
  });

  test('Devices: two IKEv1 main mode peers behind one address with different keys are told of the conflict', async () => {
    const peer = await rig.peer();
    const branches = [0, 1].map((at) => ({
      id: `branch-${at}.example`,
      psk: `key ${at}`,
      cidr: `10.${peer.n}.${at}.0/24`,
    }));
    const connections = [];
    for (const { id, psk, cidr } of branches)
      connections.push(
        await rig.listen(peer, { ike: V1, psk, peerCidrs: [cidr], connection: { ...RESPONDING, peer_id: id } }),
      );
    const outcomes = [];
    for (const [at, { id, psk, cidr }] of branches.entries()) {
      await peer.configure(rig.farSide(peer, { ike: V1, psk }, { id, children: [[cidr, LAN]] }));
      const [heard, logged] = [peer.log.length, rig.daemonLog.length];
      await peer.initiate();
      // Libreswan does not answer what it cannot decrypt.
      await until(
        'an outcome',
        () =>
          /CHILD_SA .* established|could not decrypt|invalid .* payload/.test(peer.log.slice(heard)) ||
          /probable authentication failure/.test(rig.daemonLog.slice(logged)),
      );
      const up = /CHILD_SA .* established/.test(peer.log.slice(heard));
      outcomes.push(await (up ? rig.active(connections[at]) : rig.down(connections[at], 'unsupported_on_host')));
      await peer.hangUp();
    }
    const refused = outcomes.filter(({ status }) => status !== 'ACTIVE');
    expect(refused).toMatchObject([
      { status_reason: 'unsupported_on_host', status_detail: expect.stringContaining('main mode') },
    ]);
  });

  test('Devices: 300 peer CIDRs in IKEv2 come up as several SAs', async () => {
    const peer = await rig.peer();
    const peerCidrs = [peer.cidr, ...(await borrow(peer, manyCidrs(299, 16)))];
    await rig.tunnel(peer, { peerCidrs }, { children: [[`${peer.cidr}, 172.16.0.0/12`, LAN]] });
    const agreed = (await peer.children()).flatMap((child) => child['local-ts'].split(' '));
    expect(agreed.sort()).toEqual(peerCidrs.sort());
    await rig.reaches('host-a', peer.host);
  });

  test('Devices: beside as many IKEv1 pairs as the API takes, a small tunnel comes back with the daemon', async () => {
    const peer = await rig.peer();
    const small = await rig.tunnel(peer, { ike: V1 });
    const large = (count, second) =>
      rig.connect(peer, { ike: V1, peerCidrs: manyCidrs(count, second), connection: RESPONDING });
    const others = [await large(1000, 16), await large(535, 20)];
    await expect(large(1, 24)).rejects.toThrow('1537 pairs');
    for (const each of others) await rig.applied(each);
    const old = await rig.spis();
    await terminate(rig.daemonPid(), 0);
    await until(
      'a new SA',
      () => rig.spis(),
      (spis) => spis.length > 0 && !spis.includes(old[0]),
    );
    await rig.active(small);
    await rig.reaches('host-a', peer.host);
    for (const each of others) await rig.down(each, 'waiting_for_peer');
  });

  const mistakes = [
    ['v2', 'IKE proposal', { ike: 'aes128gcm16-prfsha384-ecp384' }, /phase 1.* aes-128-gcm-16, sha384, group20;/],
    ['v1', 'IKE proposal', { ike: 'aes128-sha512-modp3072' }, /phase 1.* aes-128, sha512, group15;/],
    ['v2', 'ESP proposal', { esp: 'aes128-sha1' }, /phase 2.* aes-128, sha1;/],
    ['v1', 'identity', { id: 'stranger.example' }, /identity "stranger.example"/],
    ['v1', 'subnet', { children: [['10.99.1.0/24', LAN]] }, /10.99.1.0\/24 on its side and 10.1.0.0\/24 on this one/],
  ];
  // Libreswan logs less of a request.
  const ofEngine = libreswan
    ? [
        ['v1', 'lack of PFS', { esp: 'aes256-sha256' }, /PFS \(phase 2\).* none/],
        ['v2', 'identity', { id: 'stranger.example' }, /identity "stranger.example"/],
      ]
    : [
        ['v1', 'PFS group', { esp: 'aes256-sha256-modp3072' }, /PFS \(phase 2\).* asks for group15/],
        ['v2', 'identity', { id: 'stranger.example' }, /identity "stranger.example" and asks for "198.51.100.\d+"/],
        [
          'v2',
          'subnet',
          { children: [['10.99.1.0/24', LAN]] },
          /10.99.1.0\/24 on its side and 10.1.0.0\/24 on this one/,
        ],
      ];
  test.each([...mistakes, ...ofEngine])(
    "Devices: with IKE%s, the detail gives the peer's own %s",
    async (ike_version, _, mistake, detail) => {
      const [peer, desired] = [await rig.peer(), { ike: { ike_version }, connection: RESPONDING }];
      await peer.configure(rig.farSide(peer, desired, mistake));
      const connection = await rig.listen(peer, desired);
      await peer.initiate();
      // The daemon logs the refusal and the peer's values apart.
      const refused = await rig.becomes(connection, (now) => detail.test(now.status_detail), `refused with ${detail}`);
      expect(refused.status_reason).toMatch(/_mismatch$/);
    },
  );

  test("Devices: a request that may be a neighbour's shows none of its values", async () => {
    const peer = await rig.peer();
    await peer.configure(rig.farSide(peer, {}, { id: 'stranger.example' }));
    const connection = await rig.listen(peer, { connection: RESPONDING });
    await rig.listen(peer, { peerCidrs: ['10.99.0.0/24'], connection: { ...RESPONDING, peer_id: 'other.example' } });
    await peer.initiate();
    expect((await rig.down(connection, 'identity_mismatch')).status_detail).not.toContain('stranger');
  });

  test('Devices: after both ends have called, one IKE SA with one child is left', async () => {
    const peer = await rig.peer();
    // The peer answers by its first connection, and does not reuse that SA for the second, whose timers differ.
    const [answering, calling] = ['', 'rekey_time = 5h'].map((timers) =>
      rig.farSide(peer, {}, { extra: `unique = never\n${timers}` }),
    );
    await peer.configure(answering, calling);
    const connection = await rig.active(await rig.connect(peer));
    const heard = peer.log.length;
    await peer.initiate(1);
    await until('a second SA', () => /CHILD_SA c1-0\S* established/.test(peer.log.slice(heard)));
    await expect.poll(async () => (await peer.children()).length).toBe(1);
    expect(await rig.world.diagnose(connection)).toMatchObject({ status: 'ACTIVE', ike_sas: [{}], child_sas: [{}] });
    await rig.reaches('host-a', peer.host);
  });
}
