// Each mistake has a reason of its own, as far as the protocol tells them apart. docs/tunnels.md has the same table.
import { expect } from 'vitest';
import { test } from './cases.js';
import { until } from './rig.js';

const [AUTH, ID, PROPOSAL, SELECTOR] = [
  'authentication_failed',
  'identity_mismatch',
  'proposal_mismatch',
  'selector_mismatch',
];

/** What the peer has wrong, and the reason when we start and when it does, in IKEv2 and then in IKEv1. */
const MISTAKES = [
  ['key', { psk: 'another key' }, [AUTH, AUTH, AUTH, AUTH]],
  ['own identity', { id: 'stranger.example' }, [AUTH, ID, ID, ID]],
  ['idea of our identity', { remoteId: 'stranger.example' }, [AUTH, ID, AUTH, 'waiting_for_peer']],
  ['IKE proposal', { ike: 'aes128-sha512-modp2048' }, [PROPOSAL, PROPOSAL, PROPOSAL, PROPOSAL]],
  ['ESP proposal', { esp: 'aes128-sha512-modp2048' }, [PROPOSAL, PROPOSAL, PROPOSAL, PROPOSAL]],
  ['subnet', { children: [['10.99.1.0/24', '10.1.0.0/24']] }, [SELECTOR, SELECTOR, SELECTOR, SELECTOR]],
];

/** Libreswan neither names the identity that it expects, nor looks at the one that the peer does. */
const ON_LIBRESWAN = { 'own identity': [ID, ID, ID, ID], 'idea of our identity': [AUTH, undefined, AUTH, undefined] };

const COLUMNS = [
  ['v2', 'bi-directional'],
  ['v2', 'response-only'],
  ['v1', 'bi-directional'],
  ['v1', 'response-only'],
];

export function reasonTests(rig, engine) {
  const cases = COLUMNS.flatMap(([version, initiator], column) =>
    MISTAKES.map(([what, mistake, reasons]) => [
      version,
      initiator,
      what,
      ((engine === 'libreswan' && ON_LIBRESWAN[what]) || reasons)[column],
      mistake,
    ]),
  ).filter(([, , , reason]) => reason);

  test.each(cases)(
    'Reasons: with IKE%s and %s, a peer with the wrong %s gives %s',
    async (version, initiator, _, reason, mistake) => {
      const peer = await rig.peer();
      const desired = { ike: { ike_version: version }, connection: { initiator } };
      await peer.configure(rig.farSide(peer, desired, mistake));
      const connection = await (initiator === 'response-only' ? rig.listen(peer, desired) : rig.connect(peer, desired));
      if (initiator === 'response-only') {
        const heard = peer.log.length;
        await peer.initiate();
        await until('an answer to the peer', () => /received packet/.test(peer.log.slice(heard)));
      }
      expect((await rig.down(connection, reason)).status_detail).toMatch(/(check|set|start|add) .*\.$/);
    },
  );

  // Libreswan takes any group here, and does not say which; docs/engines.md has that among its limits.
  if (engine === 'strongswan')
    test('Reasons: in IKEv1, a peer that asks for another PFS group gets no tunnel', async () => {
      const peer = await rig.peer();
      const desired = { ike: { ike_version: 'v1' }, connection: { initiator: 'response-only' } };
      await peer.configure(rig.farSide(peer, desired, { esp: 'aes256-sha256-modp1536' }));
      const connection = await rig.listen(peer, desired);
      await peer.initiate();
      const outcome = await rig.becomes(connection, (now) => now.status_reason !== 'waiting_for_peer', 'answered');
      expect(outcome.status_reason).toBe(PROPOSAL);
    });

  test('Reasons: a PFS group that differs shows at the first rekey in IKEv2', async () => {
    const peer = await rig.peer();
    const connection = await rig.tunnel(peer, {}, { esp: 'aes256-sha256-ecp256' });
    const heard = peer.log.length;
    await peer.rekey();
    await until('the refusal', () => /received NO_PROPOSAL_CHOSEN/.test(peer.log.slice(heard)));
    expect((await peer.negotiated()).filter(({ child }) => /ECP/.test(child))).toEqual([]);
    // The child runs until its time is up; a new one on the same IKE SA needs the group.
    await peer.command('--terminate', '--child', 'c0-0');
    await rig.down(connection, PROPOSAL);
  });
}
