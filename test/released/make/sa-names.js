/*
 * Pins what the release gives its IKE daemons. Each router is made through the API and fetched over the bus. The
 * agent's own code then turns it into tunnels, and each engine's planner names and renders them.
 */
import { mkdtempSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { releaseFile } from '../release.js';
import { AWKWARD_TEXT } from '../stored-values.js';
import { released, writeRecords } from './files.js';
import { serveInProcess } from './in-process-server.js';

const fc = createRequire(releaseFile('package.json'))('fast-check');
const libreswan = await released('dist/agent/engines/libreswan/plan.js');
const strongswan = await released('dist/agent/engines/strongswan/plan.js');
const { runTunnels } = await released('dist/agent/tunnels.js');
const { desiredRouter } = await released('dist/contract/desired.js');
const { createNet, createSite, prepareConnection } = await released('dist/lab/tenancy.js');
const { CIPHERS, GROUPS, HASHES } = await released('dist/model/algorithms.js');
const { siteConnection } = await released('dist/model/vpn.js');
const { newKey, Sealer } = await released('dist/runtime/sealer.js');
const { l3Provider } = await released('dist/server/providers/l3.js');
const { Store } = await released('dist/server/store/store.js');

const HOST = 'host-1';
const SALT = '000102030405060708090a0b0c0d0e0f';
const RESOLVED = '203.0.113.99';
const LOCAL_CIDRS = ['10.1.10.0/24', '10.1.2.0/24', '10.1.3.0/24', 'fd00:1::/64'];

const IDENTITIES = [
  ...['192.0.2.7', '2001:DB8:0::7', 'gw.example', 'GW.Example.', '@gw.example', '@192.0.2.7', 'ops@gw.example'],
  ...[
    '@@ops@gw.example',
    'C=CH, O=Acme, CN=gw',
    '/C=CH/O=A, B/CN=gw',
    '@#0A0b',
    'keyid:branch',
    'no:dn',
    'bücher.example',
  ],
];
const DPDS = [
  ...['hold', 'clear', 'restart', 'restart-by-peer', 'disabled'].map((action) => ({
    action,
    interval: 10,
    timeout: 45,
  })),
  { interval: 0, timeout: 30 },
  { interval: 1, timeout: 2 },
];
const V1 = { ike_version: 'v1' };

/** The n-th connection of a router has a peer of its own, unless `changes` says otherwise. */
const toPeer = (n, changes = {}) => ({
  peerAddress: `203.0.113.${10 + n}`,
  peerCidrs: [`172.16.${n}.0/24`],
  locals: [0],
  psk: `key ${n}`,
  ...changes,
});
const sibling = (n, changes) => toPeer(0, { peerCidrs: [`172.16.${n}.0/24`], ...changes });
const transport = (n, changes) => toPeer(n, { peerCidrs: [`203.0.113.${10 + n}/32`], ...changes });
const manyCidrs = (count) => Array.from({ length: count }, (_, index) => `172.17.${count - index}.0/24`);

/** Routers for the rules of naming, one at a time. */
async function chosenRouters() {
  const { MAX_SINGLE_PAIRS } = await released('dist/model/spelling/strongswan.js');
  const siblings = (ike) => [
    sibling(0, { ike }),
    sibling(1, { ike, ipsec: { encryption_algorithm: 'aes-128-gcm-16' } }),
    sibling(2, { ike, connection: { dpd: { interval: 5, timeout: 20 } } }),
    sibling(3, { ike: { ...ike, lifetime: { value: 7200 } }, connection: { dpd: { action: 'disabled' } } }),
  ];
  return {
    'IKE versions and modes': [
      toPeer(0),
      toPeer(1, { ike: V1 }),
      toPeer(2, { ike: { ...V1, phase1_negotiation_mode: 'aggressive' } }),
      toPeer(3, { ike: { phase1_negotiation_mode: 'aggressive' } }),
      toPeer(4, { connection: { initiator: 'response-only' } }),
      toPeer(5, { ike: V1, connection: { initiator: 'response-only' } }),
      toPeer(6, { connection: { admin_state_up: false } }),
    ],
    'AH and transport mode': [
      toPeer(0, { ipsec: { transform_protocol: 'ah' } }),
      toPeer(1, { ike: V1, ipsec: { transform_protocol: 'ah', auth_algorithm: 'sha512' } }),
      transport(2, { ipsec: { encapsulation_mode: 'transport' }, locals: [0, 1] }),
      transport(3, { ike: V1, ipsec: { encapsulation_mode: 'transport', transform_protocol: 'ah' } }),
    ],
    'dead peer detection': DPDS.map((dpd, n) => toPeer(n, { connection: { dpd } })),
    'dead peer detection in IKEv1': DPDS.slice(3).map((dpd, n) => toPeer(n, { ike: V1, connection: { dpd } })),
    identities: IDENTITIES.map((peer_id, n) => toPeer(n, { connection: { peer_id, local_id: IDENTITIES.at(n - 3) } })),
    'IPv6 and a peer by name': [
      toPeer(0, { peerAddress: '2001:DB8:2:0::10', peerCidrs: ['FD00:2:0::/64'], locals: [3] }),
      toPeer(1, { peerAddress: '2001:db8:2::11', ike: V1 }),
      toPeer(2, { peerCidrs: ['fd00:3::/64'], locals: [3] }),
      toPeer(3, { peerAddress: 'peer.example', psk: AWKWARD_TEXT }),
    ],
    'several pairs': [
      toPeer(0, { locals: [2, 0, 1], peerCidrs: ['172.16.9.0/24', '172.16.10.1/24'] }),
      toPeer(1, { ike: V1, locals: [1, 0], peerCidrs: ['172.18.9.0/24', '172.18.10.0/24'] }),
      toPeer(2, { peerCidrs: ['0.0.0.0/0'] }),
    ],
    'more pairs than get a child each': [
      toPeer(0, { locals: [0, 1, 2], peerCidrs: manyCidrs(Math.floor(MAX_SINGLE_PAIRS / 3) + 1) }),
    ],
    'siblings to one peer': siblings({}),
    'siblings to one peer in IKEv1': siblings(V1),
    'siblings that conflict': [
      sibling(0),
      sibling(1, { psk: 'another key' }),
      sibling(2, { psk: 'another key', connection: { local_id: 'second.example' } }),
      sibling(3, { ike: { pfs: 'group19' } }),
    ],
  };
}

/** Routers that between them have every algorithm in both policies, with the other settings drawn at random. */
function generatedRouters() {
  const lifetime = fc.record({ value: fc.oneof(fc.integer({ min: 60, max: 99_999 }), fc.constant(2 ** 31 - 1)) });
  const drawn = fc.sample(
    fc.record({
      lifetimes: fc.tuple(lifetime, lifetime),
      psk: fc.string({ unit: 'grapheme', minLength: 1 }),
      locals: fc.shuffledSubarray([0, 1, 2], { minLength: 1, maxLength: 2 }),
      connection: fc.record({
        dpd: fc.constantFrom(...DPDS),
        local_id: fc.constantFrom('', ...IDENTITIES),
        initiator: fc.constantFrom('bi-directional', 'response-only'),
        mtu: fc.integer({ min: 1280, max: 9000 }),
      }),
    }),
    { seed: 1, numRuns: CIPHERS.length, unbiased: true },
  );
  const suite = (n) => ({
    encryption_algorithm: CIPHERS[n % CIPHERS.length],
    auth_algorithm: HASHES[n % HASHES.length],
    pfs: GROUPS[n % GROUPS.length],
  });
  const connections = drawn.map(({ lifetimes, ...changes }, n) => {
    const ike = { ...suite(n), lifetime: lifetimes[0], ...(n < 4 && V1) };
    return toPeer(n, { ...changes, ike, ipsec: { ...suite(n + 7), lifetime: lifetimes[1] } });
  });
  return Object.fromEntries([0, 1, 2, 3, 4].map((n) => [`generated ${n + 1}`, connections.slice(5 * n, 5 * n + 5)]));
}

/** What the agent hands to a daemon for this router. */
async function tunnelsOf(router, election) {
  const nothing = { ikepolicy: [], ipsecpolicy: [], pfs_apart: [] };
  let handed;
  const converge = async (_site, tunnels, { term }) => {
    handed = { tunnels, term };
    return { states: new Map(), sightings: new Map(), lookAgainInMs: 0 };
  };
  const daemon = { offerFor: () => ({ lacks: { v1: nothing, v2: nothing } }), use: async () => ({ converge }) };
  const names = {
    recall: async (peers) => new Map(peers.map(({ connectionId }) => [connectionId, { address: RESOLVED }])),
    refresh: () => 0,
  };
  const outside = router.vpnservices.flatMap((service) => [service.external_v4_ip, service.external_v6_ip]);
  await runTunnels(router, { site: { outside }, connected: true, election, problems: [] }, daemon, names, {});
  return handed;
}

function plansOf(tunnels, salt) {
  const refusedBy = (plan) => [...plan.refused.keys()];
  const ofStrongswan = (esp) => {
    const plan = strongswan.makePlan(tunnels, { esp, salt, attached: [], loaded: new Set() });
    const [keys, connections] = [plan.keys, plan.connections].map(Object.fromEntries);
    return { keys, connections, refused: refusedBy(plan) };
  };
  const plan = libreswan.makePlan(tunnels, { salt, loaded: new Set(), carrying: new Set() });
  return {
    strongswan: { kernel: ofStrongswan('kernel'), userspace: ofStrongswan('userspace') },
    libreswan: { conns: Object.fromEntries(plan.conns), secrets: plan.secrets, refused: refusedBy(plan) },
  };
}

export async function pinSaNames(part) {
  const store = await Store.open(join(mkdtempSync('/run/pin-'), 'culvert.db'));
  const { cloud, api } = serveInProcess({ store, sealer: new Sealer(newKey(), 'psk.key'), provider: l3Provider });
  const ask = (method, args) => cloud.bus.call('ipsec_driver', method, { host: HOST, ...args });
  await ask('report_state', { configurations: { provider: 'l3', engine: 'strongswan', bridge_mappings: {} } });
  const wan = await createNet(api, { 'router:external': true }, ['198.51.100.0/24', '2001:db8:1::/64']);

  const records = [];
  for (const [name, allDesired] of Object.entries({ ...(await chosenRouters()), ...generatedRouters() })) {
    const site = await createSite(api, '', wan.id, (await createNet(api, {}, LOCAL_CIDRS)).subnetIds);
    for (const { locals, ...desired } of allDesired) {
      const subnetIds = locals.map((index) => site.subnetIds[index]);
      await api.create(siteConnection, await prepareConnection(api, site, { ...desired, subnetIds }));
    }
    const router = await ask('get_router_on_host', { provider: 'l3', router_id: site.routerId });
    // An HA router's names also depend on when its host became the primary.
    const election = records.length % 2 ? { term: `election ${records.length}` } : undefined;
    const { tunnels, term } = await tunnelsOf(desiredRouter.parse(router), election);
    const inputs = { router, salt: SALT, electionTerm: election?.term, term, resolved: RESOLVED };
    records.push({ name, ...inputs, ...plansOf(tunnels, SALT + term) });
  }
  writeRecords(part, 'routers.jsonl', records);
  await store.close();
}
