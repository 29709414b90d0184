import { handle } from '../bus/bus.js';
import { FEATURES } from '../contract/features.js';
import {
  agentTopic,
  inspectConnection,
  resetConnection,
  routerChanged,
  routerRemoved,
  routersAdded,
} from '../contract/methods.js';
import { uuid } from '../model/fields.js';
import { Loop } from '../runtime/loop.js';
import { VERSION } from '../runtime/version.js';
import { RETRY_SERVER_MS } from './gateway/reporter.js';
import { Resync } from './gateway/resync.js';
import { type AgentContext, GatewayWorker } from './gateway/worker.js';
import { listRouterFolders } from './stage/gateway-files.js';
import type { Membership } from './upstream/membership.js';
import type { News } from './upstream/server-link.js';

/** Keeps this host's routers as the server wants them, each through a worker of its own. */
export class Agent {
  readonly #workplace: AgentContext;
  readonly #workers = new Map<string, GatewayWorker>();
  readonly #patrol: Resync;
  readonly #syncing: Loop;
  readonly #checking: Loop;
  readonly #stopListening: () => void;
  readonly #stopAnnouncing: () => Promise<void>;
  /** How often the host has registered, and how many of those a sync has followed. */
  #registrations = 0;
  #synced = 0;
  #adopted = false;
  #stopped = false;

  /**
   * `checkMs` is how often everything is fetched, compared and reported again, in case a hint or an event was lost.
   * There is no `membership` under a stock server, or where the server is in the same process.
   */
  constructor(workplace: AgentContext, checkMs: number, membership?: Pick<Membership, 'cloudId'>) {
    const { bus, server, host, hostName, engines, log } = workplace;
    const hint = async (news: News, ids: readonly string[], revisions: readonly (number | undefined)[] = []) => {
      for (const [index, id] of ids.entries()) {
        server.heard?.(id, news);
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
    const engine = {
      version: VERSION,
      features: [...FEATURES],
      engine: engines.capabilities[0]?.name ?? '',
      esp: engines.esp,
      engines: [...engines.capabilities],
      // Under `ovn` this is how servers know whose agent it is. It is read anew for each registration.
      get cloud_id() {
        return membership?.cloudId;
      },
    };
    this.#workplace = workplace;
    this.#patrol = new Resync(host, log);
    this.#syncing = new Loop({
      task: 'list the routers',
      log,
      everyMs: checkMs,
      retryMs: RETRY_SERVER_MS,
      run: () => this.#sync(),
    });
    this.#checking = new Loop({ task: 'check the routers', log, everyMs: checkMs, run: () => this.#check() });
    this.#stopListening = bus.serve(
      agentTopic(hostName),
      new Map([
        handle(routerChanged, ({ router, revision }) => hint('changed', [router.id], [revision])),
        handle(routerRemoved, ({ router_id }) => hint('removed', [router_id])),
        handle(routersAdded, ({ router_ids, revisions }) => hint('changed', router_ids, revisions)),
        handle(inspectConnection, async ({ router_id, connection_id, cloud_id }) => {
          const worker = workerFor(router_id, cloud_id);
          const fresh = (await worker?.look()) ?? true;
          return { fresh, inspection: worker?.inspector.inspect(connection_id) ?? null };
        }),
        handle(resetConnection, async ({ router_id, connection_id, cloud_id }) => {
          const worker = workerFor(router_id, cloud_id);
          if (!worker?.inspector.wantReset(connection_id)) return false;
          await worker.look();
          return true;
        }),
      ]),
    );
    bus.onConnect(() => this.#resume());
    this.#stopAnnouncing = host.announce({
      hostName,
      engine,
      bus,
      log,
      onRegistered: () => {
        this.#registrations += 1;
        this.#resume();
      },
      onArrival: () => this.#syncing.wake(),
    });
    this.#syncing.wake();
    this.#checking.wake();
  }

  /** Whether the host has registered, and has had the list of its routers since. */
  get ready(): boolean {
    return this.#synced > 0;
  }

  /** By router id. */
  get workers(): ReadonlyMap<string, GatewayWorker> {
    return this.#workers;
  }

  /** Leaves routers and tunnels running, for the next agent to adopt. */
  async stop(): Promise<void> {
    await this.#stopWork();
    await this.#stopAnnouncing();
  }

  /** Stops, and takes all that it has made off the host. A stock agent cannot adopt it, and builds its own. */
  async handBack(): Promise<void> {
    await this.#meetLeftovers();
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
  }

  /** Hints and reports may have been lost. */
  #resume(): void {
    this.#syncing.wake();
    for (const worker of this.#workers.values()) worker.repeat();
  }

  /** A router that is here but not in the server's list is asked about too: only the answer to that removes it. */
  async #meetLeftovers(): Promise<void> {
    const { folder, predecessor } = this.#workplace;
    for (const id of [...(await listRouterFolders(folder)), ...(await predecessor.routerIds())])
      if (uuid.safeParse(id).success && !this.#workers.has(id)) this.#workerOf(id)?.hint();
  }

  async #sync(): Promise<void> {
    const { server, log } = this.#workplace;
    await this.#meetLeftovers();
    const registrations = this.#registrations;
    const starting = registrations > this.#synced;
    const wanted = await server.list(starting);
    this.#synced = registrations;
    if (starting) log.info({ routers: wanted.length }, 'Synced with the server');
    for (const id of new Set([...wanted, ...this.#workers.keys()])) this.#workerOf(id)?.hint();
  }

  /** The first round is for the routers that were taken on trust; the others have only just been built. */
  async #check(): Promise<void> {
    if (this.#adopted) return this.#patrol.walk([...this.#workers.values()]);
    await this.#meetLeftovers();
    const workers = [...this.#workers.values()];
    const presumed = await Promise.all(workers.map((worker) => worker.presumed()));
    this.#adopted = true;
    return this.#patrol.walk(workers.filter((_, index) => presumed[index]));
  }

  #workerOf(id: string): GatewayWorker | undefined {
    if (this.#stopped) return undefined;
    const worker: GatewayWorker =
      this.#workers.get(id) ??
      new GatewayWorker(id, this.#workplace, () => {
        this.#workers.delete(id);
        void worker.stop();
      });
    this.#workers.set(id, worker);
    return worker;
  }
}
