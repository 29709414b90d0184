/**
 * A connection as seen from its far end, for the files that configure the peer. "Own" is the peer's side, and "remote"
 * is Culvert's gateway.
 */
import type { Policies } from '../../model/engines.js';
import type { Identity } from '../../model/identity.js';

export interface FarEnd extends Policies {
  /** Names the files and their sections. It holds no text from the tenant. */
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
}

export interface ConfigFile {
  readonly name: string;
  readonly content: string;
}

export const NO_KEY = 'Your role may not read the key; ask a member of the project for it.';

/** Whether the text needs no escaping or encoding for a daemon or a shell, between any quotes. */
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

/** Joins the lines, and leaves out `false` and `null`, so that a line can be conditional. */
export function linesOf(...lines: readonly (string | false | null)[]): string {
  return `${lines.filter((line) => typeof line === 'string').join('\n')}\n`;
}
