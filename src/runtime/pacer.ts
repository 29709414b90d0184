/**
 * Keeps one source of work from taking the event loop that several share.
 *
 * Each source has a leaky bucket. The time for which the loop is busy is charged to the sources that have work running,
 * and each bucket drains at a fixed share of the clock. A source whose bucket is high is heavy, and any other is
 * light. While a light source has had work lately, a heavy one runs one piece of work at a time, and pauses in between.
 * So it gets its share and no more, and the others mostly find the loop idle. A source that is alone, or only among
 * other heavy ones, is never held.
 */
import { RecentMap } from './recent-map.js';

/** In ms of the loop's time. A source is heavy above `heavy` and pauses above `pause`; its bucket is full at `most`. */
export const LEVEL = { heavy: 500, pause: 1000, most: 1400 } as const;
/** How long after a light source's work the heavy ones are still held. */
export const CONTENTION_MS = 1000;
/** Work that runs longer than this waits for something else, so the loop's time from then on is not its own. */
const CHARGED_MS = 1000;
/** The time over which a source's recent use fades. */
const RECENT_MS = 500;
const RECHECK_MS = 50;
const MAX_SOURCES = 10_000;

export interface Clock {
  now(): number;
  /** For how long the event loop has been busy, in all. */
  busy(): number;
}

const LOOP_CLOCK: Clock = {
  now: () => performance.now(),
  busy: () => performance.now() - performance.nodeTiming.idleTime,
};

interface Source {
  level: number;
  /** What it has been charged lately, fading. */
  recent: number;
  /** The time as of which those two hold. */
  at: number;
  /** Oldest first. */
  readonly running: Set<{ readonly startedAt: number }>;
  readonly waiting: (() => void)[];
  timer?: NodeJS.Timeout | undefined;
}

export class Pacer {
  readonly #share: number;
  readonly #clock: Clock;
  readonly #onHeld: () => void;
  readonly #sources = new RecentMap<Source>(MAX_SOURCES);
  readonly #busy = new Set<Source>();
  /** The last two light sources that had work, the later first. Two are kept because a source must ignore itself. */
  #light: readonly { readonly source: Source; at: number }[] = [];
  #charged = { at: 0, busy: 0 };

  /** A `share` of 1 holds nothing. `onHeld` is called for each piece of work that must wait. */
  constructor(share: number, onHeld: () => void, clock: Clock = LOOP_CLOCK) {
    this.#share = share;
    this.#onHeld = onHeld;
    this.#clock = clock;
  }

  /** `extraMs` is charged besides, for work that is done in another process. */
  async run<T>(name: string, work: () => Promise<T>, extraMs = 0): Promise<T> {
    if (this.#share >= 1) return work();
    const source = this.#sourceOf(name);
    const piece = { startedAt: 0 };
    const start = (): void => {
      piece.startedAt = this.#charged.at;
      source.level = Math.min(source.level + extraMs, LEVEL.most);
      source.running.add(piece);
      this.#busy.add(source);
    };
    this.#charge();
    if (source.waiting.length === 0 && this.#holdMs(source) === 0) start();
    else {
      this.#onHeld();
      await new Promise<void>((resolve) => {
        source.waiting.push(() => resolve(start()));
        this.#release(source);
      });
    }
    try {
      return await work();
    } finally {
      this.#charge();
      source.running.delete(piece);
      if (source.running.size === 0) this.#busy.delete(source);
      this.#release(source);
    }
  }

  #sourceOf(name: string): Source {
    const known = this.#sources.get(name);
    if (known) return known;
    const source = { level: 0, recent: 0, at: 0, running: new Set<never>(), waiting: [] };
    this.#sources.set(name, source);
    return source;
  }

  /**
   * Shares out the loop's time since the last call. Which source has used it is not known, and one that only waits
   * behind another must not seem heavy for that. So nearly all goes to the one that has used most lately. If that is
   * wrong, it is held, and the other is then seen alone.
   */
  #charge(): void {
    const [at, busy] = [this.#clock.now(), this.#clock.busy()];
    const spentMs = Math.min(busy - this.#charged.busy, CHARGED_MS);
    let weights = 0;
    for (const source of this.#busy) weights += weightOf(source);
    this.#charged = { at, busy };
    for (const source of this.#busy) {
      const ownMs = (spentMs * weightOf(source)) / weights;
      this.#age(source);
      source.level = Math.min(source.level + ownMs, LEVEL.most);
      source.recent += ownMs;
      if (source.level <= LEVEL.heavy) this.#noteLight(source, at);
      for (const piece of source.running) {
        if (at - piece.startedAt < CHARGED_MS) break;
        source.running.delete(piece);
      }
      if (source.running.size === 0) this.#busy.delete(source);
    }
  }

  #age(source: Source): void {
    const elapsedMs = this.#charged.at - source.at;
    source.level = Math.max(source.level - elapsedMs * this.#share, 0);
    source.recent *= Math.exp(-elapsedMs / RECENT_MS);
    source.at = this.#charged.at;
  }

  #noteLight(source: Source, at: number): void {
    const [last] = this.#light;
    if (last?.source === source) last.at = at;
    else this.#light = last ? [{ source, at }, last] : [{ source, at }];
  }

  /** How long the source is to wait before it asks again; 0 if it may start. */
  #holdMs(source: Source): number {
    this.#age(source);
    const { level, at: now } = source;
    if (level <= LEVEL.heavy) return 0;
    if (!this.#light.some((each) => each.source !== source && now - each.at < CONTENTION_MS)) return 0;
    if (source.running.size > 0) return RECHECK_MS;
    return level > LEVEL.pause ? Math.min(Math.ceil((level - LEVEL.pause) / this.#share), RECHECK_MS) : 0;
  }

  #release(source: Source): void {
    while (source.waiting.length > 0) {
      clearTimeout(source.timer);
      const holdMs = this.#holdMs(source);
      if (holdMs === 0) {
        source.waiting.shift()?.();
        continue;
      }
      source.timer = setTimeout(() => {
        this.#charge();
        this.#release(source);
      }, holdMs);
      return;
    }
  }
}

function weightOf({ recent, running }: Source): number {
  return running.size * (recent + 1) ** 2;
}
