/**
 * Runs the firewall stage in a loop of its own.
 *
 * Traffic for a new peer CIDR leaves in clear until the firewall has it, and the pipeline may be stuck on a disk or a
 * daemon. So each new spec comes here first, and this loop waits for nothing else. The pipeline waits for it instead.
 * Every call sets the newest spec, so a pipeline that is behind can never take the firewall back to an older one.
 */
import pLimit from 'p-limit';
import type { GatewaySpec } from '../../contract/gateway-spec.js';
import type { Log } from '../../runtime/log.js';
import { Loop } from '../../runtime/loop.js';
import type { FirewallInput, FirewallResult, FirewallStage } from '../firewall/stage.js';

export class FirewallLoop {
  readonly #stage: FirewallStage;
  readonly #loop: Loop;
  /** Calls to the stage, from the loop and from the pipeline, run one at a time. */
  readonly #serially = pLimit(1);
  #newest: GatewaySpec | undefined;
  #last: (FirewallResult & { readonly spec: GatewaySpec }) | undefined;

  constructor(stage: FirewallStage, log: Log) {
    this.#stage = stage;
    const run = async (): Promise<void> => void (await this.set({ verify: false, forward: false }));
    this.#loop = new Loop({ task: 'set the firewall', log, retryMs: 1000, run });
  }

  /** Without a spec, the firewall stays as it is. */
  setSpec(spec: GatewaySpec | undefined): void {
    this.#newest = spec;
    this.wake();
  }

  /** The gateway's links may have changed. */
  wake(): void {
    this.#loop.wake();
  }

  /** Sets the newest spec. Returns false if there is none, because the gateway is being removed. */
  set(input: FirewallInput): Promise<boolean> {
    return this.#serially(async () => {
      const spec = this.#newest;
      if (spec) this.#last = { spec, ...(await this.#stage.set(spec, input)) };
      return spec !== undefined;
    });
  }

  /** Whether a flush was found, after which the links must be verified. */
  get flushed(): boolean {
    return this.#last?.flushed ?? false;
  }

  /** It is empty unless `spec` is the one that was set last. */
  appliedHashOf(spec: GatewaySpec): string {
    return this.#last?.spec === spec ? this.#last.appliedHash : '';
  }

  adopt(spec: GatewaySpec, appliedHash: string | undefined): Promise<boolean> {
    return this.#serially(() => this.#stage.adopt(spec, appliedHash));
  }

  /** Resolves once the call in progress, if any, has ended. */
  idle(): Promise<void> {
    return this.#serially(() => undefined);
  }

  /** Removes the firewall if there is still a spec, and it protects nothing. */
  removeIfUnused(): Promise<void> {
    return this.#removeIf(() => this.#newest?.protected_prefixes.length === 0);
  }

  /** Removes the firewall unless the gateway has come back. */
  removeIfGone(): Promise<void> {
    return this.#removeIf(() => this.#newest === undefined);
  }

  stop(): Promise<void> {
    return this.#loop.stop();
  }

  #removeIf(condition: () => boolean): Promise<void> {
    return this.#serially(async () => {
      if (!condition()) return;
      this.#last = undefined;
      await this.#stage.remove();
    });
  }
}
