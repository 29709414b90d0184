import { handle } from '../bus/bus.js';
import { FEATURES } from '../contract/features.js';
import {
  agentTopic,
  inspectConnection,
  listRoutes,
  resetConnection,
  restartDaemon,
  routerChanged,
  routerRemoved,
  routersAdded,
} from '../contract/methods.js';
import { findProgram } from '../linux/programs.js';
import { uuid } from '../model/fields.js';
import { Loop } from '../runtime/loop.js';
import { VERSION } from '../runtime/version.js';
import { type AgentContext, workerContextOf } from './gateway/context.js';
import { Resync } from './gateway/resync.js';
import { ServerSync } from './gateway/server-sync.js';
import { GatewayWorker, type WorkerContext } from './gateway/worker.js';
import { listRouterFolders } from './stage/gateway-files.js';
import type { Membership } from './upstream/membership.js';
import type { HintKind } from './upstream/server-link.js';

/** The agent of one host. It learns from the server which gateways the host should have, and runs a worker for each. */
export class Agent {
  readonly #context: AgentContext;
  readonly #workerContext: WorkerContext;
  readonly #workers = new Map<string, GatewayWorker>();
  readonly #resync: Resync;
  readonly #syncing: ServerSync;
  readonly #checking: Loop;
  readonly #stopListening: () => void;
  readonly #stopAnnouncing: () => Promise<void>;
  #firstCheckDone = false;
  #stopped = false;

  /**
   * `checkMs` is how often everything is compared with the server and the host, in case a hint or an event was lost.
   * There is no `membership` under a stock server, or where the server is in the same process.
   */
  constructor(context: AgentContext, checkMs: number, membership?: Pick<Membership, 'cloudId'>) {
    const { bus, server, datapath, hostName, engines, log } = context;
    const hint = async (kind: HintKind, ids: readonly string[], revisions: readonly (number | undefined)[] = []) => {
      for (const [index, id] of ids.entries()) {
        server.onHint?.(id, kind);
        this.#workerOf(id)?.hint(revisions[index]);
      }
      return null;
    };
    const workerFor = (routerId: string, callersCloud: string | undefined): GatewayWorker | undefined => {
      const ours = membership?.cloudId;
      if (callersCloud && ours !== undefined && ours !== callersCloud)
        throw new Error('This host is of another cloud.');
      return this.#workers.get(routerId);
    };
    this.#context = context;
    this.#workerContext = workerContextOf(context);
    this.#resync = new Resync(datapath, log);
    this.#syncing = new ServerSync(server, log, checkMs, {
      ids: () => this.#workers.keys(),
      find: (id) => this.#workers.get(id)?.sync,
      open: (id) => this.#workerOf(id)?.sync,
      openLocal: () => this.#findLocalGateways(),
      onServerUnreachable: () => {
        for (const worker of this.#workers.values()) worker.noteServerUnreachable();
      },
    });
    this.#checking = new Loop({ task: 'check the routers', log, everyMs: checkMs, run: () => this.#check() });
    this.#stopListening = bus.serve(
      agentTopic(hostName),
      new Map([
        handle(routerChanged, ({ router, revision }) => hint('changed', [router.id], [revision])),
        handle(routerRemoved, ({ router_id }) => hint('removed', [router_id])),
        handle(routersAdded, ({ router_ids, revisions }) => hint('changed', router_ids, revisions)),
        handle(inspectConnection, async ({ router_id, connection_id, cloud_id }) => {
          return (await workerFor(router_id, cloud_id)?.inspect(connection_id)) ?? { fresh: true, inspection: null };
        }),
        handle(listRoutes, async ({ router_id, connection_id, cloud_id }) => {
          return (await workerFor(router_id, cloud_id)?.routesOf(connection_id)) ?? null;
        }),
        handle(resetConnection, async ({ router_id, connection_id, cloud_id }) => {
          return (await workerFor(router_id, cloud_id)?.reset(connection_id)) ?? false;
        }),
        handle(restartDaemon, async ({ router_id, cloud_id }) => {
          return (await workerFor(router_id, cloud_id)?.restartDaemon()) ?? { restarted: false, connections: [] };
        }),
      ]),
    );
    // Hints and reports may have been lost before a reconnection.
    bus.onConnect(() => this.#syncing.wake());
    this.#stopAnnouncing = datapath.announce({
      hostName,
      configuration: {
        version: VERSION,
        features: [...FEATURES],
        engine: engines.capabilities[0]?.name ?? '',
        esp: engines.esp,
        bird: findProgram('bird') !== undefined,
        keepalived: findProgram('keepalived') !== undefined,
        availability_zone: context.availabilityZone,
        engines: [...engines.capabilities],
      },
      cloudId: () => membership?.cloudId,
      bus,
      log,
      onRegistered: () => this.#syncing.noteRegistered(),
      onArrival: () => this.#syncing.wake(),
    });
    this.#syncing.wake();
    this.#checking.wake();
  }

  /** Whether the host has registered, and has received the list of its gateways since. */
  get ready(): boolean {
    return this.#syncing.ready;
  }

  /** By router id. */
  get workers(): ReadonlyMap<string, GatewayWorker> {
    return this.#workers;
  }

  /** Leaves gateways and tunnels running, for the next agent to adopt. */
  async stop(): Promise<void> {
    await this.#stopWork();
    await this.#stopAnnouncing();
  }

  /** Stops, and removes all that it has made from the host. A stock agent cannot adopt that, and builds its own. */
  async handBack(): Promise<void> {
    await this.#findLocalGateways();
    await this.#stopWork();
    const outcomes = await Promise.allSettled([...this.#workers.values()].map((worker) => worker.evict()));
    await this.#stopAnnouncing();
    const failed = outcomes.find((outcome) => outcome.status === 'rejected');
    if (failed) throw failed.reason;
  }

  async #stopWork(): Promise<void> {
    this.#stopped = true;
    this.#stopListening();
    await Promise.all([this.#syncing, this.#checking, ...this.#workers.values()].map((each) => each.stop()));
    this.#resync.stop();
  }

  /** A gateway that is on the host but not in the server's list is asked about too. Only the answer removes it. */
  async #findLocalGateways(): Promise<void> {
    const { folder, stockLeftovers } = this.#context;
    for (const id of [...(await listRouterFolders(folder)), ...(await stockLeftovers.routerIds())])
      if (!this.#workers.has(id) && uuid.safeParse(id).success) this.#workerOf(id);
  }

  /** The first round covers only the gateways that were adopted. The others have just been built. */
  async #check(): Promise<void> {
    if (this.#firstCheckDone) return this.#resync.runRound([...this.#workers.values()]);
    await this.#findLocalGateways();
    const workers = [...this.#workers.values()];
    const adopted = await Promise.all(workers.map((worker) => worker.wasAdopted()));
    this.#firstCheckDone = true;
    return this.#resync.runRound(workers.filter((_, index) => adopted[index]));
  }

  #workerOf(id: string): GatewayWorker | undefined {
    if (this.#stopped) return undefined;
    const worker: GatewayWorker =
      this.#workers.get(id) ??
      new GatewayWorker(id, this.#workerContext, () => {
        this.#workers.delete(id);
        void worker.stop();
      });
    this.#workers.set(id, worker);
    return worker;
  }
}
