// What other versions and builds of the IKE daemons say. The samples are written after their source code.
import { describe, expect, test } from 'vitest';
import { libreswanCapabilities } from '../../src/agent/ike/libreswan/capabilities.js';
import { Controller as PlutoController } from '../../src/agent/ike/libreswan/controller.js';
import { Diagnosis } from '../../src/agent/ike/libreswan/diagnosis.js';
import { makePlan as plutoPlan } from '../../src/agent/ike/libreswan/plan.js';
import { parseSas, parseStatus } from '../../src/agent/ike/libreswan/sas.js';
import { strongSwanReport } from '../../src/agent/ike/strongswan/capabilities.js';
import { Controller as CharonController } from '../../src/agent/ike/strongswan/controller.js';
import { makePlan as charonPlan } from '../../src/agent/ike/strongswan/plan.js';
import { versionWarnings } from '../../src/agent/ike/versions.js';
import { firstUnsupported } from '../../src/model/engines.js';
import { POLICIES, tunnel } from '../support/tunnel.js';

const unsupported = (capabilities, ike = {}, ipsec = {}) =>
  firstUnsupported(capabilities, {
    ikepolicy: { ...POLICIES.ikepolicy, ...ike },
    ipsecpolicy: { ...POLICIES.ipsecpolicy, ...ipsec },
  });

test.each([
  ['strongswan', ['5.9.5', '5.9.14', '6.0.0', '6.1.3', '6.1.0rc1'], ['5.9.4', '5.8.2', '6.2.0', '7.0.0']],
  ['libreswan', ['4.10', '4.15', '5.0', '5.4', '5.4.1'], ['4.9', '5.5', '5.10', '6.0']],
])('a version of %s that is not known is named', (engine, known, unknown) => {
  expect(known.flatMap((version) => versionWarnings(engine, version))).toEqual([]);
  for (const version of unknown) expect(versionWarnings(engine, version)).toEqual([expect.stringContaining(version)]);
});

describe('strongSwan', () => {
  const listed = (...names) => Object.fromEntries(names.map((name) => [name, 'openssl']));
  const COMMON = {
    encryption: listed('AES_CBC'),
    aead: listed('AES_GCM_16'),
    integrity: listed('HMAC_SHA2_256_128'),
    prf: listed('PRF_HMAC_SHA2_256'),
  };
  const PLUGINS = 'random nonce openssl hmac xcbc cmac ctr ccm kernel-libipsec kernel-netlink socket-default vici';
  const report = (changes = {}, esp = 'kernel') =>
    strongSwanReport(
      {
        version: '6.1.0',
        plugins: `${PLUGINS} kdf`.split(' '),
        algorithms: { ...COMMON, ke: listed('MODP_2048'), kdf: listed('KDF_PRF', 'KDF_PRF_PLUS') },
        initiates: { v1: true, v2: true },
        ...changes,
      },
      esp,
    );

  test('5.9.5 needs no plugin kdf, and a later version does', () => {
    const plugins = PLUGINS.split(' ');
    const old = report({ version: '5.9.5', plugins, algorithms: { ...COMMON, dh: listed('MODP_2048') } });
    expect([old.warnings, unsupported(old.capabilities)]).toEqual([[], undefined]);
    expect(() => report({ plugins })).toThrow('strongSwan 6.1.0 lacks the plugins kdf.');
  });

  test('a build without IKEv1 lacks that before anything else, and still runs IKEv2', () => {
    const { capabilities } = report({ initiates: { v1: false, v2: true } });
    expect(unsupported(capabilities, { ike_version: 'v1' }, { pfs: 'group2' })).toBe('ike_version v1');
    expect(unsupported(capabilities)).toBeUndefined();
  });

  test("the daemon's ciphers limit ESP only in user space, and its groups always", () => {
    const lacking = (esp) =>
      [{ encryption_algorithm: '3des' }, { encryption_algorithm: 'aes-256-gcm-16' }, { pfs: 'group25' }].map(
        (ipsec) => unsupported(report({}, esp).capabilities, {}, ipsec) !== undefined,
      );
    expect(lacking('kernel')).toEqual([false, false, true]);
    expect(lacking('userspace')).toEqual([true, false, true]);
  });

  test.each([
    [{ plugins: ['kdf', 'kernel-netlink', 'socket-default', 'vici'] }, /6\.1\.0 lacks the plugins kernel-libipsec\./],
    [{ initiates: { v1: false, v2: false } }, /6\.1\.0 can run neither IKEv1 nor IKEv2/],
    [{ algorithms: COMMON }, /6\.1\.0 is not understood in its kinds of algorithms/],
  ])('%j is refused by name', (changes, message) => {
    expect(() => report(changes, 'userspace')).toThrow(message);
  });
});

