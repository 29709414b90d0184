/** The daemon's SAs, as `whack --showstates` lists them. Pure. */

export interface Sa {
  readonly id: string;
  readonly conn: string;
  /** The daemon's name for how far it has come. */
  readonly step: string;
  readonly phase: 'connecting' | 'established' | 'ending';
  readonly child: boolean;
  /** Set for the child that traffic is sent through. */
  readonly carrying: boolean;
  /** The IKE SA of a child that is established. */
  readonly parent: string | undefined;
}

const LINE = /^(?:000 )?#(\d+): "([^"]+)"\S* (?:\S+ )??(?:STATE_)?([A-Z]\w+) \(([^)]*)\)(.*)$/gm;

export function parseSas(text: string): Sa[] {
  return [...text.matchAll(LINE)].map(([, id = '', conn = '', step = '', story = '', rest = '']) => ({
    id,
    conn,
    step,
    phase: /DELETE/.test(step) ? 'ending' : /\bestablished\b/i.test(story) ? 'established' : 'connecting',
    child: /CHILD|QUICK/.test(step),
    carrying: rest.includes('eroute owner;'),
    parent: /\b(?:IKE|ISAKMP) SA #(\d+)/.exec(rest)?.[1],
  }));
}

export function carryingConns(sas: readonly Sa[]): Set<string> {
  return new Set(sas.filter(({ carrying }) => carrying).map(({ conn }) => conn));
}

/** From `whack --status`. */
export function parseConnNames(text: string): Set<string> {
  return new Set([...text.matchAll(/^(?:000 )?"([^"]+)":/gm)].map(([, name = '']) => name));
}
