import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { PeerNames } from '../../src/agent/ike/peer-names.js';
import { runTunnels } from '../../src/agent/ike/tunnels.js';
import { down } from '../../src/model/status.js';
import { tunnel } from '../support/tunnel.js';

beforeEach(() => void vi.useFakeTimers({ toFake: ['performance'] }));
afterEach(() => void vi.useRealTimers());

/** The addresses that the daemon is given over a minute, if only `working` answers, and carries one pair of two. */
async function addressesTried(working) {
  const spec = tunnel('a', { peer_address: 'vpn.example', peer_cidrs: ['10.2.0.0/24', '10.3.0.0/24'] }).connection;
  const router = { routing: { ports: [], foreign: true }, tunnels: [spec], unsupported: [] };
  const built = { layout: { outside: [spec.local.external_v4_ip] }, connected: true, problems: [] };
  const tried = [];
  const converge = async (_, [{ connection, peerAddress }]) => {
    if (tried.at(-1) !== peerAddress) tried.push(peerAddress);
    const pairsUp = peerAddress === working ? [{ local: '10.1.0.0/24', peer: '10.2.0.0/24' }] : [];
    return {
      states: new Map([[connection.id, down(pairsUp.length > 0 ? 'selector_mismatch' : 'peer_unreachable')]]),
      snapshots: new Map([[connection.id, { pairsUp }]]),
      recheckInMs: Number.POSITIVE_INFINITY,
    };
  };
  const capabilities = { name: 'strongswan', lacks: { v2: { ikepolicy: [], ipsecpolicy: [], pfs_apart: [] } } };
  const daemon = { capabilitiesOf: () => capabilities, use: async () => ({ converge }), stop: async () => undefined };
  const files = { read: async () => undefined, write: async () => undefined };
  const names = new PeerNames(
    files,
    async () => ['192.0.2.1', '192.0.2.2', '192.0.2.3'],
    () => undefined,
  );
  for (let second = 0; second < 60; second++) {
    await runTunnels(router, built, daemon, names, {});
    vi.advanceTimersByTime(1000);
  }
  return tried;
}

test('a tunnel that is partly up stays on the address of its peer that works', async () => {
  expect(await addressesTried('192.0.2.2')).toEqual(['192.0.2.1', '192.0.2.2']);
});

test('while none works, each address gets its turn', async () => {
  expect((await addressesTried(undefined)).slice(0, 4)).toEqual(['192.0.2.1', '192.0.2.2', '192.0.2.3', '192.0.2.1']);
});
