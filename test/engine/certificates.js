// Certificates, against far ends that are configured by hand with what openssl has made.
import { expect } from 'vitest';
import { ping } from '../../dist/lab/topology.js';
import { certificate } from '../../dist/model/certificates.js';
import { siteConnection } from '../../dist/model/vpn.js';
import { startPing } from '../support/ping.js';
import { DAY } from '../support/pki.js';
import { PSK } from '../support/world.js';
import { test } from './cases.js';
import { Certified, GATEWAY, nameOf } from './certified.js';
import { until } from './rig.js';

const FLOWS = { received: 3, protected: true, clear: [] };
const PAST = { notBefore: Date.now() - 2 * DAY, notAfter: Date.now() - DAY };
const LISTENING = { initiator: 'response-only' };
const ANY = { peerAddress: '%any' };

export function certificateTests(rig, engine) {
  const both = new Certified(rig);
  interopTests(rig, both, engine);
  faultTests(rig, both, engine);
  isolationTests(rig, both, engine);
  changeTests(rig, both, engine);
  timeTests(rig, both, engine);
}

function interopTests(rig, both, engine) {
  const kinds = rig.esp === 'kernel' ? ['strongswan', 'libreswan'] : ['strongswan'];
  test.each(
    kinds.flatMap((kind) => [
      ['v2', 'ecdsa-p256', 'ecdsa', 'names', kind],
      ['v2', 'rsa-2048', 'ecdsa', 'DNs', kind],
      ['v2', 'ecdsa-p384', engine === 'strongswan' ? 'rsa' : 'p384', 'DNs', kind],
      ['v1', 'rsa-2048', 'rsa', 'DNs', kind],
      ...(engine === 'strongswan' && kind === engine ? [['v1', 'ecdsa-p256', 'ecdsa', 'names', kind]] : []),
    ]),
  )(
    'Certificates: IKE%s comes up with %s here, %s there and %s, against %s',
    async (ike_version, key_type, type, ids, kind) => {
      const [peer, own] = [await rig.peer(kind), await both.gateway({ key_type })];
      const dns = ids === 'DNs' && { local: `O=Tests, CN=${GATEWAY}`, peer: `O=Tests, CN=${nameOf(peer)}` };
      const fields = { certificate_id: own.id, ...(dns && { local_id: '', peer_id: dns.peer }) };
      const far = both.far(peer, await both.issue(peer, { type }), dns && { id: dns.peer, remoteId: dns.local });
      const desired = both.desired(peer, fields, { ike: { ike_version } });
      const connection = await rig.tunnel(peer, desired, { ...far, gatewayKey: key_type });
      expect(await rig.traffic(peer)).toEqual(FLOWS);
      const { certificates, key_in_use, warnings } = await rig.world.diagnose(connection);
      const ofPeer = engine === 'strongswan' ? ['peer', 'peer_ca', 'peer_ca'] : ['peer_ca'];
      expect(certificates.map(({ role }) => role)).toEqual(['local', 'local_ca', 'local_ca', ...ofPeer]);
      expect({ key_in_use, warnings }).toEqual({ key_in_use: null, warnings: [] });
      expect(rig.agentLog + rig.daemonLog).not.toMatch(/PRIVATE KEY/);
    },
  );

  test.each(kinds)('Certificates: the downloaded files, with a PPK, bring the tunnel up on %s', async (kind) => {
    const peer = await rig.peer(kind);
    const own = engine === 'libreswan' ? await both.gateway({ key_type: 'rsa-2048' }) : both.own;
    const fields = { ...LISTENING, certificate_id: own.id, local_id: '', ppk: PSK, ppk_id: 'one' };
    const connection = await rig.listen(peer, both.desired(peer, fields));
    await peer.load(await rig.world.peerFiles(connection, kind), await both.issue(peer, { type: 'rsa' }));
    await rig.active(connection);
    expect(await rig.traffic(peer)).toEqual(FLOWS);
  });

  test('Certificates: a route-based tunnel with BGP learns its routes', async () => {
    const site = await rig.routedSite();
    const [edge] = site.edges;
    edge.n ??= site.number;
    await site.serve(rig.world.gateway, undefined, { far: both.far(edge, await both.issue(edge)) });
    await rig.active(await rig.connect(edge, both.desired(edge, edge.bgpFields())));
    await rig.reaches('host-a', site.host);
    expect(await edge.bird.learned('culvert')).toEqual(['10.1.0.0/24']);
  });

  test('Certificates: a connection goes from a key to certificates and back', async () => {
    const peer = await rig.peer();
    const connection = await rig.tunnel(peer);
    await peer.configure(rig.farSide(peer, {}, both.far(peer, await both.issue(peer))));
    await rig.applied(await rig.world.update(connection, both.desired(peer).connection));
    await rig.active(connection);
    expect(await rig.traffic(peer)).toEqual(FLOWS);
    await rig.applied(await rig.world.update(connection, { certificate_id: null, psk: PSK }));
    await rig.down(connection, 'authentication_failed');
    await peer.configure(rig.farSide(peer, {}, { id: nameOf(peer), remoteId: GATEWAY }));
    await rig.active(connection);
  });
}

