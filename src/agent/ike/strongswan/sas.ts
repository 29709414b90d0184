/** Parses charon's list of SAs, and compares it with a plan. Pure. */
import { z } from 'zod';
import { between, contains, isAddress, isCidr, overlaps, type Range, rangeOf } from '../../../model/addresses.js';
import type { Message } from '../../../wire/vici/message.js';
import type { InstalledSa } from '../kernel-faults.js';
import { peerOfIke } from '../sa-names.js';
import { childServedBy, type Pair, type Plan, type PlannedTunnel } from './plan.js';

const stringList = z.array(z.string()).default([]);

const childSa = z.looseObject({
  name: z.string(),
  uniqueid: z.string(),
  state: z.string(),
  'spi-in': z.string().optional(),
  'local-ts': stringList,
  'remote-ts': stringList,
});

const ikeState = z.enum([
  'CREATED',
  'CONNECTING',
  'ESTABLISHED',
  'PASSIVE',
  'REKEYING',
  'REKEYED',
  'DELETING',
  'DESTROYING',
]);

const ikeSa = z.looseObject({
  uniqueid: z.string(),
  state: ikeState,
  version: z.string(),
  initiator: z.string().optional(),
  'responder-spi': z.string().default(''),
  'tasks-queued': stringList,
  'tasks-active': stringList,
  'child-sas': z.record(z.string(), childSa).default({}),
});

const ikeSasByName = z.record(z.string(), ikeSa);

export type ChildSa = z.output<typeof childSa>;

export interface IkeSa {
  readonly name: string;
  readonly id: string;
  readonly v1: boolean;
  readonly phase: 'connecting' | 'established' | 'ending';
  /**
   * Set while it is negotiated to replace an IKEv1 SA. It already has that one's children, so it counts as established.
   */
  readonly reauthenticating: boolean;
  readonly initiator: boolean;
  /** Whether the peer has ever answered. */
  readonly answered: boolean;
  readonly makingChild: boolean;
  /** The child SAs that are not being deleted. */
  readonly children: readonly ChildSa[];
  /** Every field that the daemon lists for it. */
  readonly fields: Readonly<Record<string, unknown>>;
}

const PHASES: Readonly<Record<string, IkeSa['phase']>> = {
  CREATED: 'connecting',
  CONNECTING: 'connecting',
  ESTABLISHED: 'established',
  REKEYING: 'established',
};

function isReauthenticating(sa: z.output<typeof ikeSa>): boolean {
  return sa.version === '1' && PHASES[sa.state] === 'connecting' && Object.keys(sa['child-sas']).length > 0;
}

export function parseSas(events: readonly Message[]): IkeSa[] {
  return events.flatMap((event) =>
    Object.entries(ikeSasByName.parse(event)).map(([name, sa]) => ({
      name,
      id: sa.uniqueid,
      v1: sa.version === '1',
      phase: isReauthenticating(sa) ? 'established' : (PHASES[sa.state] ?? 'ending'),
      reauthenticating: isReauthenticating(sa),
      initiator: sa.initiator === 'yes',
      answered: /[^0]/.test(sa['responder-spi']),
      makingChild: [...sa['tasks-queued'], ...sa['tasks-active']].some(
        (task) => task === 'CHILD_CREATE' || task === 'QUICK_MODE',
      ),
      children: Object.values(sa['child-sas']).filter((child) => !/^(DELET|DESTROY)/.test(child.state)),
      fields: sa,
    })),
  );
}

export function isCarrying({ state }: ChildSa): boolean {
  return ['INSTALLED', 'REKEYING', 'UPDATING'].includes(state);
}

/**
 * The subnet pairs that no SA carries. A peer may narrow a pair's selectors, and the pair still counts as carried. An
 * SA that was negotiated for another pair counts only if it contains the whole pair.
 */
export function missingPairs(tunnel: PlannedTunnel, sas: readonly IkeSa[]): Pair[] {
  const carriers = sas
    .filter((sa) => sa.phase === 'established')
    .flatMap((sa) => sa.children)
    .filter((child) => childServedBy(tunnel, child.name) && isCarrying(child))
    .map((child) => ({
      name: childServedBy(tunnel, child.name),
      local: child['local-ts'].flatMap(selectorRange),
      peer: child['remote-ts'].flatMap(selectorRange),
    }));
  return tunnel.pairs.filter((pair) => {
    const [local, peer] = [rangeOf(pair.local), rangeOf(pair.peer)];
    return !carriers.some((each) => {
      const fits = [pair.child, tunnel.combinedChild].includes(each.name) ? overlaps : contains;
      return each.local.some((range) => fits(range, local)) && each.peer.some((range) => fits(range, peer));
    });
  });
}

/** The children that carry the plan's tunnels. */
export function installedSas(plan: Plan, sas: readonly IkeSa[]): InstalledSa[] {
  const owners = new Map(plan.tunnels.flatMap((tunnel) => Object.keys(tunnel.children).map((name) => [name, tunnel])));
  return sas
    .flatMap((sa) => (sa.phase === 'established' ? sa.children.filter(isCarrying) : []))
    .flatMap((child) => {
      const [tunnel, spi] = [owners.get(child.name), child['spi-in']];
      if (!tunnel || !spi) return [];
      const [local, peer] = [child['local-ts'].flatMap(selectorRange), child['remote-ts'].flatMap(selectorRange)];
      return { tunnel, spis: [spi], local, peer };
    });
}

/** The SAs that were made for settings that no longer hold. */
export function outdated(plan: Plan, sas: readonly IkeSa[]): { ikes: IkeSa[]; children: ChildSa[] } {
  const peers = new Set([...plan.connections.keys()].map(peerOfIke));
  const wanted = new Set(plan.tunnels.flatMap((tunnel) => Object.keys(tunnel.children)));
  const isCurrent = (sa: IkeSa): boolean =>
    plan.connections.has(sa.name) ||
    // Its timers are out of date, but the peer has put another connection's child on it, and that must stay up.
    (peers.has(peerOfIke(sa.name)) && sa.children.some((child) => wanted.has(child.name)));
  // A request that has not been matched to a configuration yet has no name of ours.
  const ours = sas.filter((sa) => sa.name.startsWith('ike-'));
  return {
    ikes: ours.filter((sa) => !isCurrent(sa)),
    children: ours.filter(isCurrent).flatMap((sa) => sa.children.filter((child) => !wanted.has(child.name))),
  };
}

/**
 * The IKEv1 negotiations that these tunnels' peers have begun, and that have matched no configuration yet. In main mode
 * the daemon accepts a proposal and derives keys from the pre-shared key before it picks a configuration. A negotiation
 * that outlived a change would so succeed or fail by the old settings, under the name of the new ones.
 */
export function unmatchedMainModes(tunnels: readonly PlannedTunnel[], sas: readonly IkeSa[]): IkeSa[] {
  const addresses = new Set<unknown>(tunnels.map(({ peerAddress }) => peerAddress));
  return sas.filter((sa) => sa.v1 && !sa.name.startsWith('ike-') && addresses.has(sa.fields['remote-host']));
}

/** A selector is a CIDR or `first..last`, perhaps with `[protocol/port]` after it. */
function selectorRange(selector: string): Range[] {
  const [first = '', last = ''] = selector.replace(/\[.*/, '').split('..');
  if (isCidr(first)) return [rangeOf(first)];
  return isAddress(first) && isAddress(last) ? [between(first, last)] : [];
}
