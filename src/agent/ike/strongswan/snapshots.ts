/** The daemon's SAs as a tenant is shown them. Pure. */
import type { ChildSaView, IkeSaView } from '../../../model/diagnostics.js';
import type { Message } from '../../../wire/vici/message.js';
import type { CountSa } from '../../telemetry/traffic.js';
import type { SaSnapshot } from '../engine.js';
import { connectionOf, type PlannedTunnel } from './plan.js';
import { type ChildSa, type IkeSa, isCarrying, missingPairs } from './sas.js';

type Facts = Readonly<Record<string, unknown>>;

export function snapshotOf(tunnel: PlannedTunnel, sas: readonly IkeSa[], attempted: boolean): SaSnapshot {
  const isOwn = (child: ChildSa): boolean => Object.hasOwn(tunnel.children, child.name) && isCarrying(child);
  const parents = sas.filter(
    (sa) => sa.phase === 'established' && !sa.renewing && (sa.name === tunnel.ike || sa.children.some(isOwn)),
  );
  const missing = new Set(missingPairs(tunnel, sas));
  return {
    engine: 'strongswan',
    connection: tunnel.connection,
    ikeSas: parents.map(ikeView),
    childSas: sas.flatMap((sa) => (sa.phase === 'established' ? sa.children.filter(isOwn) : [])).map(childView),
    pairsUp: tunnel.pairs.filter((pair) => !missing.has(pair)),
    attempted,
  };
}

/** Passes on the counters of every child in a listing or an event, wherever in the message it stands. */
export function countChildren(message: Message | Facts, count: CountSa): void {
  const { name, 'spi-in': spi } = message;
  if (typeof name === 'string' && typeof spi === 'string') {
    const [packets_in, packets_out, bytes_in, bytes_out] = ['packets-in', 'packets-out', 'bytes-in', 'bytes-out'].map(
      (key) => Number(message[key]) || 0,
    ) as [number, number, number, number];
    count(connectionOf(name), spi, { packets_in, packets_out, bytes_in, bytes_out });
    return;
  }
  for (const part of Object.values(message))
    if (typeof part === 'object' && part !== null && !Array.isArray(part)) countChildren(part as Facts, count);
}

function ikeView({ id, v1, facts }: IkeSa): IkeSaView {
  const ends = [
    ['gateway', 'nat-local'],
    ['peer', 'nat-remote'],
  ] as const;
  const behind_nat = ends.filter(([, key]) => facts[key] === 'yes').map(([end]) => end);
  return {
    id,
    version: v1 ? 'v1' : 'v2',
    local_address: textOf(facts, 'local-host') ?? '',
    peer_address: textOf(facts, 'remote-host') ?? '',
    ...negotiated(facts),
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

function negotiated(facts: Facts): Pick<ChildSaView, 'encryption' | 'hash' | 'group' | 'rekey_in'> {
  const rekey = textOf(facts, 'rekey-time') ?? textOf(facts, 'reauth-time');
  return {
    encryption: [textOf(facts, 'encr-alg'), textOf(facts, 'encr-keysize')].filter(Boolean).join('_') || null,
    hash: textOf(facts, 'integ-alg') ?? textOf(facts, 'prf-alg'),
    group: textOf(facts, 'dh-group'),
    rekey_in: rekey === null ? null : Math.max(Number(rekey) || 0, 0),
  };
}

function textOf(facts: Facts, key: string): string | null {
  const value = facts[key];
  return typeof value === 'string' ? value : null;
}
