/**
 * Lets DPD notice a peer whose NAT has given it another port. This module only computes the nftables table.
 *
 * User-space ESP accepts a packet from any port, counts it as a sign of life, and goes on sending to the old port. If the
 * peer sends no IKE message, nothing ever corrects that. So such packets are dropped: the daemon then probes the peer,
 * and closes the SA if there is no answer.
 *
 * A peer that does send IKE from its new port is followed by the daemon, which then replaces the child SAs. The rules
 * name SPIs, so they do not hold up the new ones, even while no agent runs.
 */
import type { Table } from '../../linux/nftables.js';
import { versionOf } from '../../model/addresses.js';
import { probesPeer } from '../../model/connection-rules.js';
import { DROP, familyOf } from '../firewall/match.js';
import { daemonPorts } from './devices/ports.js';
import type { ActiveSa, Tunnel } from './engine.js';

export const MOVED_PEERS_TABLE = 'culvert_moved_peers';

/** ESP in UDP starts with its SPI. */
const SPI = '@th,64,32';

/** The table is changed this late at most, so that it costs a new tunnel nothing. */
const LONGEST_DELAY_MS = 10_000;

export interface MovedPeers {
  readonly table: Table;
  /** How long a change of the table may wait. */
  readonly delayMs: number;
}

/** Undefined if no peer is both behind NAT and probed. */
export function movedPeersTable(tunnels: readonly Tunnel[], activeSas: readonly ActiveSa[]): MovedPeers | undefined {
  const probed = tunnels.map(({ connection }) => connection).filter(({ dpd }) => probesPeer(dpd));
  const ids = new Set(probed.map(({ id }) => id));
  const watched = activeSas.filter(({ connectionId, peerBehindNat }) => peerBehindNat && ids.has(connectionId));
  if (watched.length === 0) return undefined;
  const setOf = (elements: readonly (string | number)[]): string => `{ ${[...new Set(elements)].sort().join(', ')} }`;
  const ports = setOf([4500, ...probed.flatMap(({ device }) => (device ? daemonPorts(device)[4500] : []))]);
  const spis = setOf(watched.map(({ spiIn }) => `0x${spiIn}`));
  const accepted = ([4, 6] as const).flatMap((version) => {
    const source = `${familyOf(version)} saddr . udp sport`;
    const known = watched
      .filter(({ peerAddress }) => versionOf(peerAddress) === version)
      .map(({ peerAddress, peerPort }) => `${peerAddress} . ${peerPort}`);
    return known.length > 0 ? `${source} ${setOf(known)} accept` : [];
  });
  const table = {
    input: { hook: 'type filter hook input priority -30', rules: [`udp dport ${ports} ${SPI} ${spis} goto check`] },
    check: { rules: [...accepted, DROP] },
  };
  return { table, delayMs: Math.min(LONGEST_DELAY_MS, ...probed.map(({ dpd }) => (1000 * dpd.interval) / 2)) };
}