function faultTests(rig, both, engine) {
  const signing = (usage) => ({ extensions: [`keyUsage = ${usage}`] });
  const faults = {
    'has expired': ['peer_certificate_expired', () => PAST],
    'is not valid yet': ['peer_certificate_expired', () => ({ notBefore: Date.now() + 2 * DAY })],
    'is revoked': ['peer_certificate_revoked', () => ({})],
    'is from an unknown CA': ['peer_certificate_untrusted', async () => ({ ca: await both.pki.authority('Other') })],
    "is from the gateway's own CA": ['peer_certificate_untrusted', () => ({ ca: both.ours })],
    ...(engine === 'strongswan' && {
      'has a weak key': ['peer_certificate_untrusted', () => ({ type: 'rsa1024' })],
      'is signed with SHA-1': ['peer_certificate_untrusted', () => ({ hash: 'sha1' })],
      'is not for signatures': ['peer_certificate_untrusted', () => signing('keyAgreement')],
    }),
  };
  test.each(
    Object.entries(faults).flatMap(([fault, [reason, options]], index) =>
      [['v2', 'bi-directional'], ['v2', 'response-only'], ...(index < 4 ? [['v1', 'response-only']] : [])].map(
        (how) => [...how, fault, reason, options],
      ),
    ),
  )(
    "Certificates: with IKE%s and %s, a peer's that %s gives %s",
    async (ike_version, initiator, fault, reason, options) => {
      const peer = await rig.peer();
      const v1 = ike_version === 'v1';
      both.rsa ??= v1 ? await both.gateway({ key_type: 'rsa-2048' }) : undefined;
      const issued = await both.issue(peer, { ...(v1 && { type: 'rsa' }), ...(await options()) });
      const revoked = fault === 'is revoked' && {
        peer_ca: both.theirs.chain,
        peer_crl: await both.theirs.revoke(issued),
      };
      const desired = both.desired(
        peer,
        { initiator, ...revoked, ...(v1 && { certificate_id: both.rsa.id }) },
        { ike: { ike_version } },
      );
      await peer.configure(rig.farSide(peer, desired, both.far(peer, issued)));
      const connection = await rig.connect(peer, desired);
      await rig.applied(connection);
      if (initiator === 'response-only') await both.call(peer, issued, desired);
      await rig.down(connection, reason);
      expect((await ping('host-a', peer.host, 1, 0.1)).received).toBe(0);
      // The daemon has refused it by itself.
      if (initiator === 'response-only') expect(await peer.negotiated()).toEqual([]);
    },
  );

  test('Certificates: a peer that claims a name which its certificate lacks gives peer_certificate_wrong_name', async () => {
    const peer = await rig.peer();
    const connection = await rig.listen(peer, both.desired(peer, LISTENING));
    await both.call(peer, await both.issue(peer, { names: 'DNS:another.example' }));
    await rig.down(connection, 'peer_certificate_wrong_name');
    expect(await rig.spis()).toEqual([]);
  });

  test('Certificates: a peer with another PPK, or with a key in place of a certificate, is told apart', async () => {
    const peer = await rig.peer();
    const connection = await rig.listen(peer, both.desired(peer, { ...LISTENING, ppk_id: 'one', ppk: PSK }));
    const says = (pattern) => rig.becomes(connection, ({ status_detail }) => pattern.test(status_detail), `${pattern}`);
    await both.call(peer, await both.issue(peer), {}, { ppk: { id: 'one', key: 'another' } });
    expect(await says(/another ppk/)).toMatchObject({ status_reason: 'authentication_failed' });
    await both.call(peer, undefined, { psk: PSK }, { certificate: undefined, ppk: { id: 'one', key: PSK } });
    expect(await says(/sends no certificate/)).toMatchObject({ status_reason: 'authentication_failed' });
  });

  test("Certificates: each fault of the gateway's own gives its reason, and a peer that distrusts it says what to check", async () => {
    const peer = await rig.peer();
    const issued = await both.issue(peer);
    const connection = await both.tunnel(peer, issued);
    const [unsigned, revoked] = [await rig.api.create(certificate, { subject: 'CN=unsigned' }), await both.gateway()];
    const usual = { ...both.desired(peer).connection, peer_crl: null };
    for (const [reason, changes] of Object.entries({
      local_certificate_missing: { certificate_id: unsigned.id },
      local_certificate_expired: { certificate_id: (await both.gateway(PAST)).id },
      local_certificate_wrong_name: { local_id: 'another.example' },
      local_certificate_revoked: {
        certificate_id: revoked.id,
        peer_ca: both.ours.chain,
        peer_crl: await both.ours.revoke(revoked),
      },
      authentication_failed: { certificate_id: (await both.gateway({ ca: await both.pki.authority('Unknown') })).id },
    })) {
      await rig.applied(await rig.world.update(connection, { ...usual, ...changes }));
      const { status_detail } = await rig.down(connection, reason);
      expect(status_detail).toMatch(/gateway's certificate/);
      expect((await ping('host-a', peer.host, 1, 0.1)).received).toBe(0);
    }
    await rig.world.update(connection, usual);
    await rig.active(connection);
  });

  test('Certificates: no URL that a certificate names is fetched', async () => {
    const peer = await rig.peer();
    const url = 'URI:http://203.0.113.1:8080/';
    const extensions = [
      `crlDistributionPoints = ${url}crl`,
      `authorityInfoAccess = OCSP;${url}ocsp, caIssuers;${url}ca`,
    ];
    const watch = await rig.world.capture();
    await both.tunnel(peer, await both.issue(peer, { extensions }));
    await rig.reaches('host-a', peer.host);
    const { ike, clear } = await watch.stop();
    expect({ negotiated: ike > 0, clear }).toEqual({ negotiated: true, clear: [] });
  });
}

function isolationTests(rig, both, engine) {
  if (engine === 'libreswan') {
    test("Isolation: a connection with other roots than its neighbour's is refused by name, and its CA is not trusted", async () => {
      const [first, second, other] = [await rig.peer(), await rig.peer(), await both.pki.authority('Theirs root')];
      const honest = await both.tunnel(first, await both.issue(first), LISTENING);
      const newer = await rig.connect(second, both.desired(second, { peer_ca: other.root }));
      expect((await rig.down(newer, 'unsupported_on_host')).status_detail).toMatch(/other root CAs/);
      // NSS would not even read one that has the issuer's name and the serial number of a certificate that it knows.
      await both.issue(first, { ca: other });
      await both.call(first, await both.issue(first, { ca: other }));
      await rig.down(honest, 'peer_certificate_untrusted');
    });
    return;
  }

  test.each([
    ['another name', 'fixed addresses', () => both.pki.authority('Neighbour')],
    ['the same name', 'fixed addresses', () => both.pki.authority('Theirs root')],
    ['the same name', 'any address', () => both.pki.authority('Theirs root')],
    [
      'an intermediate of the same name',
      'any address',
      async () => both.pki.authority('Theirs root', { issuer: await both.pki.authority('Neighbour') }),
    ],
  ])("Isolation: the neighbour's CA, with %s, cannot vouch for a peer, at %s", async (_, where, makeCa) => {
    const [first, second, ca, more] = [
      await rig.peer(),
      await rig.peer(),
      await makeCa(),
      where === 'any address' ? ANY : {},
    ];
    await both.tunnel(second, await both.issue(second, { ca }), { ...LISTENING, peer_ca: ca.root }, more);
    const [connection, spis] = [await rig.listen(first, both.desired(first, LISTENING, more)), await rig.spis()];
    await both.call(first, await both.issue(first, { ca }));
    await rig.down(connection, 'peer_certificate_untrusted');
    // The daemon has refused it, so the agent has had no SA to close.
    expect(first.log.slice(first.log.lastIndexOf('initiating IKE_SA'))).toMatch(/received AUTHENTICATION_FAILED/);
    expect(await rig.spis()).toEqual(spis);
    await both.call(first, await both.issue(first));
    await rig.active(connection);
  });

  test("Isolation: a CRL of a CA with the same name does not revoke the same serial number of the peer's", async () => {
    const peer = await rig.peer();
    const [old, current] = [await both.pki.authority('Twice'), await both.pki.authority('Twice')];
    const [revoked, issued] = [await both.issue(peer, { ca: old }), await both.issue(peer, { ca: current })];
    await both.tunnel(peer, issued, { peer_ca: old.root + current.root, peer_crl: await old.revoke(revoked) });
    expect(await rig.traffic(peer)).toEqual(FLOWS);
    const other = await rig.peer();
    const newer = await rig.connect(
      other,
      both.desired(other, { peer_ca: current.root, peer_crl: await current.crl() }),
    );
    expect((await rig.down(newer, 'unsupported_on_host')).status_detail).toMatch(/another CA with the same name/);
  });
}

/** In user space, charon discards a packet that arrives between its installing an SA and that SA's policy. */
async function lostDuring(rig, peer, work) {
  const discarded = () =>
    (rig.daemonLog + peer.log).match(/discarding inbound IP packet .* due to policy/g)?.length ?? 0;
  const [before, pings] = [
    discarded(),
    await Promise.all([startPing('host-a', peer.host), startPing(`host-${peer.n}`, '10.1.0.10')]),
  ];
  await work();
  return (await Promise.all(pings.map((each) => each.stop()))).flatMap(({ lost }) => lost).slice(discarded() - before);
}

function changeTests(rig, both, engine) {
  const settled = async (connection, peer) => {
    await rig.applied(await rig.api.show(siteConnection, connection.id));
    await rig.active(connection);
    await until(
      'one SA',
      () => peer.negotiated(),
      ({ length }) => length === 1,
    );
  };
  const serialOf = async (connection, role) =>
    (await rig.world.diagnose(connection)).certificates.find((each) => each.role === role)?.serial;

  test.each([['a fixed address', {}, {}], ...(engine === 'strongswan' ? [['any address', LISTENING, ANY]] : [])])(
    'Renewal: a new chain loses no packet, and a peer at %s gets it',
    async (_, fields, more) => {
      const [peer, own, next] = [
        await rig.peer(),
        await both.gateway({ notBefore: Date.now() - 2 * DAY }),
        await both.pki.authority('Next'),
      ];
      const issued = await both.issue(peer);
      const far = { certificate: { ...issued, cas: both.ours.root + next.root } };
      const connection = await rig.listen(peer, both.desired(peer, { ...fields, certificate_id: own.id }, more));
      // Only one end calls. If both do, each INITIAL_CONTACT can end the other's SA unsaid, and a peer without DPD keeps it.
      const begin = async (changes) => {
        if (fields.initiator) return both.call(peer, issued, {}, changes);
        await peer.configure(rig.farSide(peer, {}, both.far(peer, issued, changes)));
        return peer.hangUp();
      };
      await begin(far);
      await settled(connection, peer);
      await rig.traffic(peer);
      const { chain } = await next.sign(own.csr);
      const lost = await lostDuring(rig, peer, async () => {
        await rig.api.update(certificate, own.id, { chain });
        await settled(connection, peer);
      });
      expect(lost).toEqual([]);
      // Now only the new chain can bring the tunnel up.
      await begin({ certificate: { ...issued, cas: next.root } });
      await settled(connection, peer);
      expect(await rig.traffic(peer)).toEqual(FLOWS);
    },
  );

  const moves = engine === 'strongswan' ? 'loses no packet' : 'restarts the daemon';
  test(`Renewal: moving the peer to a new CA ${moves}, and the old CA is then refused`, async () => {
    const [peer, next] = [await rig.peer(), await both.pki.authority('Next')];
    const [old, renewed] = [await both.issue(peer), await both.issue(peer, { ca: next })];
    // With two roots, Libreswan does not ask for the peer's certificate.
    const far = (issued) => both.far(peer, issued, { extra: 'send_cert = always' });
    const connection = await rig.tunnel(peer, both.desired(peer), far(old));
    await rig.traffic(peer);
    const pid = rig.daemonPid();
    const lost = await lostDuring(rig, peer, async () => {
      await rig.world.update(connection, { peer_ca: both.theirs.root + next.root });
      await settled(connection, peer);
      await peer.configure(rig.farSide(peer, {}, far(renewed)));
      await rig.world.update(connection, { peer_ca: next.root });
      await settled(connection, peer);
    });
    expect(rig.daemonPid() === pid).toBe(engine === 'strongswan');
    if (engine === 'strongswan') expect(lost).toEqual([]);
    await both.call(peer, old);
    await rig.down(connection, 'peer_certificate_untrusted');
  });

  if (engine !== 'strongswan') return;

  test('Renewal: a peer at any address keeps its SA while its CA stays in peer_ca, and loses it when that goes', async () => {
    const [peer, next] = [await rig.peer(), await both.pki.authority('Next')];
    const connection = await both.tunnel(peer, await both.issue(peer), LISTENING, ANY);
    const spis = await rig.spis();
    await rig.applied(
      await rig.world.update(connection, { peer_ca: both.theirs.chain + next.root, peer_crl: await both.theirs.crl() }),
    );
    expect(await rig.spis()).toEqual(spis);
    await rig.world.update(connection, { peer_ca: next.root, peer_crl: null });
    await rig.down(connection, 'peer_certificate_untrusted');
    expect(await rig.spis()).toEqual([]);
  });

  test("Renewal: the peer's new certificate is the one that counts, also after a rekey and a restart of the agent", async () => {
    const peer = await rig.peer();
    const [old, renewed] = [await both.issue(peer), await both.issue(peer)];
    const connection = await both.tunnel(peer, old, { ...LISTENING, peer_ca: both.theirs.chain });
    const first = await serialOf(connection, 'peer');
    await both.call(peer, renewed);
    await until(
      'the new certificate',
      () => serialOf(connection, 'peer'),
      (serial) => serial && serial !== first,
    );
    const ikeSa = async () => (await peer.children())[0]?.ike.uniqueid;
    const rekey = async () => {
      const before = await ikeSa();
      await peer.command('--rekey', '--ike', 'c0');
      await until('a new IKE SA', ikeSa, (id) => id && id !== before);
    };
    await rekey();
    const spis = await rig.spis();
    await rig.world.diagnose(connection);
    await rig.killAgent();
    await rekey();
    await rig.startAgent();
    await rig.applied(await rig.world.update(connection, { peer_crl: await both.theirs.revoke(old) }));
    expect(await rig.spis()).toEqual(spis);
    await rig.world.update(connection, { peer_crl: await both.theirs.revoke(renewed) });
    await rig.down(connection, 'peer_certificate_revoked');
  });
}

function timeTests(rig, both, engine) {
  const ended = async (peer) => {
    await until(
      'the end of the SAs',
      () => rig.spis(),
      ({ length }) => length === 0,
    );
    expect((await ping('host-a', peer.host, 1, 0.1)).received).toBe(0);
  };

  test.each([
    ['bi-directional', {}],
    ['response-only', ANY],
  ])('Time: with %s, a new CRL ends the tunnel, and without it the peer is trusted again', async (initiator, more) => {
    const [peer, witness] = [await rig.peer(), await rig.peer()];
    const [issued, neighbour] = [await both.issue(peer), await rig.tunnel(witness)];
    const connection = await both.tunnel(peer, issued, { initiator, peer_ca: both.theirs.chain }, more);
    const [{ spis }] = await peer.negotiated();
    await rig.applied(await rig.world.update(connection, { peer_crl: await both.theirs.revoke(issued) }));
    // Libreswan 5 calls again, and does not tell the peer that it has refused its certificate.
    const mayHaveAnother = engine === 'libreswan' && initiator === 'bi-directional';
    await until(
      'the end of the SA',
      () => peer.negotiated(),
      (sas) => sas.every((sa) => mayHaveAnother && !sa.spis.includes(spis[0])),
    );
    await both.call(peer, issued);
    await rig.down(connection, 'peer_certificate_revoked');
    expect((await ping('host-a', peer.host, 1, 0.1)).received).toBe(0);
    await rig.applied(await rig.world.update(connection, { peer_crl: null }));
    await both.call(peer, issued);
    await rig.active(connection);
    await rig.api.request('PUT', `${siteConnection.path}/${neighbour.id}/reset`);
    expect(await rig.traffic(witness)).toEqual(FLOWS);
  });

  if (engine === 'libreswan')
    test("Time: the peer's expired certificate ends the tunnel when the IKE SA's lifetime is over", async () => {
      const peer = await rig.peer();
      const issued = await both.issue(peer, { notAfter: Date.now() + 40_000 });
      const connection = await both.tunnel(peer, issued, {}, { ike: { lifetime: { value: 60 } } });
      await rig.down(connection, 'peer_certificate_expired');
      await ended(peer);
    });

  const lifetimeMs = rig.esp === 'kernel' ? 25_000 : 8000;
  test.each([
    ["the gateway's certificate", 'local'],
    ...(engine === 'strongswan'
      ? [
          ["the peer's certificate", 'peer'],
          ["the peer's intermediate CA", 'peer'],
        ]
      : []),
  ])('Time: the tunnel ends when %s expires, after a warning', async (what, side) => {
    const [peer, root] = [await rig.peer(), await both.pki.authority('Brief')];
    const soon = { notAfter: Date.now() + lifetimeMs };
    const ca = what.endsWith('CA') ? await both.pki.authority('Briefer', { issuer: root, ...soon }) : root;
    const own = side === 'local' ? await both.gateway(soon) : both.own;
    const issued = await both.issue(peer, { ca, ...(side === 'peer' && ca === root && soon) });
    const connection = await both.tunnel(peer, issued, { ...LISTENING, certificate_id: own.id, peer_ca: root.root });
    expect((await rig.world.diagnose(connection)).warnings).toMatchObject([{ code: `${side}_certificate_expiring` }]);
    expect((await rig.down(connection, `${side}_certificate_expired`)).status_detail).toMatch(
      /serial \w+\) expired at/,
    );
    expect(Date.now()).toBeGreaterThan(soon.notAfter - 1000);
    await ended(peer);
  });
}