describe('Libreswan', () => {
  const HEADINGS = {
    '4.10': ['Encryption algorithms', 'PRF algorithms', 'Integrity algorithms', 'DH algorithms'],
    '5.4': [
      'Encryption Algorithm (cipher)',
      'Pseudorandom Function (KDF)',
      'Integrity Algorithm',
      'Key Exchange Method (DH)',
    ],
  };
  const ROWS = [
    'AES_CBC {256,192,*128} IKEv1: IKE ESP     IKEv2: IKE ESP     FIPS NSS(CBC) aes',
    'HMAC_SHA2_256          IKEv1: IKE         IKEv2: IKE         FIPS NSS      sha2, sha256',
    'HMAC_SHA2_256_128      IKEv1: IKE ESP AH  IKEv2: IKE ESP AH  FIPS NSS      sha2, sha256',
    'MODP2048               IKEv1: IKE ESP AH  IKEv2: IKE ESP AH  FIPS NSS(MODP) dh14',
  ];
  const table = (headings, prefix = '') =>
    headings.map((heading, index) => `algparse: ${prefix}${heading}:\nalgparse:   ${ROWS[index]}\n`).join('');

  test.each([
    ['4.10', ''],
    ['4.10', 'FIPS '],
    ['5.4', ''],
    ['5.4', 'FIPS '],
  ])('the %s %stable of algorithms is read', (version, prefix) => {
    const capabilities = libreswanCapabilities(
      `Libreswan ${version} IKEv2 IKEv1 XFRM`,
      table(HEADINGS[version], prefix),
    );
    const policies = [{}, { ike_version: 'v1' }, { pfs: 'group5' }];
    expect([capabilities.version, ...policies.map((ike) => unsupported(capabilities, ike))]).toEqual([
      version,
      undefined,
      undefined,
      'pfs group5 in an IKE policy',
    ]);
  });

  test('a build without IKEv1 says so, though its table has that column', () => {
    const capabilities = libreswanCapabilities('Libreswan 5.4 IKEv2 XFRM', table(HEADINGS['5.4']));
    expect(unsupported(capabilities, { ike_version: 'v1' })).toBe('ike_version v1');
  });

  test.each([
    ['Libreswan 3.32', table(HEADINGS['4.10']), /Libreswan 3\.32 is too old/],
    ['Libreswan 6.0 IKEv2', table(HEADINGS['5.4'].with(3, 'Groups')), /Libreswan 6\.0 is not understood .* group/],
    ['pluto: libnss3.so: cannot open shared object file', '', /not understood .*libnss3/],
  ])('%s is refused by name', (about, text, message) => {
    expect(() => libreswanCapabilities(about, text)).toThrow(message);
  });

  test.each([
    ['V2_PARENT_I1', 'sent IKE_SA_INIT request', 'connecting ike initiating'],
    ['V2_PARENT_R1', 'sent IKE_SA_INIT response', 'connecting ike'],
    ['V2_PARENT_R0', 'processing IKE_SA_INIT request', 'connecting ike'],
    ['V2_ESTABLISHED_IKE_SA', 'established IKE SA', 'established ike'],
    ['V2_NEW_CHILD_I0', 'STATE_V2_NEW_CHILD_I0', 'connecting child initiating'],
    ['V2_NEW_CHILD_I1', 'sent CREATE_CHILD_SA request for new IPsec SA', 'connecting child initiating'],
    ['V2_REKEY_IKE_I1', 'sent CREATE_CHILD_SA request to rekey IKE SA', 'connecting ike initiating'],
    ['V2_REKEY_CHILD_R0', 'STATE_V2_REKEY_CHILD_R0', 'connecting child'],
    ['V2_ESTABLISHED_CHILD_SA', 'established Child SA', 'established child'],
    ['V2_CHILD_SA_DELETE', 'STATE_CHILDSA_DEL', 'ending child'],
    ['MAIN_I3', 'sent Main Mode I3', 'connecting ike initiating v1'],
    ['MAIN_R2', 'sent Main Mode R2', 'connecting ike v1'],
    ['AGGR_I2', 'ISAKMP SA established', 'established ike v1'],
    ['QUICK_I1', 'sent Quick Mode request', 'connecting child initiating v1'],
    ['QUICK_R1', 'sent Quick Mode reply, inbound IPsec SA installed, expecting confirmation', 'connecting child v1'],
  ])('the state %s means the same with its name and, as from 5.4 on, without', (name, description, meaning) => {
    for (const line of [`000 #7: "c":500 STATE_${name} (${description}); idle;`, `#7: "c":500 ${description}; idle;`]) {
      const [{ phase, child, initiating, v1 }] = parseSas(line, '5.4');
      expect(`${phase} ${child ? 'child' : 'ike'}${initiating ? ' initiating' : ''}${v1 ? ' v1' : ''}`).toBe(meaning);
    }
  });

  test("5.4's list gives a child with its parent and SPIs, whatever the daemon prints between", () => {
    const listing = [
      '#1: "c":4500 ISAKMP SA established; REPLACE in 3000s; newest; nodpd; idle;',
      '#1: pending IPsec SA for "d"',
      '#2: "c":4500 IPsec SA established; REPLACE in 200s; newest; eroute owner; ISAKMP SA #1; idle;',
      'ERROR: "c" #2: netlink response for Get SA esp.a1@192.0.2.1: No such process',
      '#2: "c" esp.c0ffee@192.0.2.2 esp.a1@192.0.2.1 tun.0@192.0.2.2 tun.0@192.0.2.1 Traffic: ESPmax=2^63B ',
    ];
    const spis = [
      { spi: '00c0ffee', to: '192.0.2.2' },
      { spi: '000000a1', to: '192.0.2.1' },
    ];
    expect(parseSas(listing.join('\n'), '5.4')).toMatchObject([
      { id: '1', carrying: false, port: 4500 },
      { id: '2', v1: true, carrying: true, parent: '1', rekeyIn: 200, spis },
    ]);
    expect(parseSas('000  \n', '4.10')).toEqual([]);
  });

  test.each([
    '{"serial": 1, "state": "established"}',
    '#1: "c":500 dormant; idle;',
    '#1: "c":500 established IKE SA; idle;\n#2: c established Child SA',
  ])('a list that is not understood is never taken for fewer SAs: %j', (listing) => {
    expect(() => parseSas(listing, '6.0')).toThrow(/^Libreswan 6\.0 is not understood in its list of SAs/);
  });

  test('a status without a version is not understood', () => {
    expect(parseStatus('pluto_version=v5.4-12-gabc, pluto_vendorid=OE-Libreswan-5.4').version).toBe('5.4');
    expect(() => parseStatus('"c": routed')).toThrow(/not understood/);
  });

  test("the line with a closed child's traffic is an event, as version 4 may log no other", () => {
    const line = 'Aug 13 10:00:00.000000: "p1-2-3" #2: ESP traffic information: in=1KiB out=1KiB';
    expect(new Diagnosis().read(line, 1)).toBe(true);
  });

  const answer = (exchange, notification) =>
    `responding to ${exchange} message (ID 0) from 203.0.113.4:500 with unencrypted notification ${notification}`;
  const refusing = (payloads, request = 'IKE_AUTH request') => [
    `processing ${request} from 203.0.113.4:UDP/4500 containing SK{${payloads}}`,
    answer('IKE_AUTH', 'AUTHENTICATION_FAILED'),
  ];

  test.each([
    [refusing('IDi,CERT,CERTREQ,AUTH'), 'peer_certificate_wrong_name'],
    [refusing('IDi,CERT,AUTH', 'decrypted IKE_AUTH request'), 'peer_certificate_wrong_name'],
    [refusing('IDi,CERTREQ,AUTH'), 'identity_mismatch'],
    [[answer('IKE_SA_INIT', 'NO_PROPOSAL_CHOSEN'), 'encountered fatal error'], 'proposal_mismatch'],
    [
      [answer('IKE_SA_INIT', 'NO_PROPOSAL_CHOSEN'), 'connection has ppk=insist but peer does not support PPK'],
      'authentication_failed',
    ],
    ['STATE_MAIN_I1: retransmission; will wait 1 seconds for response', 'peer_unreachable'],
    ['STATE_MAIN_I1: retransmission; will wait 1 second for response', 'peer_unreachable'],
    ['retransmitting IKE_SA_INIT request; will wait 2 seconds for response', 'peer_unreachable'],
    ['retransmitting IKE_SA_INIT request; will wait 0.5 seconds for response', undefined],
    ['we cannot identify ourselves with either end of this connection.', 'unsupported_on_host'],
  ])('the log %j gives %s', (messages, reason) => {
    const [planned] = plutoPlan([tunnel('a')], {
      salt: 's',
      version: '5.4',
      loaded: new Set(),
      carrying: new Set(),
    }).tunnels;
    const diagnosis = new Diagnosis();
    for (const message of [messages].flat())
      diagnosis.read(`Aug 13 10:00:00.000000: "${planned.pairs[0].conn}" #1: ${message}`, 1);
    expect(diagnosis.latestFailure([planned.peer, planned.pairs[0].conn], 0)?.state.reason).toBe(reason);
  });
});

test.each([
  [
    'strongSwan',
    () => {
      const [controller, plan] = [
        new CharonController(),
        charonPlan([tunnel('a')], { esp: 'kernel', salt: 's', loaded: new Set() }),
      ];
      return [controller, (now) => controller.decide(plan, [], now, true)];
    },
  ],
  [
    'Libreswan',
    () => {
      const [controller, plan] = [
        new PlutoController(5),
        plutoPlan([tunnel('a')], { salt: 's', version: '5.4', loaded: new Set(), carrying: new Set() }),
      ];
      return [controller, (now) => controller.decide(plan, new Set(plan.conns.keys()), [], now, true)];
    },
  ],
])('when %s refuses to initiate, that is the reason until it accepts', (_, make) => {
  const [controller, decide] = make();
  const [{ child, conn }] = decide(0).actions;
  controller.noteRefusal(child ?? conn, 'no such thing', 0);
  const { states, actions } = decide(1000);
  expect(states.get('a')).toMatchObject({
    reason: 'unsupported_on_host',
    detail: expect.stringContaining('no such thing'),
  });
  expect(actions).not.toEqual([]);
  expect(decide(1001).states.get('a').reason).toBe('negotiating');
});
