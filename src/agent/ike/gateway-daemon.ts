import { type Capabilities, chooseEngine, ENGINES, type EngineName } from '../../model/engines.js';
import type { DaemonContext, Engines, IkeDaemon } from './engine.js';

/** A gateway's IKE daemon. Only one engine runs at a time, because two cannot share the IKE ports of one namespace. */
export class GatewayDaemon {
  readonly namespace: string;
  readonly #capabilities: readonly Capabilities[];
  readonly #daemons: Readonly<Record<EngineName, IkeDaemon>>;
  /**
   * The engines whose daemon may be running. At first that is all, as an earlier agent may have started any of them.
   */
  readonly #used = new Set<EngineName>(ENGINES);

  constructor(engines: Engines, context: DaemonContext) {
    this.namespace = context.namespace;
    this.#capabilities = engines.capabilities;
    this.#daemons = {
      strongswan: engines.daemon('strongswan', context),
      libreswan: engines.daemon('libreswan', context),
    };
  }

  /** Undefined if the host does not have the engine. */
  capabilitiesOf(wanted: string | null): Capabilities | undefined {
    return chooseEngine(this.#capabilities, wanted);
  }

  /** Stops the other engine's daemon, and returns this engine's. */
  async use(name: EngineName): Promise<IkeDaemon> {
    await this.stop(name);
    this.#used.add(name);
    return this.#daemons[name];
  }

  async stop(except?: EngineName): Promise<void> {
    for (const name of [...this.#used].filter((each) => each !== except)) {
      await this.#daemons[name].stop();
      this.#used.delete(name);
    }
  }

  /** Ends the process of whichever daemon runs, for a restart. Returns false if none does. */
  async terminate(): Promise<boolean> {
    let ended = false;
    for (const name of this.#used) if (await this.#daemons[name].terminate()) ended = true;
    return ended;
  }

  async maintain(): Promise<void> {
    for (const name of this.#used) await this.#daemons[name].maintain();
  }

  detach(): void {
    for (const daemon of Object.values(this.#daemons)) daemon.detach();
  }
}
