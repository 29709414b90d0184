/**
 * Each project's share of the API.
 *
 * A request passes three limits, and each counts only the requests of its own project: their rate, how many are open,
 * and how much of the event loop they use. The first two can refuse it with 429. The last only makes it wait.
 */
import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { ApiError } from '../../model/errors.js';
import { FairQueue } from '../../runtime/fair-queue.js';
import { type Limit, limitedRequests } from '../../runtime/metrics.js';
import { Pacer } from '../../runtime/pacer.js';
import { RecentMap } from '../../runtime/recent-map.js';
import type { ServerContext } from '../core/context.js';

/** A request is open until its answer has been written, so this also bounds what a client that does not read can pin. */
export const MAX_OPEN = 32;
export const MAX_WAITING = 1000;
const MAX_WAIT_MS = 30_000;
/** A project that has been quiet may send at once what its rate allows in this time. */
const BURST_MS = 5000;
const MAX_PROJECTS = 10_000;

export class TooManyRequests extends ApiError {
  readonly retryAfterMs: number;

  constructor(message: string, retryAfterMs: number) {
    super('TooManyRequests', message);
    this.retryAfterMs = retryAfterMs;
  }
}

interface Project {
  /** When the bucket of its rate will be empty. */
  clearAt: number;
  readonly open: FairQueue;
}

export class Shares {
  readonly #rate: number;
  readonly #now: () => number;
  readonly #projects = new RecentMap<Project>(MAX_PROJECTS);
  readonly #pacer: Pacer;
  /** What to call when each socket closes. Of pipelined requests, Node emits `close` only on the current response. */
  readonly #onClose = new WeakMap<Socket, Set<() => void>>();

  constructor({ settings, now }: Pick<ServerContext, 'settings' | 'now'>) {
    this.#rate = settings.apiRateLimit ?? 0;
    this.#now = now;
    this.#pacer = new Pacer((settings.apiSharePercent ?? 100) / 100, () => note('share'));
  }

  /** Counts a request, or refuses it. One that is refused does not count. */
  checkRate(projectId: string): void {
    if (this.#rate === 0) return;
    const [project, now, stepMs] = [this.#projectOf(projectId), this.#now(), 1000 / this.#rate];
    // The upper bound is for a clock that was set back.
    const usedMs = Math.min(Math.max(project.clearAt - now, 0), BURST_MS);
    const waitMs = usedMs + stepMs - BURST_MS;
    project.clearAt = now + usedMs + (waitMs > 0 ? 0 : stepMs);
    if (waitMs <= 0) return;
    note('rate');
    throw new TooManyRequests(
      `The project is over its rate limit of ${this.#rate} a second; try again shortly.`,
      waitMs,
    );
  }

  /**
   * Waits for one of the project's `MAX_OPEN` places. The request keeps it until its answer is written or its client has
   * gone. Work that is given to the returned function keeps it too, so a client cannot free a place by hanging up.
   */
  async open(projectId: string, response: ServerResponse): Promise<<T>(work: () => Promise<T>) => Promise<T>> {
    const { open } = this.#projectOf(projectId);
    const waiting = open.enter(projectId);
    if (waiting) await waiting;
    let holds = 1;
    const release = (): void => void (--holds === 0 && open.leave(projectId));
    this.#whenClosed(response, release);
    return async (work) => {
      if (holds === 0) throw new ApiError('HTTPBadRequest', 'The client has gone away.');
      holds++;
      try {
        return await work();
      } finally {
        release();
      }
    };
  }

  /** Runs `work` when it is the project's turn. `extraMs` stands for what it costs elsewhere, as in an agent. */
  inTurn<T>(projectId: string, work: () => Promise<T>, extraMs?: number): Promise<T> {
    return this.#pacer.run(projectId, work, extraMs);
  }

  #whenClosed(response: ServerResponse, act: () => void): void {
    const { socket } = response.req;
    if (socket.destroyed) {
      act();
      return;
    }
    const acts = this.#onClose.get(socket) ?? this.#watch(socket);
    acts.add(act);
    response.on('close', () => acts.delete(act) && act());
  }

  #watch(socket: Socket): Set<() => void> {
    const acts = new Set<() => void>();
    this.#onClose.set(socket, acts);
    socket.once('close', () => {
      for (const act of acts) if (acts.delete(act)) act();
    });
    return acts;
  }

  #projectOf(id: string): Project {
    const known = this.#projects.get(id);
    if (known) return known;
    const project = { clearAt: 0, open: new FairQueue(MAX_OPEN, MAX_WAITING, tooManyOpen, { maxWaitMs: MAX_WAIT_MS }) };
    this.#projects.set(id, project);
    return project;
  }
}

function tooManyOpen(): TooManyRequests {
  note('backlog');
  return new TooManyRequests('Too many requests of this project are waiting; try again shortly.', 1000);
}

function note(limit: Limit): void {
  limitedRequests.publish(limit);
}
