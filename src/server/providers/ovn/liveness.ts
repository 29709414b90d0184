/**
 * Which agents are alive, from how they acknowledge `nb_cfg`. It does no I/O.
 *
 * An agent is dead once it has left a ping unanswered for long enough. Pings count from when they show in the
 * southbound database, so while northd or the pinging server is away, nobody is asked and nobody dies.
 */
import type { Liveness } from '../../core/context.js';

interface PingState {
  acknowledged: number | undefined;
  heardAt: number;
  /** Since when it has owed an answer. */
  askedAt: number | undefined;
}

export function pingIntervalMs(agentDownTimeMs: number): number {
  return Math.max(Math.floor(agentDownTimeMs / 2000), 1) * 1000;
}

export class AgentLiveness {
  readonly #downTimeMs: number;
  readonly #liveness = new Map<string, PingState>();
  readonly #arrivals = new Set<string>();
  /** While the database is out of reach, the verdicts stand as they were then. */
  #disconnectedAt: number | undefined;

  constructor(agentDownTimeMs: number) {
    this.#downTimeMs = agentDownTimeMs;
  }

  /** `acknowledged` has every agent that is registered now. */
  observe(nbCfg: number, acknowledged: ReadonlyMap<string, number>, now: number): void {
    for (const [id, value] of acknowledged) {
      const state = this.#liveness.get(id);
      if (state?.acknowledged === value) continue;
      // At first sight, only one that is no more than a ping behind can be taken to have answered lately.
      const stale = !state && Math.abs(nbCfg - value) > 1;
      if (!stale && !this.of(id, now)?.alive) this.#arrivals.add(id);
      this.#liveness.set(id, { acknowledged: value, heardAt: stale ? 0 : now, askedAt: stale ? 0 : undefined });
    }
    for (const [id, state] of this.#liveness) {
      state.acknowledged = acknowledged.get(id);
      // A database that was restored counts from a lower number.
      if (state.acknowledged !== nbCfg) state.askedAt ??= now;
    }
  }

  setListening(listening: boolean, now: number): void {
    for (const [id, state] of this.#liveness) {
      if (listening && state.askedAt !== undefined && this.of(id, now)?.alive) state.askedAt = now;
    }
    this.#disconnectedAt = listening ? undefined : (this.#disconnectedAt ?? now);
  }

  of(id: string, now: number): Liveness | undefined {
    const state = this.#liveness.get(id);
    if (!state) return undefined;
    const at = this.#disconnectedAt ?? now;
    const timeoutMs = Math.max(this.#downTimeMs - pingIntervalMs(this.#downTimeMs), this.#downTimeMs / 2);
    const overdue = state.askedAt !== undefined && at - state.askedAt >= timeoutMs;
    return { alive: !overdue || at - state.heardAt < this.#downTimeMs, heardAt: state.heardAt };
  }

  /** The agents that are new or alive again. The caller deletes each one that it has dealt with. */
  get arrivals(): Set<string> {
    return this.#arrivals;
  }
}
