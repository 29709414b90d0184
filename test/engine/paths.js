// Paths to the peer that drop long packets in silence, or that have a NAT which changes the peer's port.
import { expect, onTestFinished } from 'vitest';
import { setSysctls } from '../../dist/linux/namespaces.js';
import { applyTable, deleteTable } from '../../dist/linux/nftables.js';
import { run } from '../../dist/linux/run.js';
import { firstLostSize, startEcho } from '../support/datagrams.js';
import { startPing } from '../support/ping.js';
import { test } from './cases.js';
import { until } from './rig.js';

function onThePath(table) {
  onTestFinished(() => deleteTable('internet', 'path'));
  return applyTable('internet', 'path', table);
}

/** A NAT without state, which shows the peer's ports 500 and 4500 as `port` and the next. */
function showPeerAt({ address }, port) {
  const ports = Object.entries({ 500: port, 4500: port + 1 });
  const rules = ports.flatMap(([real, shown]) => [
    `ip saddr ${address} udp sport ${real} udp sport set ${shown} accept`,
    `ip daddr ${address} udp dport ${shown} udp dport set ${real} accept`,
  ]);
  return onThePath({
    nat: { hook: 'type filter hook forward priority 0', rules: [...rules, `ip daddr ${address} drop`] },
  });
}

export function pathTests(rig) {
  test.each([
    ['IPv4', {}],
    ['IPv6', {}],
    ['IPv4, with a priority', { priority: 1 }],
  ])('Path: over %s, a datagram of every size arrives though the path drops those above the mtu', async (...row) => {
    const [family, connection] = row;
    const peer = await rig.peer();
    const [peerAddress, gateway] =
      family !== 'IPv6' ? [peer.address, rig.world.gateway] : [peer.address6, rig.world.gateway6];
    await rig.tunnel(peer, { peerAddress, connection: { mtu: 1300, ...connection } }, { gateway });
    await rig.reaches('host-a', peer.host);
    await onThePath({
      narrow: { hook: 'type filter hook prerouting priority -500', rules: ['meta length > 1300 drop'] },
    });
    const echo = await startEcho(`host-${peer.n}`, peer.host);
    onTestFinished(echo.stop);
    for (const withoutDf of [1, 0]) {
      await setSysctls('host-a', { 'ipv4/ip_no_pmtu_disc': withoutDf });
      await run('ip', ['route', 'flush', 'cache'], { namespace: 'host-a' });
      expect(
        await firstLostSize('host-a', peer.host, 1100, 1500),
        withoutDf ? 'without DF' : 'with DF',
      ).toBeUndefined();
    }
    await run('ip', ['route', 'flush', 'cache'], { namespace: 'host-a' });
  });

  if (rig.esp === 'kernel') return;
  test.each([
    ['without', {}],
    ['with', { priority: 1 }],
  ])('Path: %s a priority, a peer whose NAT changes its port is followed or given up', async (_, fields) => {
    const peer = await rig.peer();
    await showPeerAt(peer, 40_000);
    await peer.configure(
      rig.farSide(peer, {}, { children: [peer.cidr, '10.99.0.0/24'].map((cidr) => [cidr, '10.1.0.0/24']) }),
    );
    const dpd = { action: 'restart', interval: 1, timeout: 3 };
    const desired = { connection: { initiator: 'response-only', dpd, ...fields } };
    const connection = await rig.applied(await rig.connect(peer, desired));
    await peer.initiate();
    await rig.active(connection);
    const traffic = await startPing(`host-${peer.n}`, '10.1.0.10');
    const namespace = rig.host?.machine.labNameOf(rig.namespace) ?? rig.namespace;
    const filters = async (port) => {
      const rules = await run('nft', ['list', 'ruleset'], { namespace });
      return rules.includes(`${peer.address} . ${port}`);
    };
    await until('the filter', () => filters(40_001));

    // Any IKE message from the new port moves the SA, and traffic follows without the agent.
    process.kill(rig.agentPid, 'SIGSTOP');
    try {
      await showPeerAt(peer, 41_000);
      await peer.initiate(0, 1);
      await rig.reaches(`host-${peer.n}`, '10.1.0.10');
    } finally {
      process.kill(rig.agentPid, 'SIGCONT');
    }
    await until('the filter to follow', () => filters(41_001));

    await showPeerAt(peer, 42_000);
    const givenUp = await rig.becomes(connection, ({ status }) => status !== 'ACTIVE', 'given up');
    expect(givenUp.status_reason).toBe('peer_unreachable');
    await peer.hangUp();
    await peer.initiate();
    await traffic.stop();
  });
}
