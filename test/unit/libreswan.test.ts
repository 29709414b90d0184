import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Controller } from '../../src/agent/ike/libreswan/controller.js';
import { makePlan } from '../../src/agent/ike/libreswan/plan.js';
import { parseSas } from '../../src/agent/ike/libreswan/sas.js';
import { POLICIES, tunnel } from '../support/tunnel.js';

const plan = (tunnels, changes = {}) =>
  makePlan(tunnels, { salt: 'salt', loaded: new Set(), carrying: new Set(), ...changes });
const namesOf = (...tunnels) => [...plan(tunnels).conns.keys()];
const keywords = (section) => section.split('\n').map((line) => /^(conn |\t[\w-]+=|$)/.exec(line)?.[1]);

test('whatever an identity or a key holds, the files have the same settings, or the connection is refused', () => {
  const [usual] = plan([tunnel('a')]).conns.values();
  const text = fc.string({
    unit: fc.constantFrom(...'"\'`\n\r\t =@#:%,/\\{}aä', 'CN=', 'keyid:', 'leftupdown=x'),
    minLength: 1,
  });
  let planned = 0;
  const property = fc.property(text, text, text, (local_id, peer_id, psk) => {
    const { conns, secrets, refused } = plan([tunnel('a', { local_id, peer_id, psk })]);
    if (refused.size > 0) return void expect([conns.size, secrets]).toEqual([0, '']);
    planned += 1;
    for (const section of conns.values()) {
      expect(keywords(section)).toEqual(keywords(usual));
      expect(section.match(/^\t(left|right)id="[^"\r\n]*"$/gm)).toHaveLength(2);
    }
    const [, key] = /^"[^"\r\n]*"\n\t"[^"\r\n]*"\n\t: PSK 0s([\w+/=]+)\n$/.exec(secrets);
    expect(Buffer.from(key, 'base64').toString()).toBe(psk);
  });
  fc.assert(property, { seed: 5, numRuns: 500 });
  expect(planned).toBeGreaterThan(100);
});

test.each([{ psk: 'other' }, { peer_id: 'peer.example' }, { dpd_interval: 10 }, { initiator: 'response-only' }])(
  '%j renames every conn',
  (changes) => {
    expect(namesOf(tunnel('a', changes)).filter((name) => namesOf(tunnel('a')).includes(name))).toEqual([]);
  },
);

test('a subnet that is added, or a new mtu, leaves the other conns as they are', () => {
  const grown = tunnel('a', { mtu: 1400, peer_cidrs: ['10.3.0.0/24', '10.2.0.0/24'] });
  expect(namesOf(grown)).toEqual(expect.arrayContaining(namesOf(tunnel('a'))));
});

test('of two IKE policies for one peer, the one in use wins, else the older', () => {
  const older = tunnel('older');
  const ikepolicy = { ...POLICIES.ikepolicy, auth_algorithm: 'sha512' };
  const newer = tunnel('newer', { ikepolicy, peer_cidrs: ['10.3.0.0/24'] });
  expect([...plan([older, newer]).refused.keys()]).toEqual(['newer']);
  expect([...plan([older, newer], { loaded: new Set(namesOf(newer)) }).refused.keys()]).toEqual(['older']);
});

test('attempts that lead nowhere back off to at most 10 s, and none starts before the site is connected', () => {
  const wanted = plan([tunnel('a', { local_cidrs: ['10.1.0.0/24'] })]);
  const [controller, loaded] = [new Controller(4), new Set(wanted.conns.keys())];
  expect(controller.decide(wanted, loaded, [], 0, false).actions).toEqual([]);
  const pauses = [];
  for (let now = 0; pauses.length < 12; now += pauses.at(-1)) {
    const { actions, recheckInMs } = controller.decide(wanted, loaded, [], now, true);
    expect(actions).toMatchObject([{ kind: 'initiate' }]);
    pauses.push(Math.ceil(recheckInMs));
  }
  expect([pauses[0] <= 201, pauses.at(-1) >= 7000, Math.max(...pauses) <= 10_001]).toEqual([true, true, true]);
});

test.each([
  ['4', '000 #1: "c":500 STATE_V2_PARENT_I1 (sent IKE_SA_INIT request); RETRANSMIT in 0s; idle;', 'waits'],
  ['5', '#1: "c":500 IKE_SA_INIT_I (sent IKE_SA_INIT request); RETRANSMIT in 0s; idle;', 'waits'],
  ['5', '#2: "c":500 NEW_CHILD_I1 (sent CREATE_CHILD_SA request for new IPsec SA); eroute owner; idle;', 'waits'],
  ['4', '000 #1: "c":500 STATE_V2_ESTABLISHED_IKE_SA (established IKE SA); REKEY in 50s; newest; idle;', 'asks'],
  ['4', '000 #2: "c":4500 STATE_QUICK_I2 (IPsec SA established); newest; eroute owner; ISAKMP SA #1; idle;', 'is up'],
  ['5', '#2: "c":500 ESTABLISHED_CHILD_SA (established Child SA); newest; eroute owner; IKE SA #1; idle;', 'is up'],
])('when version %s lists %s, the tunnel %s', (version, line, outcome) => {
  const wanted = plan([tunnel('a', { local_cidrs: ['10.1.0.0/24'] })]);
  const [conn] = wanted.conns.keys();
  const sas = parseSas(line.replace('"c"', `"${conn}"`), version);
  const { states, actions } = new Controller(Number(version)).decide(wanted, new Set([conn]), sas, 0, true);
  expect(states.get('a').status === 'ACTIVE' ? 'is up' : actions.length > 0 ? 'asks' : 'waits').toBe(outcome);
});

test('a peer that has just made an IKE SA is given time to ask for its children, and then we ask', () => {
  const wanted = plan([tunnel('a')]);
  const [controller, loaded] = [new Controller(4), new Set(wanted.conns.keys())];
  const ike = `000 #1: "${[...loaded][0]}":500 STATE_V2_ESTABLISHED_IKE_SA (established IKE SA); newest; idle;`;
  const asked = (text, now) => controller.decide(wanted, loaded, parseSas(text, '4.10'), now, true).actions.length;
  expect([asked('', 0), asked(ike, 5000), asked(ike, 6000), asked(ike, 7000)]).toEqual([2, 0, 0, 2]);
});

describe('in IKEv1', () => {
  const ikepolicy = { ...POLICIES.ikepolicy, ike_version: 'v1' };
  const wanted = plan([tunnel('a', { ikepolicy }), tunnel('b', { ikepolicy, peer_cidrs: ['10.3.0.0/24'] })]);
  const conns = [...wanted.conns.keys()];
  const mainMode = `000 #1: "${conns[0]}":500 STATE_MAIN_I2 (sent Main Mode I2); idle;`;
  const ike = `000 #1: "${conns[0]}":500 STATE_MAIN_I4 (IKE SA established); newest; idle;`;
  const asking = (n) => `000 #${n + 2}: "${conns[n]}":500 STATE_QUICK_I1 (sent Quick Mode request); idle;`;
  const up = (n) => `000 #${n + 2}: "${conns[n]}":500 STATE_QUICK_I2 (IPsec SA established); newest; ISAKMP SA #1;`;
  /** Gives the numbers of the conns that are initiated at each of these moments. */
  const initiated = (...looks) => {
    const controller = new Controller(4);
    return looks.map(([now, ...lines]) =>
      controller
        .decide(wanted, new Set(conns), parseSas(lines.join('\n'), '4.10'), now, true)
        .actions.map(({ conn }) => conns.indexOf(conn)),
    );
  };

  test('a peer is asked for one child at a time, and for the next as soon as that is up', () => {
    expect(
      initiated(
        [0],
        [3000, mainMode],
        [3010, ike, asking(0)],
        [3020, ike, up(0)],
        [3030, ike, up(0), asking(1)],
        [3040, ike, up(0), up(1)],
        [3050, ike, up(0), up(1), up(2)],
      ),
    ).toEqual([[0], [], [], [1], [], [2], [3]]);
  });

  test('a request without an answer holds the others up only for a while', () => {
    expect(initiated([0, ike], [10, ike, asking(0)], [2000, ike, asking(0)], [2010, ike, asking(0)])).toEqual([
      [0],
      [],
      [],
      [1],
    ]);
  });

  test('after the IKE SA has failed, the others do not each try one of their own', () => {
    expect(initiated([0], [1, mainMode], [2])).toEqual([[0], [], []]);
  });
});

describe('proposals', () => {
  const settingsOf = (ike, ipsec) => {
    const ikepolicy = { ...POLICIES.ikepolicy, ...ike };
    const [text] = plan([
      tunnel('a', { ikepolicy, ipsecpolicy: { ...POLICIES.ipsecpolicy, ...ipsec } }),
    ]).conns.values();
    return text.match(/(?<=\t)(ike|esp|ah|pfs|ms-dh-downgrade)=.*/g).join(' ');
  };
  const more = { extra_encryption_algorithms: ['aes-256', 'aes-256-gcm-16'], extra_auth_algorithms: ['sha512'] };
  const v1 = { ike_version: 'v1' };

  test.each([
    [{}, {}, 'ike=aes128-sha256;dh14 esp=aes128-sha256;dh14 pfs=yes'],
    [v1, {}, 'ike=aes128-sha256;dh14 esp=aes128-sha256 pfs=yes'],
    [{}, { pfs: 'none' }, 'ike=aes128-sha256;dh14 esp=aes128-sha256 pfs=no'],
    [
      { ...more, extra_pfs: ['group19'] },
      more,
      'ike=aes128+aes256-sha256+sha512;dh14+dh19,aes_gcm_c256-sha256+sha512;dh14+dh19 esp=aes128+aes256-sha256+sha512;dh14,aes_gcm_c256;dh14 pfs=yes',
    ],
    [
      {},
      { ...more, transform_protocol: 'ah', extra_pfs: ['none'] },
      'ike=aes128-sha256;dh14 ah=sha256+sha512;dh14,sha256+sha512;none pfs=yes ms-dh-downgrade=yes',
    ],
    [
      { ...v1, extra_pfs: ['group15'] },
      { extra_auth_algorithms: ['sha512'] },
      'ike=aes128-sha256;dh14,aes128-sha256;dh15 esp=aes128-sha256;dh14,aes128-sha512;dh14 pfs=yes',
    ],
  ])('%j and %j are %s', (ike, ipsec, settings) => {
    expect(settingsOf(ike, ipsec)).toBe(settings);
  });
});
