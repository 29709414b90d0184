// The choice among tunnels with devices, what a host refuses, and the checksums of translated ICMP errors.
import { expect, test } from 'vitest';
import { translatorOf } from '../../src/agent/firewall/translation.js';
import { ANY_BGP_DEVICE } from '../../src/agent/ike/devices/choices.js';
import { refusedDevices } from '../../src/agent/ike/devices/device-tunnel.js';
import { Selector } from '../../src/agent/ike/devices/selection.js';
import { pathMtus } from '../../src/agent/ike/path-mtu.js';
import { cidrsOf, contains, rangeOf } from '../../src/model/addresses.js';

const LAN = '10.1.0.0/24';

function tunnel(id, peer, { peerAddress = `203.0.113.${id}`, peer_nat = undefined, ...fields } = {}) {
  const traffic = { local_cidrs: [LAN], peer_cidrs: [peer], peer_nat };
  const device = fields.priority || peer_nat ? Number(id) : undefined;
  const connection = { id, device, traffic, child: { mode: 'tunnel' }, peer: { type: 'address' }, ...fields };
  return { connection, peerAddress, localAddress: '198.51.100.2' };
}

function activeSa({ connection: { id, traffic } }, peer = traffic.peer_cidrs[0], confirmed = true) {
  return { connectionId: id, local: [rangeOf(LAN)], peer: [rangeOf(peer)], confirmed };
}

const listed = (paths) => paths.map(({ tunnel, peer }) => `${tunnel.connection.id} ${[...cidrsOf(peer[0])]}`);

test('a narrower CIDR comes before a priority, and an SA carries only what the peer has accepted', () => {
  const tunnels = [
    tunnel('1', '10.2.0.0/16'),
    tunnel('2', '10.2.0.0/16', { priority: 9 }),
    tunnel('3', '10.2.0.0/16', { priority: 1 }),
    tunnel('4', '10.1.0.0/24', { peer_nat: [{ real: LAN, shown: '10.2.7.0/24' }] }),
    tunnel('5', '10.3.0.0/24', { priority: 1 }),
  ];
  const narrowed = { 3: '10.2.1.0/24', 4: '10.1.0.128/25' };
  const activeSas = tunnels.map((each) => activeSa(each, narrowed[each.connection.id]));
  const { up, standby, shadowed } = new Selector().select(tunnels, activeSas, 0);
  expect(listed(up)).toEqual(['4 10.2.7.128/25', '3 10.2.1.0/24', '2 10.2.0.0/16', '1 10.2.0.0/16']);
  expect([[...standby].sort(), [...shadowed]]).toEqual([['1', '2'], []]);
});

test('of two without a priority that are shown at one CIDR, the younger is shadowed', () => {
  const tunnels = [tunnel('1', '10.2.0.0/24'), tunnel('2', LAN, { peer_nat: [{ real: LAN, shown: '10.2.0.0/24' }] })];
  const shadowedWith = (...up) => [
    ...new Selector().select(
      tunnels,
      up.map((each) => activeSa(each)),
      0,
    ).shadowed,
  ];
  expect([shadowedWith(...tunnels), shadowedWith(tunnels[1])]).toEqual([['2'], []]);
});

test('an SA that the peer may not have installed takes over only after a second', () => {
  const tunnels = [tunnel('1', '10.2.0.0/24', { priority: 1 }), tunnel('2', '10.2.0.0/24', { priority: 2 })];
  const activeSas = tunnels.map((each) => activeSa(each, undefined, false));
  const selector = new Selector();
  const first = (seen, now) => {
    const { up, recheckInMs } = selector.select(tunnels, seen, now);
    return [up[0].tunnel.connection.id, recheckInMs];
  };
  expect([first(activeSas.slice(1), 0), first(activeSas, 100), first(activeSas, 1100)]).toEqual([
    ['2', Number.POSITIVE_INFINITY],
    ['2', 1000],
    ['1', Number.POSITIVE_INFINITY],
  ]);
});

