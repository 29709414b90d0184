/** Turns charon's SAs into what a tenant is shown in a connection's diagnostics. Pure. */
import type { Verdict } from '../../../ipsec/pki/trust.js';
import type { ChildSaView, IkeSaView } from '../../../model/diagnostics.js';
import type { SaSnapshot } from '../engine.js';
import type { PlannedTunnel } from './plan.js';
import { activeChildren, type ChildSa, type IkeSa, missingPairs, withKeyInUse } from './sas.js';

type Fields = Readonly<Record<string, unknown>>;

export function snapshotOf(
  planned: PlannedTunnel,
  sas: readonly IkeSa[],
  known: Pick<SaSnapshot, 'attempted' | 'rekeyRefusal'>,
  verdicts?: ReadonlyMap<string, Verdict>,
): SaSnapshot {
  const tunnel = withKeyInUse(planned, sas);
  const active = activeChildren(sas, tunnel);
  const isParent = (sa: IkeSa): boolean => sa.name === tunnel.ike || active.some((each) => each.sa === sa);
  const missing = new Set(missingPairs(tunnel, sas));
  const parents = sas.filter((sa) => sa.phase === 'established' && !sa.reauthenticating && isParent(sa));
  return {
    engine: 'strongswan',
    connection: tunnel.connection,
    ikeSas: parents.map(ikeView),
    peerChain: parents.map(({ id }) => verdicts?.get(id)?.path).findLast(Boolean),
    childSas: active.map(({ child }) => childView(child)),
    pairsUp: tunnel.pairs.filter((pair) => !missing.has(pair)),
    usesNextKey: tunnel.usesNextKey,
    ...known,
  };
}

function ikeView({ id, v1, fields }: IkeSa): IkeSaView {
  const ends = [
    ['gateway', 'nat-local'],
    ['peer', 'nat-remote'],
  ] as const;
  const behind_nat = ends.filter(([, key]) => fields[key] === 'yes').map(([end]) => end);
  return {
    id,
    version: v1 ? 'v1' : 'v2',
    local_address: textOf(fields, 'local-host') ?? '',
    peer_address: textOf(fields, 'remote-host') ?? '',
    ...negotiated(fields),
    additional_key_exchange: textOf(fields, 'ake1'),
    ppk: fields.ppk === 'yes',
    nat_detected: behind_nat.length > 0,
    behind_nat,
  };
}

function childView(child: ChildSa): ChildSaView {
  return {
    spi_in: textOf(child, 'spi-in') ?? '',
    spi_out: textOf(child, 'spi-out') ?? '',
    local_cidrs: child['local-ts'],
    peer_cidrs: child['remote-ts'],
    ...negotiated(child),
  };
}

function negotiated(fields: Fields): Pick<ChildSaView, 'encryption' | 'hash' | 'group' | 'rekey_in'> {
  const rekey = textOf(fields, 'rekey-time') ?? textOf(fields, 'reauth-time');
  return {
    encryption: [textOf(fields, 'encr-alg'), textOf(fields, 'encr-keysize')].filter(Boolean).join('_') || null,
    hash: textOf(fields, 'integ-alg') ?? textOf(fields, 'prf-alg'),
    group: textOf(fields, 'dh-group'),
    rekey_in: rekey === null ? null : Math.max(Number(rekey) || 0, 0),
  };
}

function textOf(fields: Fields, key: string): string | null {
  const value = fields[key];
  return typeof value === 'string' ? value : null;
}
