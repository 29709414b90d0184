/** Parses what `whack --showstates` and `whack --status` print. Pure. */
import { rangeOf } from '../../../model/addresses.js';
import { groupBy } from '../../../runtime/group-by.js';
import type { InstalledSa } from '../kernel-faults.js';
import { peerOfConn } from '../sa-names.js';
import type { Plan, PlannedTunnel } from './plan.js';

export interface Sa {
  readonly id: string;
  readonly conn: string;
  /** The daemon's name for the SA's state, such as `QUICK_I1`. */
  readonly step: string;
  readonly phase: 'connecting' | 'established' | 'ending';
  readonly v1: boolean;
  readonly child: boolean;
  /** Set for the child that traffic is sent through. */
  readonly carrying: boolean;
  /** The IKE SA of a child that is established. */
  readonly parent: string | undefined;
  /** The peer's UDP port. */
  readonly port: number;
  readonly rekeyIn: number | null;
  /** A child's SAs in the kernel, with SPIs of eight hex digits. */
  readonly spis: readonly { readonly spi: string; readonly to: string }[];
}

const LINE = /^(?:000 )?#(\d+): "([^"]+)"(\S*) (?:\S+ )??(?:STATE_)?([A-Z]\w+) \(([^)]*)\)(.*)$/gm;
const SPIS = /^(?:000 )?#(\d+): "[^"]+".*?( (?:esp|ah)[.:][\da-f]+@.*)$/gm;
const SPI = / (?:esp|ah)[.:]([\da-f]+)@\[?([\da-f.:]+)/g;

export function parseSas(text: string): Sa[] {
  const spis = groupBy([...text.matchAll(SPIS)], ([, id = '']) => id);
  return [...text.matchAll(LINE)].map(
    ([, id = '', conn = '', endpoint = '', step = '', description = '', rest = '']) => {
      const rekeyIn = /\b(?:REKEY|REPLACE) in (\d+)s/.exec(rest)?.[1];
      const phase = /DELETE/.test(step)
        ? 'ending'
        : /\bestablished\b/i.test(description)
          ? 'established'
          : 'connecting';
      const child = /CHILD|QUICK/.test(step);
      // From version 5 on, "eroute owner" is also said of a child that has only been asked for.
      const carrying = child && phase === 'established' && /\b(newest|eroute owner);/.test(rest);
      return {
        id,
        conn,
        step,
        phase,
        v1: /MAIN|AGGR|QUICK/.test(step),
        child,
        carrying,
        parent: /\b(?:IKE|ISAKMP) SA #(\d+)/.exec(rest)?.[1],
        port: Number(/:(\d+)/.exec(endpoint)?.[1] ?? 500),
        rekeyIn: rekeyIn ? Number(rekeyIn) : null,
        spis: [...(spis.get(id)?.[0]?.[2] ?? '').matchAll(SPI)].map(([, spi = '', to = '']) => ({
          spi: spi.padStart(8, '0'),
          to,
        })),
      };
    },
  );
}

export function carryingConns(sas: readonly Sa[]): Set<string> {
  return new Set(sas.filter(({ carrying }) => carrying).map(({ conn }) => conn));
}

/** The children that carry the plan's tunnels. */
export function installedSas(plan: Plan, sas: readonly Sa[]): InstalledSa[] {
  const owners = new Map(plan.tunnels.flatMap((tunnel) => tunnel.pairs.map((pair) => [pair.conn, { tunnel, pair }])));
  return sas.flatMap(({ conn, carrying, spis }) => {
    const owner = owners.get(conn);
    if (!owner || !carrying || spis.length === 0) return [];
    const { tunnel, pair } = owner;
    return { tunnel, spis: spis.map(({ spi }) => spi), local: [rangeOf(pair.local)], peer: [rangeOf(pair.peer)] };
  });
}

/** The established IKE SAs with the tunnel's peer. */
export function parentsOf({ pairs }: PlannedTunnel, sas: readonly Sa[]): Sa[] {
  const peers = new Set(pairs.map(({ conn }) => peerOfConn(conn)));
  return sas.filter((sa) => !sa.child && sa.phase === 'established' && peers.has(peerOfConn(sa.conn)));
}

export interface Status {
  readonly conns: Set<string>;
  readonly majorVersion: number;
}

/** From `whack --status`. */
export function parseStatus(text: string): Status {
  return {
    conns: new Set([...text.matchAll(/^(?:000 )?"([^"]+)":/gm)].map(([, name = '']) => name)),
    majorVersion: Number(/pluto_version=\D*(\d+)/.exec(text)?.[1]),
  };
}

/** The algorithms of each conn's newest SAs. */
export interface Algorithms {
  readonly ike: ReadonlyMap<string, string>;
  readonly child: ReadonlyMap<string, Readonly<Record<'protocol' | 'algorithms' | 'group', string>>>;
}

/** From `whack --status`. */
export function parseAlgorithms(text: string): Algorithms {
  const ike = text.matchAll(/"([^"]+)": +IKE\w* algorithm newest: (\S+)/g);
  const child = text.matchAll(/"([^"]+)": +(ESP|AH) algorithm newest: (\S+); pfsgroup=(\S+)/g);
  return {
    ike: new Map([...ike].map(([, conn = '', algorithms = '']) => [conn, algorithms])),
    child: new Map(
      [...child].map(([, conn = '', protocol = '', algorithms = '', group = '']) => [
        conn,
        { protocol, algorithms, group },
      ]),
    ),
  };
}
