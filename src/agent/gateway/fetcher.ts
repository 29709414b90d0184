/**
 * Gets one gateway's spec from the server: by a fetch after each hint, which is retried until the server answers, or
 * from the answer to a periodic comparison.
 *
 * An older spec must never follow a newer one. Fetches run one at a time, so they are in order. A comparison runs
 * beside them, so that it delays no hint. If the two overlap, either may have the older spec, so the comparison's
 * answer is dropped and the spec is fetched once more.
 */
import { type Compared, specDigest } from '../../contract/comparison.js';
import type { GatewaySpec } from '../../contract/gateway-spec.js';
import { anySpec, readAnySpec } from '../../contract/spec-v1.js';
import type { Log } from '../../runtime/log.js';
import { Loop } from '../../runtime/loop.js';
import { within } from '../../runtime/wait.js';
import type { Turn } from '../upstream/call-queue.js';
import { RETRY_SERVER_MS } from './reporter.js';

/** A disk that hangs must not hold up a comparison. The server then sends the whole spec. */
const SAVED_TIMEOUT_MS = 1000;

export interface FetcherContext {
  readonly fetch: (turn: Turn) => Promise<GatewaySpec | null>;
  /** The spec that an earlier agent has left, which need not be fetched if the server has the same. */
  readonly saved: () => Promise<GatewaySpec | undefined>;
  /** Gets every answer. Null means that the gateway is gone, or is on another host. */
  readonly onAnswer: (spec: GatewaySpec | null) => void;
  readonly onFailure: () => void;
  readonly log: Log;
}

/** One gateway's part in a comparison. */
export interface SpecComparison {
  /** Of the spec that the agent has. */
  readonly digest: string | null;
  /** Must be called once: with the server's answer, or without if there was none. */
  readonly finish: (answer?: Compared) => void;
}

/** A fetch that is due and has not begun. */
interface PendingFetch {
  /** The newest revision that a hint has named, or Infinity if the spec is to be fetched in any case. */
  readonly revision: number;
  /** Whether it follows a hint, and not only the periodic check. */
  readonly urgent: boolean;
}

export class Fetcher {
  readonly #context: FetcherContext;
  readonly #loop: Loop;
  #pending: PendingFetch | undefined;
  /** The server's last answer, and its digest once that has been needed. */
  #held: { readonly spec: GatewaySpec | null; digest?: string } | undefined;
  #fetching = false;
  #comparison: 'none' | 'alone' | 'overlaps a fetch' = 'none';

  constructor(context: FetcherContext) {
    this.#context = context;
    const { log } = context;
    this.#loop = new Loop({ task: 'fetch the router', log, retryMs: RETRY_SERVER_MS, run: () => this.#fetch() });
  }

  /** Whether no answer is awaited. */
  get idle(): boolean {
    return !this.#pending && !this.#fetching && this.#comparison === 'none';
  }

  /** Of the server's last answer. Undefined unless that was a spec. */
  get digest(): string | undefined {
    const held = this.#held;
    if (held?.spec) held.digest ??= specDigest(held.spec);
    return held?.digest;
  }

  hint(revision: number = Number.POSITIVE_INFINITY): void {
    this.#addPending(revision, true);
    this.#loop.wake();
  }

  /** Fetches the spec although no change is known, so urgent calls go first. */
  fetchAgain(): void {
    this.#addPending(Number.POSITIVE_INFINITY, false);
    this.#loop.wake();
  }

  /** Comparisons must not overlap each other. */
  async beginComparison(): Promise<SpecComparison> {
    const saved = this.#held
      ? undefined
      : await within('the saved spec', SAVED_TIMEOUT_MS, this.#context.saved()).catch(() => undefined);
    const own = this.#held ? this.#held.spec : saved;
    const digest = this.digest ?? (own ? specDigest(own) : null);
    this.#comparison = this.idle ? 'alone' : 'overlaps a fetch';
    const finish = (answer?: Compared): void => {
      const ranAlone = this.#comparison === 'alone';
      this.#comparison = 'none';
      if (!answer) return;
      const spec = ranAlone && this.idle ? specIn(answer, own, digest) : undefined;
      if (spec === undefined) this.fetchAgain();
      else this.#take(spec, answer.kind === 'present' && answer.spec_digest === digest ? digest : undefined);
    };
    return { digest, finish };
  }

  stop(): Promise<void> {
    return this.#loop.stop();
  }

  #addPending(revision: number, urgent: boolean): void {
    const earlier = this.#pending ?? { revision, urgent };
    this.#pending = { revision: Math.max(earlier.revision, revision), urgent: earlier.urgent || urgent };
  }

  async #fetch(): Promise<void> {
    const [pending, held] = [this.#pending, this.#held?.spec];
    this.#pending = undefined;
    if (!pending || pending.revision <= (held?.revision ?? -1)) return;
    this.#fetching = true;
    if (this.#comparison === 'alone') this.#comparison = 'overlaps a fetch';
    try {
      const project = held?.names?.router?.project_id;
      const isUrgent = (): boolean => pending.urgent || (this.#pending?.urgent ?? false);
      this.#take(await this.#context.fetch({ project, isUrgent }));
    } catch (error) {
      this.#addPending(Number.POSITIVE_INFINITY, pending.urgent);
      this.#context.onFailure();
      throw error;
    } finally {
      this.#fetching = false;
    }
  }

  #take(spec: GatewaySpec | null, digest?: string): void {
    this.#held = { spec, digest };
    this.#context.onAnswer(spec);
  }
}

/** What a fetch would have given, for an agent that has `own`. Undefined if the answer does not tell. */
function specIn(
  answer: Compared,
  own: GatewaySpec | null | undefined,
  digest: string | null,
): GatewaySpec | null | undefined {
  if (answer.kind !== 'present') return answer.kind === 'absent' ? null : undefined;
  const { revision, report_sequence } = answer;
  if (own && answer.spec_digest === digest) return { ...own, revision, report_sequence };
  const sent = anySpec.safeParse(answer.spec).data;
  return sent && readAnySpec(sent);
}
