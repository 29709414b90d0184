// matrix.js ENGINE ESP: tries each value of each policy by itself, and prints what came of it, as JSON.
import { isDeepStrictEqual } from 'node:util';
import { CIPHERS, GROUPS, HASHES } from '../../dist/model/algorithms.js';
import { expected } from './algorithms.js';
import { Rig } from './rig.js';

const [engine, esp] = process.argv.slice(2);
const rig = await new Rig({ provider: 'l3', engines: [engine], esp }).start();
// Keeps the daemon running between the trials.
const anchor = await rig.newPeer();
await anchor.configure(rig.farSide(anchor));
await rig.active(await rig.world.connect(anchor));

/** `yes`, `400` or `refused`, each only if it is as promised; else what went wrong. */
async function attempt(desired, value) {
  const peer = await rig.peer();
  const transport = desired.ipsec?.encapsulation_mode === 'transport';
  const peerCidrs = [transport ? `${peer.address}/32` : peer.cidr];
  const children = [[peerCidrs[0], transport ? `${rig.world.gateway}/32` : '10.1.0.0/24']];
  try {
    await peer.configure(rig.farSide(peer, desired, { children }));
    const connection = await rig.connect(peer, { ...desired, peerCidrs });
    const settled = ({ status, status_reason }) => status === 'ACTIVE' || status_reason === 'unsupported_on_host';
    const { status, status_detail } = await rig.becomes(connection, settled, 'up or refused');
    if (status !== 'ACTIVE') return status_detail.includes(value) ? 'refused' : status_detail;
    const negotiated = await rig.negotiated(peer, desired);
    if (!isDeepStrictEqual(negotiated, expected(desired.ike, desired.ipsec))) return JSON.stringify(negotiated);
    await rig.reaches('host-a', transport ? peer.address : peer.host);
    return 'yes';
  } catch (error) {
    return error.status === 400 && error.message.includes(value) ? '400' : error.message;
  } finally {
    await rig.clear();
  }
}

const each = (field, values, policies = ['ike', 'ipsec']) =>
  values.flatMap((value) => policies.map((policy) => ({ policy, field, value })));
const trials = [
  ...each('encryption_algorithm', CIPHERS),
  ...each('auth_algorithm', HASHES),
  ...each('pfs', GROUPS),
  ...each('transform_protocol', ['ah', 'ah-esp'], ['ipsec']),
  ...each('encapsulation_mode', ['transport'], ['ipsec']),
  ...each('phase1_negotiation_mode', ['aggressive'], ['ike']),
];

const cells = [];
for (const ike_version of ['v1', 'v2']) {
  const together = new Map();
  for (const { policy, field, value } of trials) {
    if (value === 'aggressive' && ike_version === 'v2') continue;
    const desired = { ike: { ike_version }, ipsec: {} };
    desired[policy][field] = value;
    let outcome = await attempt(desired, value);
    if (outcome === 'refused' && field === 'pfs') {
      const inBoth = { ike: { ike_version, pfs: value }, ipsec: { pfs: value } };
      if (!together.has(value)) together.set(value, await attempt(inBoth, value));
      outcome = together.get(value) === 'yes' ? 'together' : together.get(value);
    }
    console.error(engine, esp, ike_version, policy, value, outcome);
    cells.push({ ike_version, policy, value, outcome });
  }
}
console.log(JSON.stringify({ engine, esp, version: rig.offer.version, cells }));
await rig.destroy();
