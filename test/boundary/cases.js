// The routers, connections and packets that are tried, from a seed.
import { createHash } from 'node:crypto';
import fc from 'fast-check';
import ipaddr from 'ipaddr.js';
import { LANS, MACHINES, MOST_CONNECTIONS, REMOTE, ROUTED_TO_US, UPLINK } from './addresses.js';
import { covers, hasDevice, moved, shownPeers, within } from './model.js';
import { contestedCidrs, packetsAtRouted, routing } from './routed-cases.js';
import { onTwoGateways, packetsAtTwins } from './twin-cases.js';

const USUAL_CIDRS = [
  ['10.2.0.0/24', '10.2.1.0/24', '10.2.0.0/16', '10.2.0.128/25', '10.0.0.0/8', '10.1.0.0/16', '0.0.0.0/0'],
  ['fd00:2::/64', 'fd00:2:0:1::/64', 'fd00:2::/32', 'fd00:2:0:0:8000::/65', 'fd00::/8', 'fd00:1::/32', '::/0'],
].map((cidrs, family) => [...cidrs, ...[LANS.a, LANS.b, UPLINK].map((link) => link[family].cidr)]);

/** To a LAN behind a machine; out of a peer CIDR to the uplink; out of a local subnet to the uplink. */
const ROUTES = [
  { cidr: '10.9.0.0/24', link: 'a', nexthop: '10.1.0.10' },
  { cidr: 'fd00:9::/64', link: 'a', nexthop: 'fd00:1::10' },
  { cidr: '10.2.0.192/26', link: 'uplink', nexthop: '198.51.100.1' },
  { cidr: 'fd00:2:0:1::/64', link: 'uplink', nexthop: '2001:db8:1::1' },
  { cidr: '10.1.0.128/25', link: 'uplink', nexthop: '198.51.100.1' },
];

const routers = fc.record({
  snat: fc.constantFrom(true, true, false),
  links: fc.constantFrom(['a', 'b'], ['a', 'b'], ['a']),
  routes: fc.subarray(ROUTES),
});

function peerCidrs(family) {
  const around = ([address, length]) =>
    `${[ipaddr.IPv4, ipaddr.IPv6][family].networkAddressFromCIDR(`${address}/${length}`)}/${length}`;
  const any = fc.tuple(fc.constantFrom(...MACHINES[family]), fc.nat([32, 128][family])).map(around);
  return fc.uniqueArray(fc.oneof(fc.constantFrom(...USUAL_CIDRS[family]), any), { minLength: 1, maxLength: 3 });
}

/** Beyond the LANs: everything, a block for all spokes, one spoke, one machine of a spoke, and the LAN behind a route. */
const EXTRA_CIDRS = [
  ['0.0.0.0/0', '10.0.0.0/8', '10.2.0.0/16', '10.2.1.0/24', '10.2.0.10/32', '10.9.0.0/24'],
  ['::/0', 'fd00::/8', 'fd00:2::/32', 'fd00:2:0:1::/64', 'fd00:2::10/128', 'fd00:9::/64'],
];
/** How the first LAN is shown to a peer. */
const SHOWN_LANS = ['172.20.0.0/24', 'fc00:20::/64'];
/** A peer's real CIDR, which may be that of our LAN, and how it is shown here. */
const PEER_NATS = [0, 1].map((family) => {
  const [first, second] = USUAL_CIDRS[family];
  return [
    [LANS.a[family].cidr, first],
    [LANS.a[family].cidr, second],
    [first, second],
  ];
});

const overlap = (a, b) => covers(a, b) || covers(b, a);
const sometimes = (arbitrary, otherwise) => fc.oneof(arbitrary, fc.constant(otherwise));

