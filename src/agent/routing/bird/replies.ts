/** Parses what BIRD shows. Pure. */
import { isCidr } from '../../../model/addresses.js';

export interface SessionStatus {
  /** As `state` in the diagnostics. */
  readonly state: string;
  /** When the protocol last went up or down, in milliseconds since 1970. */
  readonly changedAt: number;
  readonly lastError: string | null;
  /** While the peer restarts gracefully, these are its stale routes. */
  readonly learned: number;
  readonly rejected: number;
  readonly advertised: number;
  /** Whether BIRD has stopped taking new prefixes: more accepted ones, or any at all. */
  readonly atImportLimit: boolean;
  readonly atReceiveLimit: boolean;
  /** Set while BIRD recovers from a crash, and the kernel still has the routes from before it. */
  readonly recovering: boolean;
}

const STATES: Readonly<Record<string, string>> = {
  Connect: 'connect',
  Active: 'active',
  OpenSent: 'open_sent',
  OpenConfirm: 'open_confirm',
  Established: 'established',
};

/** Takes the reply to `show protocols all`. Returns the BGP protocols by name. */
export function parseSessions(lines: readonly string[]): Map<string, SessionStatus> {
  const sessions = lines
    .join('\n')
    .split(/^(?=\S)/m)
    .flatMap((text) => {
      const [, name, since] = /^(\S+) +BGP +\S+ +\S+ +(\d+)/.exec(text) ?? [];
      return name ? [[name, parseSession(text, 1000 * Number(since))] as const] : [];
    });
  return new Map(sessions);
}

function parseSession(text: string, changedAt: number): SessionStatus {
  const field = (label: string): string | undefined => new RegExp(`^ +${label}: *(.*)$`, 'm').exec(text)?.[1]?.trim();
  const count = (kind: string): number => Number(new RegExp(`(\\d+) ${kind}`).exec(field('Routes') ?? '')?.[1] ?? 0);
  const state = STATES[field('BGP state') ?? ''] ?? 'idle';
  return {
    state,
    changedAt,
    lastError: state === 'established' ? null : (field('Last error') ?? null),
    learned: count('imported'),
    rejected: count('filtered'),
    advertised: count('exported'),
    atImportLimit: field('Import limit')?.includes('[HIT]') ?? false,
    atReceiveLimit: field('Receive limit')?.includes('[HIT]') ?? false,
    recovering: field('GR recovery') !== undefined,
  };
}

/** Takes the reply to `show bfd sessions`. Returns the addresses of the neighbours that are up. */
export function parseBfd(lines: readonly string[]): string[] {
  return lines.flatMap((line) => /^(\S+) +\S+ +Up /.exec(line)?.[1] ?? []);
}

/** Takes the reply to `show route`. */
export function parsePrefixes(lines: readonly string[]): string[] {
  return lines.flatMap((line) => /^\S+\/\d+/.exec(line) ?? []).filter(isCidr);
}
