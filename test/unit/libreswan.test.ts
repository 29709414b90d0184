import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { KeyChoice } from '../../src/agent/ike/key-choice.js';
import { Controller } from '../../src/agent/ike/libreswan/controller.js';
import { keyFacts } from '../../src/agent/ike/libreswan/keys.js';
import { makePlan } from '../../src/agent/ike/libreswan/plan.js';
import { parseSas } from '../../src/agent/ike/libreswan/sas.js';
import { POLICIES, tunnel } from '../support/tunnel.js';

const plan = (tunnels, changes = {}) =>
  makePlan(tunnels, { salt: 'salt', version: '4.10', loaded: new Set(), carrying: new Set(), ...changes });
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

const ONE_PAIR = { local_cidrs: ['10.1.0.0/24'] };
const ikeSa = (id, conn, caller = '') =>
  `#${id}: "${conn}"${caller && `[1] ${caller}`}:500 STATE_V2_ESTABLISHED_IKE_SA (established IKE SA); newest; idle;`;
const childSa = (id, parent, conn, { caller = '', carrying = true } = {}) =>
  `#${id}: "${conn}"${caller && `[1] ${caller}`}:500 STATE_V2_ESTABLISHED_CHILD_SA (established Child SA); ${carrying ? 'newest; eroute owner; ' : ''}IKE SA #${parent}; idle;`;
const sasOf = (...lines) => parseSas(lines.join('\n'), '4.10');
const logged = (conn, rest) => `Dec 31 08:00:00.000000: "${conn}"${rest}`;
const closedBy = ({ actions }) => actions.filter(({ kind }) => kind === 'close').map(({ id }) => id);

function anyPeer(id, changes = {}) {
  const fields = { peer_address: '%any', peer_id: `${id}.example`, initiator: 'response-only', ...ONE_PAIR };
  return { ...tunnel(id, { ...fields, ...changes }), peerAddress: '%any' };
}

function withSpec(original, changes) {
  return { ...original, connection: { ...original.connection, ...changes } };
}

test.each([
  [
    'transform_protocol ah',
    withSpec(tunnel('a', { ipsecpolicy: { ...POLICIES.ipsecpolicy, transform_protocol: 'ah' } }), { device: 1 }),
  ],
  [
    'aggressive mode',
    tunnel('a', {
      ikepolicy: {
        ...POLICIES.ikepolicy,
        ike_version: 'v1',
        phase1_negotiation_mode: 'aggressive',
        extra_pfs: ['group15'],
      },
    }),
  ],
  [
    'so many combinations',
    tunnel('a', {
      ikepolicy: {
        ...POLICIES.ikepolicy,
        ike_version: 'v1',
        extra_encryption_algorithms: ['aes-192', 'aes-256', '3des'],
        extra_auth_algorithms: ['sha1', 'sha384', 'sha512'],
        extra_pfs: [15, 16, 17, 18, 19, 20, 21].map((number) => `group${number}`),
      },
      ipsecpolicy: {
        ...POLICIES.ipsecpolicy,
        extra_encryption_algorithms: ['aes-192', 'aes-256', '3des', 'aes-128-ctr', 'aes-192-ctr', 'aes-256-ctr'],
        extra_auth_algorithms: ['sha1', 'sha384', 'sha512', 'aes-xcbc'],
      },
    }),
  ],
])('%s is refused by name', (name, wanted) => {
  const { conns, refused } = plan([wanted]);
  expect([conns.size, refused.get('a')]).toMatchObject([0, { detail: expect.stringContaining(name) }]);
});

test('in IKEv1 a small tunnel is asked for before a large one to the same peer', () => {
  const ikepolicy = { ...POLICIES.ikepolicy, ike_version: 'v1' };
  const wanted = plan([tunnel('large', { ikepolicy }), tunnel('small', { ikepolicy, local_cidrs: ['10.1.2.0/24'] })]);
  const { actions } = new Controller(4).decide(wanted, new Set(wanted.conns.keys()), [], 0, true);
  expect(actions).toEqual([{ kind: 'initiate', conn: wanted.tunnels[1].pairs[0].conn }]);
});