test.each([
  [{ esp: 'kernel', xfrmInterfaces: false }, /no xfrm interfaces, which peer_nat/, ['1', '2']],
  [{ esp: 'userspace', xfrmInterfaces: false }, /peer_nat needs a peer_address/, ['2']],
])('a host with %j names the field that it cannot run', (host, detail, ids) => {
  const nat = { peer_nat: [{ real: LAN, shown: '10.2.0.0/24' }], peerAddress: '203.0.113.1' };
  const refused = refusedDevices(
    [tunnel('1', '10.3.0.0/24', { priority: 1 }), tunnel('2', LAN, nat), tunnel('3', LAN)],
    host,
  );
  expect([...refused.keys()]).toEqual(ids);
  expect(refused.get('2')).toMatchObject({ reason: 'unsupported_on_host', detail: expect.stringMatching(detail) });
});

test("a path has the lowest mtu of its connections, within the family's least and the uplink's", () => {
  const tunnels = [
    tunnel('1', LAN, { mtu: 1400 }),
    tunnel('2', LAN, { mtu: 68, peerAddress: '203.0.113.1' }),
    tunnel('3', LAN, { mtu: 1500 }),
    tunnel('4', LAN, { mtu: 1000, peerAddress: '%any' }),
  ];
  const snapshots = new Map([['4', { ikeSas: [{ peer_address: '2001:db8::4' }] }]]);
  expect(pathMtus({ uplinkMtu: 1500 }, tunnels, snapshots)).toEqual([
    { peerAddress: '203.0.113.1', mtu: 576 },
    { peerAddress: '2001:db8::4', mtu: 1280 },
  ]);
});

test("the rules that mend a quoted checksum add in ones' complement, whatever carries", () => {
  // From the peer's address to the shown one, the checksum gains every bit but the lowest.
  const traffic = {
    local_cidrs: [LAN],
    peer_cidrs: ['10.2.0.0/32'],
    peer_nat: [{ real: '10.2.0.0/32', shown: '10.2.0.1/32' }],
  };
  const additions = Object.entries(translatorOf(1, traffic).chains).filter(([name]) => name.startsWith('checksum'));
  expect(additions).toHaveLength(16);
  const runs = Array.from({ length: 17 * 16 }, (_, index) => (2 ** (index % 17) - 1) * 2 ** Math.floor(index / 17));
  const words = runs.map((bits) => (bits % 0x10000) + Math.floor(bits / 0x10000));
  for (const [name, { rules }] of additions) {
    const parsed = rules.map((rule) => rule.match(/0x\w+/g).map(Number));
    const add = (word) => {
      const [, , flipped] = parsed.find(([mask, value]) => (word & mask) === value) ?? [];
      return flipped === undefined ? parsed.at(-1)[0] : word ^ flipped;
    };
    const constant = Number(name.split('_').at(-1));
    expect(words.filter((word) => add(word) % 0xffff !== (word + constant) % 0xffff)).toEqual([]);
  }
});

test("BIRD's common table is not asked where it may have the route of a narrower connection for other sources", () => {
  const OTHER_LAN = '10.1.1.0/24';
  const learning = (id, peer, local_cidrs) =>
    tunnel(id, peer, {
      device: Number(id),
      traffic: { type: 'route', local_cidrs, peer_cidrs: [peer], inside: { bgp: {} } },
    });
  const tunnels = [
    learning('1', '10.2.0.0/16', [LAN, OTHER_LAN]),
    learning('2', '10.2.0.0/16', [LAN, OTHER_LAN]),
    learning('3', '10.2.1.0/24', [OTHER_LAN]),
  ];
  const activeSas = tunnels.map((each) => ({ ...activeSa(each), local: [rangeOf('0.0.0.0/0')] }));
  const { choices } = new Selector().select(tunnels, activeSas, 0);
  const has = (ranges, cidr) => ranges.some((range) => contains(range, rangeOf(cidr)));
  const devices = (from, to) => choices.find(({ local, peer }) => has(local, from) && has(peer, to)).devices;
  expect([devices(LAN, '10.2.0.0/24'), devices(LAN, '10.2.1.0/24'), devices(OTHER_LAN, '10.2.1.0/24')]).toEqual([
    [ANY_BGP_DEVICE],
    [1, 2],
    [3],
  ]);
});
