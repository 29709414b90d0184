import { type Capabilities, chooseEngine, ENGINES, type EngineName } from '../../model/engines.js';
import type { DaemonContext, Engines, IkeDaemon } from './engine.js';

/** A router's IKE daemon, of whichever engine it needs now. Two could not share the ports of one namespace. */
export class GatewayDaemon {
  readonly namespace: string;
  readonly #capabilities: readonly Capabilities[];
  readonly #daemons: ReadonlyMap<EngineName, IkeDaemon>;
  /** Those that may be running. An earlier agent may have started any. */
  readonly #used = new Set<EngineName>(ENGINES);

  constructor(engines: Engines, context: DaemonContext) {
    this.namespace = context.namespace;
    this.#capabilities = engines.capabilities;
    this.#daemons = new Map(ENGINES.map((name) => [name, engines.daemon(name, context)]));
  }

  /** Undefined if the host does not have the engine. */
  capabilitiesOf(wanted: string | null): Capabilities | undefined {
    return chooseEngine(this.#capabilities, wanted);
  }

  /** Stops any other, and gives the daemon of this engine. */
  async use(name: EngineName): Promise<IkeDaemon> {
    await this.stop(name);
    this.#used.add(name);
    return this.#daemons.get(name) as IkeDaemon;
  }

  async stop(except?: EngineName): Promise<void> {
    for (const name of [...this.#used].filter((each) => each !== except)) {
      await this.#daemons.get(name)?.stop();
      this.#used.delete(name);
    }
  }

  async maintain(): Promise<void> {
    for (const name of this.#used) await this.#daemons.get(name)?.maintain();
  }

  detach(): void {
    for (const daemon of this.#daemons.values()) daemon.detach();
  }
}
