/**
 * One router on this host. Fetching, the firewall, saving, applying and reporting are separate loops, so that tunnels go on
 * healing while the server is slow or away, and nothing leaks while a disk or a daemon is.
 */
import type { Bus } from '../../bus/bus.js';
import type { GatewaySpec } from '../../contract/gateway-spec.js';
import { INSPECT_TIMEOUT_MS } from '../../contract/methods.js';
import { namespaceExists } from '../../linux/namespaces.js';
import { down } from '../../model/status.js';
import { messageOf } from '../../runtime/failure.js';
import type { Log } from '../../runtime/log.js';
import { Loop } from '../../runtime/loop.js';
import type { Resolver } from '../../runtime/resolver.js';
import type { Sealer } from '../../runtime/sealer.js';
import { within } from '../../runtime/wait.js';
import type { Datapath, GatewayDatapath, NamespaceLayout } from '../datapath/datapath.js';
import { Firewall } from '../firewall/firewall.js';
import type { Engines } from '../ike/engine.js';
import { GatewayDaemon } from '../ike/gateway-daemon.js';
import { PeerNames } from '../ike/peer-names.js';
import { runTunnels, unsupportedStates, whyStopped } from '../ike/tunnels.js';
import { GatewayFiles } from '../stage/gateway-files.js';
import { Inspector } from '../telemetry/inspector.js';
import type { ServerLink } from '../upstream/server-link.js';
import type { Predecessor } from '../upstream/stock/predecessor.js';
import { RETRY_SERVER_MS, Reporter, type RouterState } from './reporter.js';
import { SavedSpec, substanceOf } from './saved-spec.js';

/** Holds the hash of the links and the firewall while they are fully set. Without it, the next agent only takes longer. */
const APPLIED_HASH = 'guarded';

export interface AgentContext {
  readonly hostName: string;
  /** Holds a folder for each router that has, or may have, something on this host. */
  readonly folder: string;
  readonly bus: Bus;
  readonly server: ServerLink;
  readonly predecessor: Predecessor;
  readonly host: Datapath;
  readonly engines: Engines;
  readonly resolve: Resolver;
  readonly sealer: Sealer;
  readonly log: Log;
}

export class GatewayWorker {
  readonly inspector: Inspector;
  readonly #id: string;
  readonly #workplace: AgentContext;
  readonly #files: GatewayFiles;
  readonly #log: Log;
  readonly #home: GatewayDatapath;
  readonly #names: PeerNames;
  readonly #saved: SavedSpec;
  readonly #firewall: Firewall;
  readonly #reporter: Reporter;
  readonly #fetching: Loop;
  readonly #saving: Loop;
  readonly #applying: Loop;
  readonly #onGone: () => void;
  #daemon: GatewayDaemon;
  /** Undefined until the server has answered: silence is never a reason to stop anything. */
  #fetched: GatewaySpec | null | undefined;
  /** What an earlier agent was told, for until then. */
  #resumed: GatewaySpec | undefined;
  #asking = false;
  #serverAway = false;
  /** The revision of each hint that no fetch has answered; Infinity for one that gave none. */
  #hints: number[] = [];
  #revision = -1;
  #verify = true;
  #tidy = true;
  #presumed = false;
  #haState: RouterState['haState'];
  #guarded: { readonly router: GatewaySpec; readonly site: NamespaceLayout } | undefined;

  /** `onGone` is called once the router is no longer this host's and nothing of it remains. */
  constructor(id: string, workplace: AgentContext, onGone: () => void) {
    const { hostName, server, host, resolve, sealer } = workplace;
    const log = workplace.log.child({ router: id });
    const files = new GatewayFiles(workplace.folder, id, log);
    const onEvent = (): void => {
      this.#firewall.wake();
      this.#applying.wake();
    };
    this.#id = id;
    this.#workplace = workplace;
    this.#onGone = onGone;
    this.#log = log;
    this.#files = files;
    this.#home = host.home({ routerId: id, folder: files.folder, files, log, onEvent });
    this.inspector = new Inspector(files, log);
    this.#daemon = this.#newDaemon();
    this.#names = new PeerNames(files, resolve, () => this.#applying.wake());
    this.#saved = new SavedSpec(id, files, sealer);
    this.#firewall = new Firewall(this.#home, log);
    this.#reporter = new Reporter(server, hostName, log);
    this.#saving = new Loop({ task: 'save the router', log, run: () => this.#save() });
    this.#applying = new Loop({ task: 'apply the router', log, run: () => this.#apply() });
    this.#fetching = new Loop({ task: 'fetch the router', log, retryMs: RETRY_SERVER_MS, run: () => this.#fetch() });
    this.#applying.wake();
  }

