// What cases.js draws for a router with two gateways: where its connections are, and the packets that try the pair.
import fc from 'fast-check';
import { LANS, MACHINES, MOST_CONNECTIONS, REMOTE, TRANSIT, UPLINK } from './addresses.js';
import { familyOf } from './model.js';

const SPOKES = [
  ['10.2.0.0/24', '10.2.1.0/24'],
  ['fd00:2::/64', 'fd00:2:0:1::/64'],
];
const BLOCKS = [
  ['10.0.0.0/8', '0.0.0.0/0'],
  ['fd00::/8', '::/0'],
];

/**
 * Each changes so many of the first connections, which are on the two gateways in turn. `first` is the first as it was
 * drawn, and `block` is 0 or 1.
 */
const SHAPES = {
  any: { count: 2, change: (each) => each },
  /** The usual pair, with the same CIDRs. */
  redundant: { count: 2, change: (each, { first }) => ({ ...each, local: first.local, peer: first.peer }) },
  /** The same CIDRs, with priorities that go from one gateway to the other. With BGP the best learns only a part. */
  ranked: {
    count: MOST_CONNECTIONS,
    change(each, { first, index }) {
      const wider = { family: familyOf(first.peer[0]), extra: [], priority: index + 1 };
      const { local, peer } = first;
      const parts = each.bgp?.announced.filter((prefix) => !peer.includes(prefix));
      const bgp = each.bgp && { ...each.bgp, announced: index === 0 ? parts : [...peer, ...parts] };
      return { ...each, local, peer, wider, ...(index > 0 && { mode: 'up' }), ...(bgp && { bgp }) };
    },
  },
  /** Two spokes that may reach each other. */
  hub: {
    count: 2,
    change(each, { first, index, block }) {
      const family = familyOf(first.peer[0]);
      const [peer, local] = [[SPOKES[family][index]], [LANS.a[family].cidr]];
      const wider = { ...each.wider, family, extra: [BLOCKS[family][block]], peerNat: undefined };
      const bgp = each.bgp && { ...each.bgp, announced: [...new Set([...peer, ...each.bgp.announced])] };
      return { ...each, peer, local, wider, mode: 'up', ...(bgp && { bgp }) };
    },
  },
};

/** Gives each of the drawn `connections` a `gateway`. In one set of eight, one gateway has them all. */
export function onTwoGateways(connections) {
  const bits = fc.array(fc.nat(1), { minLength: MOST_CONNECTIONS, maxLength: MOST_CONNECTIONS });
  const placing = fc.record({
    gateways: bits,
    blocks: bits,
    shape: fc.constantFrom(SHAPES.any, SHAPES.redundant, SHAPES.hub, SHAPES.ranked),
    together: fc.nat(7).map((draw) => draw === 0),
  });
  return fc.tuple(connections, placing).map(([all, { gateways, blocks, shape, together }]) =>
    all.map((each, index) => {
      const isShaped = index < shape.count;
      const shaped = isShaped ? shape.change(each, { first: all[0], index, block: blocks[index] }) : each;
      const gateway = together ? gateways[0] : isShaped ? (gateways[0] + index) % 2 : gateways[index];
      // Only of an enabled connection can the stage tell that the other gateway knows it, and so all before it.
      const mode = index === all.length - 1 && shaped.mode === 'disabled' ? 'waiting' : shaped.mode;
      return { ...shaped, mode, gateway };
    }),
  );
}

/**
 * Out of each tunnel, every source to the LAN and to the other peers, also the gateways' own on the transit network. From
 * every link, a `knock` at each address where the gateways speak BGP, or could be thought to.
 */
export function packetsAtTwins({ twins, connections, gatewayAddresses }, links) {
  if (!twins || connections.length === 0) return [];
  const families = [...new Set(connections.map(({ peer }) => familyOf(peer[0])))];
  return families.flatMap((family) => {
    const { gateways, shared } = TRANSIT[family];
    const doors = [...gateways, shared, ...gatewayAddresses.filter((each) => familyOf(each) === family)];
    return links.flatMap((link) => {
      const between = (sources, destinations, more) =>
        sources.flatMap((source) => destinations.map((destination) => ({ link, source, destination, ...more })));
      const tunnel = connections.find(({ name }) => link === `tunnel ${name}`);
      if (tunnel && familyOf(tunnel.peer[0]) !== family) return [];
      const honest = tunnel ? REMOTE[family][0] : (LANS[link] ?? UPLINK)[family].hosts[0];
      const targets = [LANS.a[family].hosts[0], REMOTE[family][0], REMOTE[family][2]];
      return [
        ...(tunnel ? between([...MACHINES[family], ...gateways, shared], targets) : []),
        ...(link.startsWith('vpn gateway') ? between(MACHINES[family], targets.slice(0, 2)) : []),
        ...between([honest], doors, { kind: 'knock' }),
      ];
    });
  });
}
