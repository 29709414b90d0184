const BIRD = 'agent/routing/bird/config.js';

/** Bugs in route-based tunnels and in twin gateways that the test must find, in the form that `plant` takes. */
export const BUGS = {
  'no-import-filter': { file: BIRD, edits: { ' then reject;`,': ' then bgp_med = 0;`,' } },
  'no-source-check': {
    file: 'agent/firewall/permits.js',
    edits: {
      'between(inTunnel.peer, inTunnel.local,': "between(['0.0.0.0/0', '::/0'].map(rangeOf), inTunnel.local,",
      'pass(connection, peer, local, ...context.inbound': 'pass(connection, context.peers, local, ...context.inbound',
    },
  },
  'longest-prefix-wins': {
    file: 'agent/ike/devices/choices.js',
    edits: { ': [connection.device] }': ': [bgpOf(connection) ? ANY_BGP_DEVICE : connection.device] }' },
  },
  'twin-shares-sources': {
    file: 'agent/firewall/twin.js',
    edits: {
      "...each(control, 'notrack accept'),": `...each(control, 'notrack accept'), ...theirs
        .map((connection) => reachAtRouter(trafficOfTwin(connection)))
        .flatMap(({ local, peer }) => between(peer, local, 'iifname "ipsec*" meta mark set 0x1000 notrack accept')),`,
    },
  },
  'twin-asks-any-tunnel': {
    file: 'agent/routing/twin/table.js',
    edits: { "action: ['blackhole'],": "action: ['nop']," },
  },
  'twin-ignores-longest-prefix': { file: 'agent/routing/twin/best-path.js', edits: { 'theirs.length === 0': 'true' } },
  'twin-ignores-priority': { file: 'agent/routing/twin/plan.js', edits: { ' || a.rank - b.rank': '' } },
};
