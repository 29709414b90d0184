/** A connection as its far end must be set up. "Own" is the far end's, and "remote" is Culvert's gateway's. */
import type { Proposal } from '../../model/algorithms.js';
import type { Policies } from '../../model/engines.js';
import type { Identity } from '../../model/identity.js';

type Policy = Proposal & { readonly lifetime_value: number };

export interface FarEnd {
  /** For naming things in a file. No text of the tenant's is in it. */
  readonly label: string;
  readonly ownAddress: string;
  readonly remoteAddress: string;
  readonly ownId: Identity;
  readonly remoteId: Identity;
  readonly ownCidrs: readonly string[];
  readonly remoteCidrs: readonly string[];
  /** Null for a caller who may not read it. */
  readonly psk: string | null;
  /** Set if the gateway never starts the tunnel. */
  readonly mustInitiate: boolean;
  readonly dpd: { readonly interval: number; readonly timeout: number } | null;
  readonly mtu: number;
  readonly ikepolicy: Policies['ikepolicy'] & Policy & { readonly phase1_negotiation_mode: string };
  readonly ipsecpolicy: Policies['ipsecpolicy'] & Policy;
}

export interface ConfigFile {
  readonly name: string;
  readonly content: string;
}

export const NO_KEY = 'Your role may not read the key; ask a member of the project for it.';

/** Text that means itself to a daemon and to a shell, between any quotes. */
export function isPlain(text: string): boolean {
  return /^[\w.@+/-]+$/.test(text) && !/^0[xs]/i.test(text);
}

export function isAggressive({ ikepolicy }: FarEnd): boolean {
  return ikepolicy.ike_version === 'v1' && ikepolicy.phase1_negotiation_mode === 'aggressive';
}

export function isTransport({ ipsecpolicy }: FarEnd): boolean {
  return ipsecpolicy.encapsulation_mode === 'transport';
}

export function pairsOf({ ownCidrs, remoteCidrs }: FarEnd): (readonly [own: string, remote: string])[] {
  return ownCidrs.flatMap((own) => remoteCidrs.map((remote) => [own, remote] as const));
}

/** Leaves out what is false, so that a line can have a condition. */
export function linesOf(...lines: readonly (string | false | null)[]): string {
  return `${lines.filter((line) => typeof line === 'string').join('\n')}\n`;
}
