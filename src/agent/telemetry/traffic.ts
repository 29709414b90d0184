/**
 * What each connection of a router has carried on this host. Daemons count for each SA and forget with it, so the
 * highest count seen of every SA is kept here, and on disk for the next agent.
 */

import { z } from 'zod';
import { NO_TRAFFIC, type Sample, type Traffic, traffic } from '../../model/diagnostics.js';
import type { GatewayFiles } from '../stage/gateway-files.js';

const FILE = 'traffic.json';

/** A listing can miss an SA, and an event can come late, so an SA counts as ended only after both of these. */
const ENDED = { misses: 3, afterMs: 30_000 } as const;
const HISTORY = { everyMs: 30_000, spanMs: 3_600_000 } as const;

const saved = z.record(z.string(), z.object({ since: z.number(), ended: traffic, sas: z.record(z.string(), traffic) }));

interface Account {
  readonly since: number;
  ended: Traffic;
  readonly sas: Map<string, { counts: Traffic; seenAt: number; misses: number }>;
  readonly history: { readonly at: number; readonly total: Traffic }[];
}

/** Says how much one SA of a connection has carried so far. */
export type CountSa = (connectionId: string, sa: string, counts: Partial<Traffic>) => void;

export class TrafficLedger {
  readonly #files: GatewayFiles;
  readonly #now: () => number;
  readonly #accounts = new Map<string, Account>();
  #loaded = false;
  #changed = false;

  constructor(files: GatewayFiles, now: () => number = Date.now) {
    this.#files = files;
    this.#now = now;
  }

  /** Keeps exactly the accounts of these connections. */
  async open(connectionIds: readonly string[]): Promise<void> {
    const earlier = this.#loaded ? {} : await this.#read();
    this.#loaded = true;
    const wanted = new Set(connectionIds);
    for (const id of this.#accounts.keys()) if (!wanted.has(id)) this.#accounts.delete(id);
    for (const id of connectionIds.filter((each) => !this.#accounts.has(each))) {
      const { since = this.#now(), ended = NO_TRAFFIC, sas = {} } = earlier[id] ?? {};
      const entries = Object.entries(sas).map(([sa, counts]) => [sa, { counts, seenAt: 0, misses: 0 }] as const);
      this.#accounts.set(id, { since, ended, sas: new Map(entries), history: [] });
    }
  }

  readonly count: CountSa = (connectionId, sa, counts) => {
    const account = this.#accounts.get(connectionId);
    const before = account?.sas.get(sa)?.counts ?? NO_TRAFFIC;
    const highest = combine(before, { ...NO_TRAFFIC, ...counts }, Math.max);
    account?.sas.set(sa, { counts: highest, seenAt: this.#now(), misses: 0 });
    this.#changed ||= !isSame(before, highest);
  };

  /** To be called when every SA that exists has just been counted. */
  endRound(): void {
    const now = this.#now();
    for (const account of this.#accounts.values()) {
      for (const [sa, entry] of account.sas) {
        entry.misses += 1;
        if (entry.misses <= ENDED.misses || now - entry.seenAt < ENDED.afterMs) continue;
        account.ended = add(account.ended, entry.counts);
        account.sas.delete(sa);
      }
      addSample(account, now);
    }
  }

  async save(): Promise<void> {
    if (!this.#changed) return;
    this.#changed = false;
    const accounts = [...this.#accounts].map(([id, { since, ended, sas }]) => [
      id,
      { since, ended, sas: Object.fromEntries([...sas].map(([sa, { counts }]) => [sa, counts])) },
    ]);
    await this.#files.write(FILE, JSON.stringify(Object.fromEntries(accounts))).catch((error) => {
      this.#changed = true;
      throw error;
    });
  }

  totalsOf(connectionId: string): Traffic & { counted_since: string; traffic_history: Sample[] } {
    const account = this.#accounts.get(connectionId);
    const iso = (time: number): string => new Date(time).toISOString();
    return {
      ...(account ? totalOf(account) : NO_TRAFFIC),
      counted_since: iso(account?.since ?? this.#now()),
      traffic_history: (account?.history ?? []).map(({ at, total }) => ({ at: iso(at), ...total })),
    };
  }

  /** Without the file, counting starts again. */
  #read(): Promise<z.output<typeof saved>> {
    return this.#files
      .read(FILE)
      .then((text = '{}') => saved.parse(JSON.parse(text)))
      .catch(() => ({}));
  }
}

function addSample(account: Account, now: number): void {
  const { history } = account;
  const [before, last] = [history.at(-2), history.at(-1)];
  if (last && now - last.at < HISTORY.everyMs) return;
  const total = totalOf(account);
  // A quiet stretch needs only its two ends.
  if (before && isSame(before.total, total)) history.pop();
  history.push({ at: now, total });
  while ((history[1]?.at ?? now) < now - HISTORY.spanMs) history.shift();
}

function totalOf({ ended, sas }: Account): Traffic {
  return [...sas.values()].reduce((sum, { counts }) => add(sum, counts), ended);
}

function combine(a: Traffic, b: Traffic, merge: (a: number, b: number) => number): Traffic {
  return {
    packets_in: merge(a.packets_in, b.packets_in),
    packets_out: merge(a.packets_out, b.packets_out),
    bytes_in: merge(a.bytes_in, b.bytes_in),
    bytes_out: merge(a.bytes_out, b.bytes_out),
  };
}

const add = (a: Traffic, b: Traffic): Traffic => combine(a, b, (x, y) => x + y);

function isSame(a: Traffic, b: Traffic): boolean {
  return Object.values(combine(a, b, (x, y) => x - y)).every((difference) => difference === 0);
}
