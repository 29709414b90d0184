import { mkdir, readdir } from 'node:fs/promises';
import { call, handle } from '../contract/bus.js';
import { agentTopic, heartbeat, listRouters, routerChanged, SERVER_TOPIC } from '../contract/methods.js';
import { uuid } from '../model/fields.js';
import { Loop } from '../runtime/loop.js';
import { RouterWorker, type Workplace } from './router-worker.js';

export interface AgentTimers {
  readonly heartbeatMs: number;
  /** How often everything is fetched, compared and reported again, in case a hint or an event was lost. */
  readonly checkMs: number;
}

/** Keeps this host's routers as the server wants them, each through a worker of its own. */
export class Agent {
  readonly #workplace: Workplace;
  readonly #workers = new Map<string, RouterWorker>();
  readonly #loops: readonly Loop[];
  readonly #stopListening: () => void;
  #registered = false;
  #stopped = false;

  constructor(workplace: Workplace, timers: AgentTimers) {
    const { bus, hostName, log } = workplace;
    this.#workplace = workplace;
    this.#stopListening = bus.serve(
      agentTopic(hostName),
      new Map([
        handle(routerChanged, async ({ router }) => {
          this.#hint(router.id);
          return null;
        }),
      ]),
    );
    this.#loops = [
      new Loop({ task: 'send a heartbeat', log, everyMs: timers.heartbeatMs, run: () => this.#beat() }),
      new Loop({ task: 'list the routers', log, everyMs: timers.checkMs, run: () => this.#sync() }),
      new Loop({ task: 'check the routers', log, everyMs: timers.checkMs, run: async () => this.#check() }),
    ];
    for (const loop of this.#loops) loop.wake();
  }

  /** Whether the server has heard from this agent. */
  get registered(): boolean {
    return this.#registered;
  }

  /** Leaves routers and tunnels running, for the next agent to adopt. */
  async stop(): Promise<void> {
    this.#stopped = true;
    this.#stopListening();
    await Promise.all([...this.#loops, ...this.#workers.values()].map((each) => each.stop()));
  }

  async #beat(): Promise<void> {
    const { bus, hostName, host, engine } = this.#workplace;
    await call(bus, SERVER_TOPIC, heartbeat, {
      host: hostName,
      configurations: {
        provider: host.provider,
        engine: engine.name,
        esp: engine.esp,
        bridge_mappings: Object.fromEntries(host.bridgeMappings),
      },
    });
    this.#registered = true;
  }

  /** A router that is here but not in the server's list is asked about too: only the answer to that removes it. */
  async #sync(): Promise<void> {
    const { bus, hostName, folder } = this.#workplace;
    await mkdir(folder, { recursive: true, mode: 0o700 });
    const here = (await readdir(folder)).filter((name) => uuid.safeParse(name).success);
    const wanted = await call(bus, SERVER_TOPIC, listRouters, { host: hostName });
    for (const id of new Set([...wanted, ...here, ...this.#workers.keys()])) this.#hint(id);
  }

  #check(): void {
    for (const worker of this.#workers.values()) worker.check();
  }

  #hint(id: string): void {
    if (this.#stopped) return;
    const worker: RouterWorker =
      this.#workers.get(id) ??
      new RouterWorker(id, this.#workplace, () => {
        this.#workers.delete(id);
        void worker.stop();
      });
    this.#workers.set(id, worker);
    worker.hint();
  }
}