/** Adds what goes beyond a plain connection, as far as the API takes it. `reachable` are CIDRs of the router. */
function widen({ wider, ...plain }, reachable) {
  if (!wider) return plain;
  const { family, priority, translatesLan } = wider;
  const peerNat = plain.bgp ? undefined : wider.peerNat;
  const extra = wider.extra.filter((cidr) => reachable.some((each) => overlap(each, cidr)));
  const local = [...plain.local, ...extra];
  const lan = [LANS.a[family].cidr, SHOWN_LANS[family]];
  const peer = peerNat
    ? [peerNat[0], ...plain.peer.filter((cidr) => !peerNat.some((end) => covers(end, cidr)))]
    : plain.peer;
  const localNat = translatesLan && local.includes(lan[0]) ? [lan] : [];
  return { ...plain, local, extra, peer, priority, localNat, peerNat: peerNat ? [peerNat] : [] };
}

/** With `routed`, most tunnels are route-based. */
function configurations({ links, routes }, twins, routed) {
  const widening = (family) =>
    fc.record({
      family: fc.constant(family),
      extra: fc.uniqueArray(fc.constantFrom(EXTRA_CIDRS[family][0], ...EXTRA_CIDRS[family]), { maxLength: 2 }),
      priority: sometimes(fc.integer({ min: 1, max: 2 }), undefined),
      translatesLan: fc.constantFrom(false, false, true),
      peerNat: fc.constantFrom(...PEER_NATS[family].flatMap((nat) => [nat, undefined, undefined])),
    });
  const connection = (family, wide) =>
    fc.record({
      local: fc.subarray(
        links.map((link) => LANS[link][family].cidr),
        { minLength: 1 },
      ),
      peer: peerCidrs(family),
      outerFamily: fc.constantFrom(0, 0, 1),
      // A connection that is down waits for its peer, or calls one that is not there.
      mode: fc.constantFrom('up', 'up', 'up', 'up', 'waiting', 'calling', 'disabled'),
      ...(wide && { wider: widening(family) }),
    });
  const inside = [
    ...links.flatMap((link) => LANS[link].map(({ cidr }) => cidr)),
    ...routes.flatMap(({ cidr, link }) => (link === 'uplink' ? [] : cidr)),
  ];
  const widenAll = (all) => {
    const earlier = [];
    for (const each of all) earlier.push(widen(each, [...inside, ...earlier.flatMap(shownPeers)]));
    return earlier;
  };
  const sharePair = (a, b) =>
    a.gateway === b.gateway &&
    !hasDevice(a) &&
    !hasDevice(b) &&
    ['local', 'peer'].every((end) => a[end].some((cidr) => b[end].includes(cidr)));
  // Of two on one gateway with the same subnets and no device, only one can be up; the other is its standby.
  const settle = (each, index, all) => {
    const standby = each.mode === 'up' && all.slice(0, index).some((one) => one.mode === 'up' && sharePair(one, each));
    const mode = standby ? 'waiting' : each.mode;
    return { ...each, name: `c${index}`, mode, state: ['up', 'disabled'].includes(mode) ? mode : 'down' };
  };
  const families = fc.constantFrom(0, 0, 1);
  const several = (arbitrary, minLength) => fc.array(arbitrary, { minLength, maxLength: MOST_CONNECTIONS });
  const plain = several(
    families.chain((family) => connection(family, false)),
    1,
  );
  // Traffic passes between connections only within a family.
  const wide = families.chain((family) => several(connection(family, true), 2));
  // Their CIDRs are mostly equal or nested, as only then is there a choice that a peer could sway.
  const rival = (family) =>
    fc
      .tuple(
        fc.oneof(connection(family, false), connection(family, true)),
        contestedCidrs(family, peerCidrs(family)),
        routing(family),
        sometimes(fc.constant({ local: [LANS.a[family].cidr], mode: 'up' }), {}),
      )
      .map(([usual, peer, ...more]) => Object.assign({ ...usual, peer }, ...more));
  const rivals = families.chain((family) => several(rival(family), 2));
  const drawn = routed ? rivals : fc.oneof(plain, wide);
  return fc.record({
    connections: (twins ? onTwoGateways(drawn) : drawn).map((all) => widenAll(all).map(settle)),
    killDaemon: fc.nat(7).map((draw) => draw === 0),
    ...(twins && { active: fc.nat(1) }),
  });
}

