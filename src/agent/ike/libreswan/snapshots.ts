/** Turns pluto's SAs into what a tenant is shown in a connection's diagnostics. Pure. */
import type { ChildSaView, IkeSaView } from '../../../model/diagnostics.js';
import type { SaSnapshot } from '../engine.js';
import type { PlannedTunnel } from './plan.js';
import { type Algorithms, addressesOf, parentsOf, type Sa } from './sas.js';

/** Reading the `negotiated` algorithms takes another command. Without them, the snapshot leaves the algorithms out. */
export function snapshotOf(
  tunnel: PlannedTunnel,
  sas: readonly Sa[],
  known: Pick<SaSnapshot, 'attempted' | 'rekeyRefusal'>,
  negotiated?: Algorithms,
): SaSnapshot {
  const byConn = new Map(sas.filter(({ carrying }) => carrying).map((sa) => [sa.conn, sa]));
  const parents = parentsOf(tunnel, sas);
  const ikeView = (sa: Sa): IkeSaView => {
    const { id, v1, conn, port, rekeyIn } = sa;
    const addresses = addressesOf(tunnel, sa);
    const [encryption = null, hash = null, group = null] = negotiated?.ike.get(conn)?.split('-') ?? [];
    return {
      id,
      version: v1 ? 'v1' : 'v2',
      local_address: addresses.local,
      peer_address: addresses.peer,
      encryption,
      hash,
      group,
      rekey_in: rekeyIn,
      additional_key_exchange: null,
      // The daemon does not list this, but with `ppk=insist` it makes no SA without one.
      ppk: tunnel.connection.ppk !== undefined,
      // IKE leaves port 500 only for a NAT.
      nat_detected: port !== 500,
      behind_nat: [],
    };
  };
  const childSas = tunnel.pairs.flatMap(({ conn, local, peer }): ChildSaView[] => {
    const sa = byConn.get(conn);
    if (!sa) return [];
    const addresses = addressesOf(tunnel, sa);
    const spiTo = (address: string): string => sa.spis.find(({ to }) => to === address)?.spi ?? '';
    const { protocol, algorithms = '', group } = negotiated?.child.get(conn) ?? {};
    const [first, second] = algorithms.split('-').map((name) => (name && name !== 'NONE' ? name : null));
    const parentsGroup = parents.map(ikeView)[0]?.group;
    return [
      {
        spi_in: spiTo(addresses.local),
        spi_out: spiTo(addresses.peer),
        local_cidrs: [local],
        peer_cidrs: [peer],
        encryption: (protocol === 'ESP' && first) || null,
        hash: (protocol === 'ESP' ? second : first) ?? null,
        group: (group === '<Phase1>' ? parentsGroup : group?.startsWith('<') ? null : group) ?? null,
        rekey_in: sa.rekeyIn,
      },
    ];
  });
  return {
    engine: 'libreswan',
    connection: tunnel.connection,
    ikeSas: parents.map(ikeView),
    childSas,
    pairsUp: tunnel.pairs.filter(({ conn }) => byConn.has(conn)),
    usesNextKey: tunnel.usesNextKey,
    ...known,
  };
}
