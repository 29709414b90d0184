/** The round that finds what no hint or event has told of. It takes one router at a time, so that real changes overtake it. */
import { fingerprints } from '../../linux/fingerprint.js';
import { messageOf } from '../../runtime/failure.js';
import type { Log } from '../../runtime/log.js';
import type { Datapath } from '../datapath/datapath.js';
import type { GatewayWorker } from './worker.js';

/** A survey leaves out some rarely touched settings, so each router is built again after about this many rounds anyway. */
const TRUSTED_ROUNDS = 60;

export class Resync {
  readonly #host: Datapath;
  readonly #log: Log;
  /** What a namespace looked like both before and after its router was built again. */
  readonly #sound = new WeakMap<GatewayWorker, { readonly digest: string | undefined; readonly until: number }>();
  #round = 0;

  constructor(host: Datapath, log: Log) {
    this.#host = host;
    this.#log = log;
  }

  async walk(workers: readonly GatewayWorker[]): Promise<void> {
    this.#round += 1;
    const before = await this.#fingerprints(workers);
    const rebuilt: GatewayWorker[] = [];
    // What is known to have changed may be leaking, and what was never seen sound comes next.
    const turns = workers.map((worker) => {
      const sound = this.#sound.get(worker);
      if (sound && sound.digest !== before.get(worker.namespace)) return { worker, place: 0, rebuild: true };
      const rebuild = !sound || this.#round >= sound.until;
      return { worker, place: rebuild ? 1 : 2, rebuild };
    });
    for (const { worker, rebuild } of turns.sort((a, b) => a.place - b.place)) {
      if (rebuild) this.#sound.delete(worker);
      if ((await worker.check(rebuild)) && rebuild) rebuilt.push(worker);
    }
    const after = await this.#fingerprints(rebuilt);
    for (const worker of rebuilt) {
      const digest = after.get(worker.namespace);
      const until = this.#round + TRUSTED_ROUNDS * (0.5 + Math.random());
      if (digest && digest === before.get(worker.namespace)) this.#sound.set(worker, { digest, until });
    }
  }

  async #fingerprints(workers: readonly GatewayWorker[]): Promise<Map<string, string>> {
    const namespaces = workers.flatMap((worker) => (worker.surveyable ? worker.namespace : []));
    try {
      return namespaces.length > 0 ? await fingerprints(namespaces, await this.#host.outerEnds()) : new Map();
    } catch (error) {
      this.#log.warn(`Could not survey the namespaces: ${messageOf(error)}`);
      return new Map();
    }
  }
}
