/**
 * Answers the readers of the events feed, and holds those that wait.
 *
 * While any reader waits, the server looks at the database's counter ten times a second. That one statement serves all
 * of them, finds the changes of other servers too, and needs no broker. A wait ends only after such a look, so an empty
 * answer proves that the database was there and had nothing new.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Caller } from '../../model/caller.js';
import { ApiError } from '../../model/errors.js';
import type { ServerContext } from '../core/context.js';
import { type Audience, audienceOf } from './audience.js';
import { type Page, Tail } from './tail.js';

const POLL_MS = 100;
/**
 * Waits time out together, at this interval. Their readers then come back together, and one statement checks all their
 * tokens. That costs much less than a few requests at each poll.
 */
const SWEEP_MS = 500;
/** With this many readers waiting, those that come back are held this long, until the rest of their sweep is there too. */
const COALESCE = { waiters: 20, ms: 25 };

export interface Reading {
  readonly caller: Caller;
  /** Without it, the answer has only the present sequence number. */
  readonly after: number | undefined;
  readonly waitMs: number;
  /** Whether the client has gone away. */
  readonly isAbandoned: () => boolean;
}

interface Waiter {
  readonly audience: Audience;
  after: number;
  readonly deadline: number;
  readonly isAbandoned: () => boolean;
  /** `isOver` says that the reader is to be answered even if there is nothing for it. */
  readonly wake: (isOver: boolean) => void;
  readonly fail: (error: unknown) => void;
}

export class EventFeed {
  readonly #context: ServerContext;
  readonly #tail: Tail;
  readonly #waiters = new Set<Waiter>();
  #coalescing: Promise<void> | undefined;
  #polling = false;
  #sweptAt = 0;
  #stopped = false;

  constructor(context: ServerContext) {
    this.#context = context;
    this.#tail = new Tail(context.store);
  }

  /** How many readers wait now. */
  get waiting(): number {
    return this.#waiters.size;
  }

  get stopped(): boolean {
    return this.#stopped;
  }

  /** What a reader's request waits for before its token is checked. */
  coalesce(): Promise<void> | undefined {
    if (this.#waiters.size >= COALESCE.waiters)
      this.#coalescing ??= sleep(COALESCE.ms).finally(() => (this.#coalescing = undefined));
    return this.#coalescing;
  }

  async read({ caller, after, waitMs, isAbandoned }: Reading): Promise<Page> {
    const tail = this.#tail;
    const deadline = performance.now() + waitMs;
    // A reader that waits can start from the last poll, unless another server has told it of later events.
    if (after === undefined || waitMs === 0 || !this.#polling || !this.#canContinue(after)) await tail.refresh();
    const audience = audienceOf(this.#context, caller);
    let page = await this.#page(audience, after ?? tail.counter.last_sequence);
    if (after === undefined || waitMs === 0) return page;
    for (let isOver = false; page.events.length === 0 && !isOver && !this.#stopped; ) {
      const woken = await this.#wait({ audience, after: page.last, deadline, isAbandoned });
      page = await this.#page(audience, woken.after);
      isOver = woken.isOver;
    }
    return page;
  }

  /** Answers all who wait, and lets nobody wait from now on. */
  stop(): void {
    this.#stopped = true;
    for (const waiter of this.#waiters) waiter.wake(true);
  }

  #canContinue(after: number): boolean {
    const { closed, expired_sequence, last_sequence } = this.#tail.counter;
    return !closed && after >= expired_sequence && after <= last_sequence;
  }

  async #page(audience: Audience, after: number): Promise<Page> {
    const tail = this.#tail;
    if (tail.counter.closed) {
      throw new ApiError(
        'FeatureNotAvailable',
        'There are no events until the operator has upgraded every server; list the resources instead.',
      );
    }
    const page = this.#canContinue(after) && (tail.recent(audience, after) ?? (await tail.stored(audience, after)));
    if (page) return page;
    throw new ApiError(
      'EventsExpired',
      `The events after ${after} are not kept; ask without "after" for the present sequence, then list the resources again.`,
    );
  }

  /** Resolves with the sequence number up to which nothing was for the reader. */
  #wait(reader: Omit<Waiter, 'wake' | 'fail'>): Promise<{ after: number; isOver: boolean }> {
    return new Promise((resolve, reject) => {
      const waiter: Waiter = {
        ...reader,
        wake: (isOver) => this.#waiters.delete(waiter) && resolve({ after: waiter.after, isOver }),
        fail: (error) => this.#waiters.delete(waiter) && reject(error),
      };
      this.#waiters.add(waiter);
      if (!this.#polling) this.#pollSoon();
    });
  }

  #pollSoon(): void {
    this.#polling = true;
    setTimeout(() => void this.#poll(), POLL_MS).unref();
  }

  async #poll(): Promise<void> {
    try {
      if (this.#waiters.size > 0) await this.#tail.refresh();
      const now = performance.now();
      const sweeps = now - this.#sweptAt >= SWEEP_MS;
      if (sweeps) this.#sweptAt = now;
      for (const waiter of this.#waiters) {
        const isOver = sweeps && (waiter.deadline <= now + SWEEP_MS / 2 || waiter.isAbandoned());
        if (this.#hasNews(waiter) || isOver) waiter.wake(isOver);
      }
    } catch (error) {
      for (const waiter of this.#waiters) waiter.fail(error);
    }
    this.#polling = false;
    if (this.#waiters.size > 0) this.#pollSoon();
  }

  /** Moves the waiter on past the events of other projects. */
  #hasNews(waiter: Waiter): boolean {
    if (!this.#canContinue(waiter.after)) return true;
    if (waiter.after === this.#tail.counter.last_sequence) return false;
    const page = this.#tail.recent(waiter.audience, waiter.after);
    if (!page || page.events.length > 0) return true;
    waiter.after = page.last;
    return false;
  }
}
