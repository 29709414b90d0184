/**
 * The packets and bytes that each connection of a gateway has carried on this host.
 *
 * A daemon counts for each SA, and its counters are lost with the SA. So the highest count seen for every SA is kept
 * here, and saved for the next agent. A connection's total is the sum over its SAs, ended ones included, and never
 * falls.
 */
import { z } from 'zod';
import { NO_TRAFFIC, type Sample, type Traffic, traffic } from '../../model/diagnostics.js';
import type { CountSa } from '../ike/engine.js';
import type { GatewayFiles } from '../stage/gateway-files.js';

const FILE = 'traffic.json';

/** A listing can miss an SA, and an event can come late, so an SA counts as ended only after both of these. */
const ENDED = { misses: 3, afterMs: 30_000 } as const;
const HISTORY = { everyMs: 30_000, spanMs: 3_600_000 } as const;

const saved = z.record(z.string(), z.object({ since: z.number(), ended: traffic, sas: z.record(z.string(), traffic) }));

interface Counters {
  readonly since: number;
  ended: Traffic;
  readonly sas: Map<string, { counts: Traffic; seenAt: number; misses: number }>;
  readonly history: { readonly at: number; readonly total: Traffic }[];
}

export class TrafficCounters {
  readonly #files: GatewayFiles;
  readonly #now: () => number;
  readonly #connections = new Map<string, Counters>();
  #loaded = false;
  #changed = false;

  constructor(files: GatewayFiles, now: () => number = Date.now) {
    this.#files = files;
    this.#now = now;
  }

  /** Keeps the counters of exactly these connections. The first call reads the saved ones. */
  async open(connectionIds: readonly string[]): Promise<void> {
    const earlier = this.#loaded ? {} : await this.#read();
    this.#loaded = true;
    const wanted = new Set(connectionIds);
    for (const id of this.#connections.keys()) if (!wanted.has(id)) this.#connections.delete(id);
    for (const id of connectionIds.filter((each) => !this.#connections.has(each))) {
      const { since = this.#now(), ended = NO_TRAFFIC, sas = {} } = earlier[id] ?? {};
      const entries = Object.entries(sas).map(([sa, counts]) => [sa, { counts, seenAt: 0, misses: 0 }] as const);
      this.#connections.set(id, { since, ended, sas: new Map(entries), history: [] });
    }
  }

  readonly count: CountSa = (connectionId, sa, counts) => {
    const counters = this.#connections.get(connectionId);
    const before = counters?.sas.get(sa)?.counts ?? NO_TRAFFIC;
    const highest = combine(before, { ...NO_TRAFFIC, ...counts }, Math.max);
    counters?.sas.set(sa, { counts: highest, seenAt: this.#now(), misses: 0 });
    this.#changed ||= !isSame(before, highest);
  };

  /**
   * Call it when every SA that exists has just been counted. It adds ended SAs to the totals, and samples the history.
   */
  endRound(): void {
    const now = this.#now();
    for (const counters of this.#connections.values()) {
      for (const [sa, entry] of counters.sas) {
        entry.misses += 1;
        if (entry.misses <= ENDED.misses || now - entry.seenAt < ENDED.afterMs) continue;
        counters.ended = add(counters.ended, entry.counts);
        counters.sas.delete(sa);
      }
      addSample(counters, now);
    }
  }

  async save(): Promise<void> {
    if (!this.#changed) return;
    this.#changed = false;
    const connections = [...this.#connections].map(([id, { since, ended, sas }]) => [
      id,
      { since, ended, sas: Object.fromEntries([...sas].map(([sa, { counts }]) => [sa, counts])) },
    ]);
    await this.#files.write(FILE, JSON.stringify(Object.fromEntries(connections))).catch((error) => {
      this.#changed = true;
      throw error;
    });
  }

  totalsOf(connectionId: string): Traffic & { counted_since: string; traffic_history: Sample[] } {
    const counters = this.#connections.get(connectionId);
    const iso = (time: number): string => new Date(time).toISOString();
    return {
      ...(counters ? totalOf(counters) : NO_TRAFFIC),
      counted_since: iso(counters?.since ?? this.#now()),
      traffic_history: (counters?.history ?? []).map(({ at, total }) => ({ at: iso(at), ...total })),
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

function addSample(counters: Counters, now: number): void {
  const { history } = counters;
  const [before, last] = [history.at(-2), history.at(-1)];
  if (last && now - last.at < HISTORY.everyMs) return;
  const total = totalOf(counters);
  // A period without traffic needs only its first and last sample.
  if (before && isSame(before.total, total)) history.pop();
  history.push({ at: now, total });
  while ((history[1]?.at ?? now) < now - HISTORY.spanMs) history.shift();
}

function totalOf({ ended, sas }: Counters): Traffic {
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
