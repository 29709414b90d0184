/**
 * The periodic check, which repairs changes that no hint or event announced, such as a flushed firewall.
 *
 * Rebuilding every gateway in every round would start too many programs. So each namespace is fingerprinted, and a
 * gateway is rebuilt only if its fingerprint differs from one that is known to be in sync. A fingerprint counts as in
 * sync if a rebuild left it unchanged. Most of a fingerprint is read again only after an event in its namespace, or a
 * rebuild. Only `AT_ONCE` gateways are checked at a time, so that real changes are not queued behind the round.
 */
import pLimit from 'p-limit';
import { fingerprints } from '../../linux/fingerprint.js';
import { NamespaceWatch } from '../../linux/namespace-watch.js';
import { messageOf } from '../../runtime/failure.js';
import type { Log } from '../../runtime/log.js';
import { within } from '../../runtime/wait.js';
import type { Datapath } from '../datapath/datapath.js';
import type { GatewayWorker } from './worker.js';

/**
 * A fingerprint leaves out some rarely changed settings, so each gateway is rebuilt after about this many rounds
 * anyway.
 */
const ROUNDS_BETWEEN_REBUILDS = 60;
/** A rebuild waits for one program after another, so a few at a time would leave the cores idle. */
const AT_ONCE = 12;
/** After this, the round goes on without a gateway that is slow or hangs. */
const CHECK_TIMEOUT_MS = 2000;

export class Resync {
  readonly #datapath: Pick<Datapath, 'outerNamespaces'>;
  readonly #log: Log;
  /** Each gateway's fingerprint when it was last in sync, and the round in which that expires. */
  readonly #inSync = new WeakMap<GatewayWorker, { readonly fingerprint: string; readonly until: number }>();
  /** By namespace, the cached part of its fingerprint. It holds until `#watch` reports an event there. */
  readonly #networks = new Map<string, string>();
  readonly #watch = new NamespaceWatch();
  /** Two readings at once could leave the older in `#networks`. */
  readonly #reading = pLimit(1);
  #round = 0;
  #stopped = false;

  constructor(datapath: Pick<Datapath, 'outerNamespaces'>, log: Log) {
    this.#datapath = datapath;
    this.#log = log;
  }

  async runRound(workers: readonly GatewayWorker[]): Promise<void> {
    this.#round += 1;
    const namespaces = new Set(workers.map(({ namespace }) => namespace));
    for (const namespace of this.#networks.keys()) if (!namespaces.has(namespace)) this.#networks.delete(namespace);
    const before = await this.#fingerprints(workers);
    const rebuilt: GatewayWorker[] = [];
    // A gateway that has changed may be leaking, so it comes first. Those that were never seen in sync come next.
    const queue = workers.map((worker) => {
      const inSync = this.#inSync.get(worker);
      if (inSync && inSync.fingerprint !== before.get(worker.namespace)) return { worker, rank: 0, rebuild: true };
      const rebuild = !inSync || this.#round >= inSync.until;
      return { worker, rank: rebuild ? 1 : 2, rebuild };
    });
    queue.sort((a, b) => a.rank - b.rank);
    await pLimit(AT_ONCE).map(queue, async ({ worker, rebuild }) => {
      if (rebuild) this.#inSync.delete(worker);
      if (rebuild) this.#networks.delete(worker.namespace);
      const isRebuilt = worker.check(rebuild).then((succeeded) => succeeded && rebuild);
      try {
        if (await within('the check of a gateway', CHECK_TIMEOUT_MS, isRebuilt)) rebuilt.push(worker);
      } catch {
        // A large gateway would otherwise never count as in sync, and be rebuilt in every round.
        void isRebuilt.then(
          (late) => this.#noteInSync(late ? [worker] : [], before),
          () => undefined,
        );
      }
    });
    await this.#noteInSync(rebuilt, before);
  }

  stop(): void {
    this.#stopped = true;
    this.#watch.stop();
  }

  async #noteInSync(rebuilt: readonly GatewayWorker[], before: ReadonlyMap<string, string>): Promise<void> {
    const after = await this.#fingerprints(rebuilt);
    for (const worker of rebuilt) {
      const fingerprint = after.get(worker.namespace);
      const until = this.#round + ROUNDS_BETWEEN_REBUILDS * (0.5 + Math.random());
      if (fingerprint && fingerprint === before.get(worker.namespace)) this.#inSync.set(worker, { fingerprint, until });
    }
  }

  async #fingerprints(workers: readonly GatewayWorker[]): Promise<Map<string, string>> {
    const namespaces = workers.flatMap((worker) => (worker.fingerprintable ? worker.namespace : []));
    if (namespaces.length === 0) return new Map();
    try {
      return await this.#reading(async () => {
        if (this.#stopped) return new Map();
        for (const namespace of await this.#watch.changedAmong(namespaces)) this.#networks.delete(namespace);
        return fingerprints(namespaces, await this.#datapath.outerNamespaces(), this.#networks);
      });
    } catch (error) {
      this.#log.warn(`Could not fingerprint the namespaces: ${messageOf(error)}`);
      return new Map();
    }
  }
}