test('SAs that repeat others are closed after a while, and those that carry traffic are not', () => {
  const wanted = plan([tunnel('a', ONE_PAIR)]);
  const [conn] = wanted.conns.keys();
  const idle = { carrying: false };
  const sas = sasOf(
    ikeSa(1, conn),
    childSa(2, 1, conn, idle),
    ikeSa(3, conn),
    childSa(4, 3, conn, idle),
    childSa(5, 3, conn),
  );
  const controller = new Controller(4);
  const closed = [0, 1000, 3000].map((now) => closedBy(controller.decide(wanted, new Set([conn]), sas, now, true)));
  expect(closed).toEqual([[], [], ['1', '4']]);
});

test("from version 5 on, a deleted conn's child on a neighbour's IKE SA is taken down first", () => {
  const kept = tunnel('a', ONE_PAIR);
  const [owner, other] = namesOf(kept, tunnel('b', { ...ONE_PAIR, peer_cidrs: ['10.9.0.0/24'] }));
  const sas = sasOf(ikeSa(1, owner), childSa(2, 1, owner), childSa(3, 1, other));
  const removals = (version) => new Controller(version).removeOutdated(plan([kept]), new Set([owner, other]), sas, 0);
  const deletion = { kind: 'delete', conn: other };
  expect([removals(4), removals(5)]).toEqual([[deletion], [{ kind: 'down-child', conn: other }, deletion]]);
});

test.each([4, 5])(
  'in version %i, tunnels with devices take no subnets from each other, nor from one without',
  (major) => {
    const tunnels = [undefined, 1, 2].map((device) => withSpec(tunnel(`${device}`, ONE_PAIR), { device }));
    const conns = namesOf(...tunnels);
    const decide = (up) => {
      const sas = sasOf(...up.flatMap((conn) => [ikeSa(1, conn), childSa(2, 1, conn)]));
      const wanted = plan(tunnels, { carrying: new Set(up) });
      expect([...wanted.conns.keys()]).toEqual(conns);
      return new Controller(major).decide(wanted, new Set(conns), sas, 0, true);
    };
    expect(decide([]).actions).toEqual(conns.map((conn) => ({ kind: 'initiate', conn })));
    const activeSas = conns.map((conn) => decide([conn]).activeSas.map(({ connectionId }) => connectionId));
    expect(activeSas).toEqual([['undefined'], ['1'], ['2']]);
  },
);

describe('a conn whose subnet is replaced', () => {
  const before = plan([tunnel('a', ONE_PAIR)]);
  const [old] = before.conns.keys();
  const up = [ikeSa(1, old), childSa(2, 1, old)];
  /** Gives the new conn, and a function that says whether the old one is removed at a time. */
  const change = (changes) => {
    const [controller, after] = [new Controller(4), plan([tunnel('a', { ...ONE_PAIR, ...changes })])];
    const loaded = new Set([old, ...after.conns.keys()]);
    controller.removeOutdated(before, new Set([old]), sasOf(...up), 0);
    const isRemoved = (now, ...lines) => {
      const removals = controller.removeOutdated(after, loaded, sasOf(...up, ...lines), now);
      controller.decide(after, loaded, sasOf(...up, ...lines), now, true);
      return removals.some(({ conn }) => conn === old);
    };
    return { controller, conn: [...after.conns.keys()][0], isRemoved };
  };
  const wider = { peer_cidrs: ['10.2.0.0/23'] };

  test('stays until the new one is up', () => {
    const { conn, isRemoved } = change(wider);
    expect([isRemoved(0), isRemoved(10), isRemoved(20, childSa(3, 1, conn))]).toEqual([false, false, true]);
  });

  test('still counts as an active SA of its connection', () => {
    const [controller, after] = [new Controller(4), plan([tunnel('a', { ...ONE_PAIR, ...wider })])];
    for (const each of [before, after]) controller.removeOutdated(each, new Set([old]), sasOf(...up), 0);
    const { activeSas } = controller.decide(after, new Set([old]), sasOf(...up), 0, true);
    expect(activeSas).toMatchObject([{ connectionId: 'a', peer: [{ prefix: 24 }] }]);
  });

  test('stays until the new one is refused', () => {
    const { controller, conn, isRemoved } = change(wider);
    expect(isRemoved(0)).toBe(false);
    controller.diagnosis.read(logged(conn, ' #3: CREATE_CHILD_SA failed with error notification TS_UNACCEPTABLE'), 5);
    expect(isRemoved(10)).toBe(true);
  });

  test('stays for 5 s at most', () => {
    const { isRemoved } = change(wider);
    expect([isRemoved(0), isRemoved(4999), isRemoved(5000)]).toEqual([false, false, true]);
  });

  test.each([{ peer_cidrs: ['10.3.0.0/24'] }, { ...wider, psk: 'other' }])('goes at once with %j', (changes) => {
    expect(change(changes).isRemoved(0)).toBe(true);
  });
});