  /** The router may have changed. */
  hint(revision: number = Number.POSITIVE_INFINITY): void {
    if (!this.#hints.includes(revision)) this.#hints.push(revision);
    this.#fetching.wake();
  }

  get namespace(): string {
    return this.#home.namespace;
  }

  /** Whether its folder in the state directory cannot be written. */
  get diskFailing(): boolean {
    return this.#files.failing;
  }

  /** Whether all that was built for the router shows in its namespace, and is ours alone to change. */
  get surveyable(): boolean {
    return this.#guarded !== undefined && !this.#guarded.router.routing.ha && !this.#guarded.site.borrowed;
  }

  /** After the first run: whether what an earlier agent built was taken on trust, to adopt its tunnels at once. */
  async presumed(): Promise<boolean> {
    await this.#applying.runAgain();
    return this.#presumed;
  }

  /**
   * Looks at the daemon, and repeats every status to the server. With `rebuild`, it first sets everything in the
   * namespace again. True if that went well, and soon.
   */
  async check(rebuild: boolean): Promise<boolean> {
    this.#verify ||= rebuild;
    this.#tidy = true;
    this.repeat();
    return (await this.look()) && !this.#verify;
  }

  /** Brings the inspector up to date, and does what it has been asked. False if that takes too long to wait for. */
  look(): Promise<boolean> {
    const looked = this.inspector.wantEverything(() => this.#applying.runAgain());
    return within('a look at the daemon', INSPECT_TIMEOUT_MS, looked).then(
      () => true,
      () => false,
    );
  }

  repeat(): void {
    this.#reporter.repeat();
  }

  /** Leaves the router and its tunnels running. */
  async stop(): Promise<void> {
    await Promise.all(
      [this.#fetching, this.#firewall, this.#saving, this.#applying, this.#reporter].map((each) => each.stop()),
    );
    this.#daemon.detach();
    this.#home.detach();
  }

  /** After `stop`: takes the router off the host, though the server has not said so. */
  async evict(): Promise<void> {
    this.#fetched = null;
    await this.#save();
    await this.#remove();
    this.#home.detach();
  }

  #newDaemon(): GatewayDaemon {
    const home = { folder: this.#files.folder, files: this.#files, namespace: this.#home.namespace, log: this.#log };
    const { count } = this.inspector.ledger;
    return new GatewayDaemon(this.#workplace.engines, { ...home, count, onEvent: () => this.#applying.wake() });
  }

  async #fetch(): Promise<void> {
    const hints = this.#hints.splice(0);
    if (hints.every((revision) => revision <= this.#revision)) return;
    this.#asking = true;
    try {
      const router = await this.#workplace.server.fetch(this.#id);
      this.#revision = router?.revision ?? -1;
      if (router && this.#fetched && substanceOf(router) === substanceOf(this.#fetched)) return;
      this.#fetched = router;
      this.#firewall.follow(router ?? undefined);
      this.#saving.wake();
    } catch (error) {
      this.#hints = [Number.POSITIVE_INFINITY];
      if (!this.#serverAway) this.#applying.wake();
      this.#serverAway = true;
      throw error;
    } finally {
      this.#asking = false;
    }
    this.#applying.wake();
  }

  /** What runs is looked after. What a reboot has ended is started only where it cannot clash with a successor. */
  async #resume(): Promise<GatewaySpec | undefined> {
    if (this.#resumed) return this.#resumed;
    const standing = await namespaceExists(this.#home.namespace);
    if (standing || (this.#serverAway && this.#workplace.host.fenced)) this.#resumed = await this.#saved.load();
    const router = this.#resumed;
    if (!router) return undefined;
    const site = standing ? await this.#home.presume?.(router.routing) : undefined;
    const adopted = site && (await this.#firewall.adopt(router, site, await this.#files.read(APPLIED_HASH)));
    if (this.#fetched === undefined) this.#firewall.follow(router);
    if (!adopted) return router;
    await this.#takeOver();
    this.#guarded = { router, site };
    this.#verify = false;
    this.#presumed = true;
    this.#log.debug('Took the router on trust');
    return router;
  }

  async #apply(): Promise<void> {
    const resumed = this.#fetched === undefined ? await this.#resume() : undefined;
    // The server may have answered meanwhile.
    const router = this.#fetched === undefined ? resumed : this.#fetched;
    if (router === undefined) return;
    if (router === null) return this.#remove();
    const problems = await this.#converge(router).catch((error) => {
      this.#verify = true;
      const failed = [
        ...router.tunnels.map((tunnel) => [tunnel.id, whyStopped(router, tunnel) ?? down('daemon_failed')] as const),
        ...unsupportedStates(router),
      ];
      this.#report(router, this.#guarded ? 'ACTIVE' : 'ERROR', new Map(failed));
      this.inspector.note(router, { states: new Map(failed), snapshots: new Map() });
      throw error;
    });
    if (problems.length > 0) throw new Error(problems.join('; '));
  }

  async #converge(router: GatewaySpec): Promise<readonly string[]> {
    const verify = this.#verify;
    const guarded = this.#guarded;
    this.#verify = false;
    this.#guarded = undefined;
    const changed = guarded?.router !== router;
    if (verify || changed) await this.#firewall.set(verify);
    // The folder comes before the namespace and goes after it: it is how a restarted agent learns what it has to clean up.
    if (verify || changed) await this.#saving.runAgain();
    if (this.#tidy) await this.#files.recover();
    if (verify || changed) await this.#saveHash('');
    const built = await this.#home.build(router, verify);
    if (!built) return this.#standBy(router);
    const { site, problems, election } = built;
    if (site.namespace !== this.#daemon.namespace) {
      await this.#daemon.stop();
      this.#daemon = this.#newDaemon();
    }
    const haState = election?.state;
    if (haState && haState !== this.#haState) this.#log.info(`This host is the router's ${haState}`);
    this.#haState = haState;
    const rebuilt = verify || guarded?.site !== site;
    if (rebuilt) await this.#firewall.open();
    if ((rebuilt || changed) && problems.length === 0 && !built.obstacle)
      await this.#saveHash(this.#firewall.hashOf(router));
    this.#guarded = { router, site };
    if (rebuilt) await this.#takeOver();

    // Given no connections, the daemon is stopped and its files are removed.
    const running = haState === 'backup' ? { ...router, tunnels: [], unsupported: [] } : router;
    const { states, recheckInMs } = await this.inspector.watch(running, (requests) =>
      runTunnels(running, built, this.#daemon, this.#names, { ...requests, verify }),
    );
    if (router.protected_prefixes.length === 0) await this.#firewall.release();
    this.#report(router, problems.length > 0 ? 'ERROR' : 'ACTIVE', states);
    if (Number.isFinite(recheckInMs)) this.#applying.wakeWithin(recheckInMs);
    if (this.#tidy) await this.#daemon.maintain();
    this.#tidy = false;
    return problems;
  }

  /** At once, even while applying is stuck: the next agent would take the firewall back to what is saved. */
  async #save(): Promise<void> {
    const router = this.#fetched;
    if (router === undefined) return;
    if (router === null) return this.#saved.remove();
    await this.#files.create();
    await this.#saved.save(router);
  }

  #saveHash(hash: string): Promise<void> {
    return this.#files
      .write(APPLIED_HASH, hash)
      .catch((error) => this.#log.warn(`Could not save: ${messageOf(error)}`));
  }

  /** The router is another agent's to build, and is not here yet, or no longer. */
  async #standBy(router: GatewaySpec): Promise<[]> {
    this.#haState = 'backup';
    await this.#daemon.stop();
    this.#report(router, 'ACTIVE', new Map());
    this.inspector.note(router, { states: new Map(), snapshots: new Map() });
    return [];
  }

  /** As late as can be, since a stock daemon carries the tunnels until then. */
  async #takeOver(): Promise<void> {
    if (!(await this.#workplace.predecessor.end(this.#id, this.#home.namespace))) return;
    this.#log.info("Ended the stock agent's IKE daemon");
    await this.#daemon.stop();
  }

  /** A resumed router's sequence number is not known, so the server would pass its reports over. */
  #report(router: GatewaySpec, status: RouterState['status'], connections: RouterState['connections']): void {
    const haState = router.routing.ha ? (this.#haState ?? 'backup') : this.#haState;
    if (router !== this.#resumed) this.#reporter.report({ router, status, haState, connections });
  }

  async #remove(): Promise<void> {
    await this.#saving.runAgain();
    await this.#takeOver();
    await this.#daemon.stop();
    this.#verify = true;
    // It has come back meanwhile, and its firewall is set already.
    if (this.#fetched) return;
    await this.#firewall.forget();
    await this.#home.remove();
    await this.#files.removeAll();
    if (this.#fetched === null && this.#hints.length === 0 && !this.#asking) this.#onGone();
  }
}
