/** The daemon's SAs, as `whack --showstates` lists them. Pure. */

export interface Sa {
  readonly id: string;
  readonly conn: string;
  /** The daemon's name for how far it has come. */
  readonly step: string;
  readonly phase: 'connecting' | 'established' | 'ending';
  readonly v1: boolean;
  readonly child: boolean;
  /** Set for the child that traffic is sent through. */
  readonly carrying: boolean;
  /** The IKE SA of a child that is established. */
  readonly parent: string | undefined;
}

const LINE = /^(?:000 )?#(\d+): "([^"]+)"\S* (?:\S+ )??(?:STATE_)?([A-Z]\w+) \(([^)]*)\)(.*)$/gm;

export function parseSas(text: string): Sa[] {
  return [...text.matchAll(LINE)].map(([, id = '', conn = '', step = '', story = '', rest = '']) => {
    const phase = /DELETE/.test(step) ? 'ending' : /\bestablished\b/i.test(story) ? 'established' : 'connecting';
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
    };
  });
}

export function carryingConns(sas: readonly Sa[]): Set<string> {
  return new Set(sas.filter(({ carrying }) => carrying).map(({ conn }) => conn));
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