describe('peers that call from any address', () => {
  const wanted = plan([anyPeer('a')]);
  const [conn] = wanted.conns.keys();
  const loaded = new Set([conn]);
  const from = (caller) => [ikeSa(1, conn, caller), childSa(2, 1, conn, { caller })];

  test('a peer with SAs at two addresses has its conns loaded anew', () => {
    const sas = sasOf(...from('203.0.113.5'), ikeSa(3, conn, '2001:db8::5'));
    const removals = (listed) => new Controller(4).removeOutdated(wanted, loaded, listed, 0);
    expect([removals(sas.slice(0, 2)), removals(sas)]).toEqual([[], [{ kind: 'delete', conn }]]);
  });

  test.each([
    "authentication failed: Peer ID '@computed hash does not match' mismatched on first found connection",
    'no local proposal matches remote proposals 1:IKE:ENCR=AES_CBC_256;INTEG=HMAC_SHA1_96;PRF=HMAC_SHA1;DH=MODP2048',
  ])("a stranger's failure is not shown: %s", (message) => {
    const controller = new Controller(4);
    controller.decide(wanted, loaded, [], 0, true);
    expect(controller.diagnosis.read(logged(conn, `[1] 203.0.113.9 #1: ${message}`), 1)).toBe(true);
    expect(controller.decide(wanted, loaded, [], 2, true).states.get('a').reason).toBe('waiting_for_peer');
  });

  test.each([
    ['sha256', [], 'ACTIVE'],
    ['sha512', ['1'], 'DOWN'],
  ])('a call from the address of a tunnel whose IKE hash is %s closes %j', (auth_algorithm, closed, status) => {
    const ikepolicy = { ...POLICIES.ikepolicy, auth_algorithm };
    const both = plan([anyPeer('a'), tunnel('fixed', { ikepolicy, peer_cidrs: ['10.3.0.0/24'] })]);
    const decision = new Controller(4).decide(
      both,
      new Set(both.conns.keys()),
      sasOf(...from('203.0.113.10')),
      0,
      true,
    );
    expect([closedBy(decision), decision.states.get('a').status]).toEqual([closed, status]);
  });

  test.each([
    ['203.0.113.9', from('203.0.113.5'), false],
    ['203.0.113.5', from('203.0.113.5'), true],
    ['203.0.113.9', [], true],
  ])('a wrong key from %s beside the SAs %j turns to next_psk: %s', (caller, lines, turned) => {
    const rotating = withSpec(anyPeer('a'), { authentication: { type: 'psk', psk: 'secret', next_psk: 'next' } });
    const [choice, { diagnosis }] = [new KeyChoice(), new Controller(4)];
    const choose = (now) => choice.choose([rotating], keyFacts('salt', loaded, sasOf(...lines), diagnosis), now)[0];
    expect([...plan([choose(0)]).conns.keys()]).toEqual([conn]);
    diagnosis.read(
      logged(conn, `[2] ${caller} #3: authentication failed: computed hash does not match hash received`),
      1,
    );
    expect(choose(2).usesNextKey).toBe(turned);
  });
});
