/**
 * The periodic comparison of a host's gateways with the server, which repairs what a lost hint or report has left.
 *
 * The agent remembers, for each router, the server's ETag and the digests of the spec and status that the server had
 * with it. A router is skipped while the ETag is that one, and the agent's own spec and status have those digests.
 * Any other is compared (`contract/comparison.ts`): a spec that differs comes with the answer, and a status that
 * differs is reported again. With a server that cannot compare, every router is fetched and reported again.
 */
import { randomInt } from 'node:crypto';
import { type Compared, MAX_COMPARED } from '../../contract/comparison.js';
import type { RouterList } from '../../contract/methods.js';
import { messageOf } from '../../runtime/failure.js';
import type { Log } from '../../runtime/log.js';
import { TimeoutError } from '../../runtime/wait.js';
import type { ServerLink } from '../upstream/server-link.js';
import type { Fetcher } from './fetcher.js';
import type { Reporter } from './reporter.js';

/** An ETag does not show all that can be changed in the database by hand, so every router is compared this often anyway. */
export const ROUNDS_BETWEEN_FULL_COMPARISONS = 30;

/** The parts of a gateway's worker that talk to the server. */
export interface GatewaySync {
  readonly fetcher: Fetcher;
  readonly reporter: Reporter;
}

/** The gateways that have a worker, by router id. */
export interface Gateways {
  ids(): Iterable<string>;
  find(id: string): GatewaySync | undefined;
  /** Starts a worker if there is none. Undefined once the agent has stopped. */
  open(id: string): GatewaySync | undefined;
}

/** What the server had at `etag`. `digests` is undefined if the host was to run nothing. */
interface Known {
  readonly etag: string;
  readonly digests: { readonly spec: string; readonly status: string | null } | undefined;
}

export function idsIn(listed: RouterList): string[] {
  return Array.isArray(listed) ? listed : Object.keys(listed.etags);
}

export class Comparison {
  readonly #server: ServerLink;
  readonly #log: Log;
  readonly #gateways: Gateways;
  readonly #known = new Map<string, Known>();
  /** It starts at random, so that agents that have started together do not make their full comparisons together. */
  #round: number;
  #stopWaiting: (() => void) | undefined;
  #stopped = false;

  constructor(server: ServerLink, log: Log, gateways: Gateways, round = randomInt(ROUNDS_BETWEEN_FULL_COMPARISONS)) {
    this.#server = server;
    this.#log = log;
    this.#gateways = gateways;
    this.#round = round;
  }

  /** Never two at once. If it rejects, the next run goes on with the routers that are left. */
  async run(listed: RouterList): Promise<void> {
    const ids = [...new Set([...idsIn(listed), ...this.#gateways.ids()])];
    if (Array.isArray(listed)) return this.#fetchAndReport(ids);
    const isFull = ++this.#round % ROUNDS_BETWEEN_FULL_COMPARISONS === 0;
    for (const [id, { etag }] of this.#known) if (isFull || etag !== listed.etags[id]) this.#known.delete(id);

    let left = ids.filter((id) => !this.#isInSync(id));
    while (left.length > 0 && !this.#stopped) {
      try {
        const answered = await this.#compare(left.slice(0, MAX_COMPARED));
        left = left.filter((id) => !answered.has(id));
      } catch (error) {
        // Servers that are overloaded would be even more so by single fetches.
        if (error instanceof TimeoutError) throw error;
        this.#log.warn(`Could not compare the routers, so each is fetched: ${messageOf(error)}`);
        return this.#fetchAndReport(left);
      }
    }
  }

  /** Ends a run without waiting for the server. */
  stop(): void {
    this.#stopped = true;
    this.#stopWaiting?.();
  }

  #isInSync(id: string): boolean {
    const [known, gateway] = [this.#known.get(id), this.#gateways.find(id)];
    if (!known?.digests || !gateway) return known !== undefined && !known.digests && !gateway;
    const { spec, status } = known.digests;
    const { fetcher, reporter } = gateway;
    // A report that is still to come will change the ETag.
    return fetcher.digest === spec && (!reporter.acknowledged || reporter.digest === status);
  }

  /** Returns the ids that need no further comparison. */
  async #compare(ids: readonly string[]): Promise<Set<string>> {
    const begin = async (id: string) => {
      const gateway = this.#gateways.open(id);
      return gateway ? [{ id, reporter: gateway.reporter, ...(await gateway.fetcher.beginComparison()) }] : [];
    };
    const parts = (await Promise.all(ids.map(begin))).flat();
    let answers: Record<string, Compared> = {};
    try {
      answers = await this.#ask(Object.fromEntries(parts.map(({ id, digest }) => [id, digest])));
    } finally {
      for (const { id, reporter, finish } of parts) {
        const answer = answers[id];
        if (answer?.kind === 'present') reporter.compare(answer.status_digest, answer.report_sequence);
        if (answer?.kind === 'failed') reporter.repeat();
        if (answer) this.#remember(id, answer);
        finish(answer);
      }
    }
    const answered = new Set(ids.filter((id) => answers[id]));
    if (answered.size === 0 && !this.#stopped) throw new Error('The server has answered for no router.');
    return answered;
  }

  #ask(digests: Record<string, string | null>): Promise<Record<string, Compared>> {
    return new Promise((resolve, reject) => {
      this.#stopWaiting = () => resolve({});
      if (this.#stopped || !this.#server.compare) resolve({});
      else this.#server.compare(digests).then(resolve, reject);
    });
  }

  #remember(id: string, answer: Compared): void {
    if (answer.kind === 'failed' || answer.etag === null) return void this.#known.delete(id);
    const digests = answer.kind === 'present' ? { spec: answer.spec_digest, status: answer.status_digest } : undefined;
    this.#known.set(id, { etag: answer.etag, digests });
  }

  #fetchAndReport(ids: readonly string[]): void {
    for (const id of ids) {
      const gateway = this.#gateways.open(id);
      gateway?.fetcher.fetchAgain();
      gateway?.reporter.repeat();
    }
  }
}