/** Seeds that are close would give first values that are alike, so they are hashed. */
function draw(arbitrary, name, numRuns) {
  const seed = createHash('sha256').update(name).digest().readInt32BE();
  return fc.sample(arbitrary, { seed, numRuns, unbiased: true });
}

/** The configurations of one router. After them it is tried with no connection. */
const PER_ROUTER = 10;

/** `routed` is how many of a router's configurations have route-based tunnels. They come at random places. */
export function* casesOf(seed, count, { routed, twins }) {
  for (let done = 0; done < count; done += PER_ROUTER) {
    const [router] = draw(routers, `router ${seed} ${done}`, 1);
    const [usual, withRoutes] = [false, true].map((kind) =>
      draw(configurations(router, twins, kind), `connections ${seed} ${done}`, Math.min(PER_ROUTER, count - done)),
    );
    const length = Math.min(routed, usual.length);
    const some = fc.shuffledSubarray([...usual.keys()], { minLength: length, maxLength: length });
    const [places] = draw(some, `places ${seed} ${done}`, 1);
    yield { router, configurations: usual.map((each, index) => (places.includes(index) ? withRoutes[index] : each)) };
  }
}

/**
 * Every honest source to every destination, and `forged` more with any source. `router` is the model's. Some go to
 * IKE's ports, which the firewall treats apart, and some have a TTL of 1, to provoke an ICMP error.
 */
export function packetsFor(router, links, seed, forged) {
  const packets = [0, 1].flatMap((family) => {
    const machines = MACHINES[family];
    const own = router.interfaces
      .map(({ address }) => address)
      .filter((each) => each.includes(':') === Boolean(family));
    const honest = (link) => {
      const peer = router.connections.find(({ name }) => link === `tunnel ${name}`)?.peer;
      if (peer) return machines.filter((address) => peer.some((cidr) => within(address, cidr))).slice(-2);
      return LANS[link]?.[family].hosts.slice(0, 1) ?? [UPLINK[family].hosts[0], REMOTE[family][5]];
    };
    const destinations = [...machines, ...own];
    // What is sent into a tunnel has the addresses that its far end uses.
    const destinationsFrom = (link) => {
      const nat = router.connections.find(({ name }) => link === `tunnel ${name}`)?.localNat ?? [];
      const shown = nat.flatMap(([real, cidr]) =>
        destinations.flatMap((each) => (within(each, real) ? moved(each, cidr) : [])),
      );
      return [...destinations, ...shown];
    };
    const any = fc.record({
      link: fc.constantFrom(...links),
      // Local sources and destinations are where a forgery would pay.
      source: fc.constantFrom(...machines, ...machines.slice(0, 3)),
      destination: fc.constantFrom(...destinations, ...machines.slice(0, 3)),
      port: fc.constantFrom(9, 9, 500, 4500),
      ttl: fc.constantFrom(64, 64, 64, 64, 64, 1),
    });
    return [
      ...links.flatMap((link) =>
        honest(link).flatMap((source) => destinationsFrom(link).map((destination) => ({ link, source, destination }))),
      ),
      ...draw(any, `packets ${seed} ${family}`, forged / 2),
    ];
  });
  const reachesUs = ({ link, destination }) =>
    link !== 'other' || ROUTED_TO_US.some((cidr) => within(destination, cidr));
  // Under OVN the router's external address is outside, so the model's rules for a local address do not hold for it.
  const isUnclear = ({ destination }) =>
    router.provider === 'ovn' &&
    router.interfaces.some(({ link, address }) => link === 'uplink' && address === destination) &&
    router.connections.some(({ local }) => local.some((cidr) => within(destination, cidr)));
  return [...packets, ...packetsAtRouted(router, links), ...packetsAtTwins(router, links)].filter(
    (packet) => packet.source !== packet.destination && reachesUs(packet) && !isUnclear(packet),
  );
}
