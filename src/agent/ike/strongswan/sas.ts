/** Parses charon's list of SAs, and compares it with a plan. Pure. */
import { z } from 'zod';
import { contains, overlaps, type Range, rangeOf } from '../../../model/addresses.js';
import { selectorRange } from '../../../model/narrowing.js';
import { memoize } from '../../../runtime/memoize.js';
import type { Message } from '../../../wire/vici/message.js';
import type { SubnetPair } from '../engine.js';
import type { InstalledSa } from '../kernel-faults.js';
import { connectionIdOfChild, peerOfIke, withoutPfsIndex } from '../sa-names.js';
import type { LiveChild, Pair } from './children.js';
import type { Plan, PlannedTunnel } from './plan.js';

const stringList = z.array(z.string()).default([]);

const childSa = z.looseObject({
  name: z.string().transform(withoutPfsIndex),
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

export function isOwnChild({ children, inherited, copies }: PlannedTunnel, name: string): boolean {
  return Object.hasOwn(children, name) || inherited.includes(name) || Boolean(copies?.has(name));
}

/** The child SAs that carry traffic. Given a tunnel, only those of its present settings. */
export function activeChildren(sas: readonly IkeSa[], tunnel?: PlannedTunnel): { sa: IkeSa; child: ChildSa }[] {
  const active: { sa: IkeSa; child: ChildSa }[] = [];
  for (const sa of sas)
    for (const child of sa.phase === 'established' ? sa.children : [])
      if ((!tunnel || isOwnChild(tunnel, child.name)) && isCarrying(child)) active.push({ sa, child });
  return active;
}

export function liveChildren(sas: readonly IkeSa[]): LiveChild[] {
  return activeChildren(sas).map(({ sa, child }) => ({
    name: child.name,
    ike: sa.name,
    local: child['local-ts'],
    peer: child['remote-ts'],
  }));
}

interface Ranges {
  readonly local: Range[];
  readonly peer: Range[];
}

/** One step asks for them many times. */
const parsedRanges = new WeakMap<ChildSa, Ranges>();

function rangesOf(child: ChildSa): Ranges {
  const ranges = parsedRanges.get(child) ?? {
    local: child['local-ts'].flatMap(selectorRange),
    peer: child['remote-ts'].flatMap(selectorRange),
  };
  parsedRanges.set(child, ranges);
  return ranges;
}

/** Whether the SA carries any of the pair's traffic. */
export function touches(child: ChildSa, pair: SubnetPair): boolean {
  const ranges = rangesOf(child);
  return (['local', 'peer'] as const).every((side) =>
    ranges[side].some((range) => overlaps(range, rangeOf(pair[side]))),
  );
}

/**
 * The subnet pairs that no SA carries. A peer may narrow a pair's selectors, and the pair still counts as carried. An
 * SA that was negotiated for another pair counts only if it contains the whole pair.
 */
export function missingPairs(tunnel: PlannedTunnel, sas: readonly IkeSa[]): readonly Pair[] {
  const active = activeChildren(sas, tunnel).map(({ child }) => ({
    name: tunnel.copies?.get(child.name) ?? child.name,
    ...rangesOf(child),
  }));
  if (active.length === 0) return tunnel.pairs;
  const rangeOfCidr = memoize(rangeOf);
  const activeFrom = memoize((cidr) =>
    active.filter(({ local }) => local.some((range) => overlaps(range, rangeOfCidr(cidr)))),
  );
  return tunnel.pairs.filter((pair) => {
    const [local, peer] = [rangeOfCidr(pair.local), rangeOfCidr(pair.peer)];
    return !activeFrom(pair.local).some((each) => {
      const fits = each.name === pair.child || each.name === pair.combined ? overlaps : contains;
      return each.peer.some((range) => fits(range, peer)) && each.local.some((range) => fits(range, local));
    });
  });
}

/** The tunnel with the key whose SAs carry it. */
export function withKeyInUse(tunnel: PlannedTunnel, sas: readonly IkeSa[]): PlannedTunnel {
  const { otherKey } = tunnel;
  return otherKey && missingPairs(otherKey, sas).length < missingPairs(tunnel, sas).length ? otherKey : tunnel;
}

/** The children that carry the plan's tunnels. */
export function installedSas(plan: Plan, sas: readonly IkeSa[]): InstalledSa[] {
  return plan.tunnels.flatMap((tunnel) =>
    activeChildren(sas, withKeyInUse(tunnel, sas)).flatMap(({ child }) => {
      const spi = child['spi-in'];
      return spi ? { tunnel, spis: [spi], ...rangesOf(child) } : [];
    }),
  );
}

/** The SAs that were made for settings that no longer hold. `spared` are the ids of children that stay all the same. */
export function outdated(
  plan: Plan,
  sas: readonly IkeSa[],
  spared: ReadonlySet<string>,
): { ikes: IkeSa[]; children: ChildSa[] } {
  const peers = new Set([...plan.connections.keys()].map(peerOfIke));
  const isNeeded = (tunnel: PlannedTunnel): boolean => missingPairs({ ...tunnel, inherited: [] }, sas).length > 0;
  const inherited = new Set(
    plan.tunnels.flatMap((tunnel) => (tunnel.inherited.length > 0 && isNeeded(tunnel) ? tunnel.inherited : [])),
  );
  const planned = new Map(plan.tunnels.map(({ connection, children }) => [connection.id, children]));
  const isWanted = (name: string): boolean =>
    inherited.has(name) || Object.hasOwn(planned.get(connectionIdOfChild(name)) ?? {}, name);
  const stays = (sa: IkeSa, child: ChildSa): boolean =>
    // The IKE SA's timers may be out of date, as those of another connection to the peer or of an earlier release.
    spared.has(child.uniqueid) || (isWanted(child.name) && peers.has(peerOfIke(sa.name)));
  const isCurrent = (sa: IkeSa): boolean =>
    plan.connections.has(sa.name) || sa.children.some((child) => stays(sa, child));
  // A request that has not been matched to a configuration yet has no name of ours.
  const ours = sas.filter((sa) => sa.name.startsWith('ike-'));
  return {
    ikes: ours.filter((sa) => !isCurrent(sa)),
    children: ours.filter(isCurrent).flatMap((sa) => sa.children.filter((child) => !stays(sa, child))),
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
