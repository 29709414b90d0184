import { type Capabilities, chooseEngine, ENGINES, type EngineName } from '../../model/engines.js';
import type { DaemonContext, Engines, IkeDaemon } from './engine.js';
import { TunnelNetwork } from './tunnel-network.js';

/**
 * A gateway's IKE daemon, with the further ones that its tunnels' devices may need. Only one engine runs at a time,
 * because two cannot share the IKE ports of one namespace.
 */
export class GatewayDaemon {
  readonly namespace: string;
  readonly #capabilities: readonly Capabilities[];
  readonly #daemons: Readonly<Record<EngineName, IkeDaemon>>;
  readonly #network: TunnelNetwork;
  /**
   * The engines whose daemon may be running. At first that is all, as an earlier agent may have started any of them.
   */
  readonly #used = new Set<EngineName>(ENGINES);

  constructor(engines: Engines, context: DaemonContext) {
    this.namespace = context.namespace;
    this.#capabilities = engines.capabilities;
    this.#network = new TunnelNetwork(engines, context);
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
  async use(name: EngineName): Promise<Pick<IkeDaemon, 'converge'>> {
    await this.#stopEngines(name);
    this.#used.add(name);
    return { converge: (...step) => this.#network.converge({ engine: name, daemon: this.#daemons[name] }, ...step) };
  }

  async stop(): Promise<void> {
    await this.#stopEngines();
    await this.#network.remove();
  }

  async #stopEngines(except?: EngineName): Promise<void> {
    for (const name of [...this.#used].filter((each) => each !== except)) {
      await this.#daemons[name].stop();
      this.#used.delete(name);
    }
  }

  /** Ends the process of whichever daemon runs, for a restart. Returns false if none does. */
  async terminate(): Promise<boolean> {
    let ended = await this.#network.daemons.terminate();
    for (const name of this.#used) if (await this.#daemons[name].terminate()) ended = true;
    return ended;
  }

  async maintain(): Promise<void> {
    for (const name of this.#used) await this.#daemons[name].maintain();
    await this.#network.daemons.maintain();
  }

  detach(): void {
    for (const daemon of Object.values(this.#daemons)) daemon.detach();
    this.#network.daemons.detach();
  }
}
