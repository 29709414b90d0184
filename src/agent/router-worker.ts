/**
 * One router on this host. Fetching, applying and reporting are separate loops, so that tunnels go on
 * healing while the server is slow or away.
 */
import { mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { type Bus, call } from '../contract/bus.js';
import type { DesiredRouter } from '../contract/desired.js';
import { fetchRouter, SERVER_TOPIC } from '../contract/methods.js';
import { applyTable, deleteTable } from '../linux/nftables.js';
import { down } from '../model/status.js';
import type { Log } from '../runtime/log.js';
import { Loop } from '../runtime/loop.js';
import type { Resolver } from '../runtime/resolver.js';
import type { Engine, IkeDaemon } from './engines/engine.js';
import { GUARD_TABLE, guardTable } from './guard.js';
import type { Host, RouterHome, Site } from './hosts/host.js';
import { PeerNames } from './peer-names.js';
import { Reporter } from './reporter.js';
import { connectionsOf, runTunnels, whyDisabled } from './tunnels.js';

export interface Workplace {
  readonly hostName: string;
  /** Holds a folder for each router that has, or may have, something on this host. */
  readonly folder: string;
  readonly bus: Bus;
  readonly host: Host;
  readonly engine: Engine;
  readonly resolve: Resolver;
  readonly log: Log;
}

export class RouterWorker {
  readonly #folder: string;
  readonly #log: Log;
  readonly #home: RouterHome;
  readonly #daemon: IkeDaemon;
  readonly #names: PeerNames;
  readonly #reporter: Reporter;
  readonly #fetching: Loop;
  readonly #applying: Loop;
  readonly #onGone: () => void;
  /** Undefined until the server has answered: silence is never a reason to stop anything. */
  #desired: DesiredRouter | null | undefined;
  #unansweredHints = 0;
  #verify = true;
  #guard: string | undefined;
  #guarded: { readonly router: DesiredRouter; readonly site: Site } | undefined;

  /** `onGone` is called once the router is no longer this host's and nothing of it remains. */
  constructor(id: string, { hostName, folder, bus, host, engine, resolve, log }: Workplace, onGone: () => void) {
    const onEvent = (): void => this.#applying.wake();
    this.#onGone = onGone;
    this.#folder = join(folder, id);
    this.#log = log.child({ router: id });
    this.#home = host.home(id);
    this.#daemon = engine.daemon({
      folder: join(this.#folder, 'ike'),
      namespace: this.#home.namespace,
      log: this.#log,
      onEvent,
    });
    this.#names = new PeerNames(join(this.#folder, 'peers.json'), resolve, onEvent);
    this.#reporter = new Reporter(bus, hostName, this.#log);
    this.#applying = new Loop({ task: 'apply the router', log: this.#log, run: () => this.#apply() });
    this.#fetching = new Loop({
      task: 'fetch the router',
      log: this.#log,
      run: async () => {
        const hints = this.#unansweredHints;
        this.#desired = await call(bus, SERVER_TOPIC, fetchRouter, { host: hostName, router_id: id });
        this.#unansweredHints -= hints;
        this.#applying.wake();
      },
    });
  }

  /** The router may have changed. */
  hint(): void {
    this.#unansweredHints += 1;
    this.#fetching.wake();
  }

  /** Trusts nothing: compares the host with the last desired state, and repeats every status to the server. */
  check(): void {
    this.#verify = true;
    this.#applying.wake();
    this.#reporter.repeat();
  }

  /** Leaves the router and its tunnels running. */
  async stop(): Promise<void> {
    await Promise.all([this.#fetching.stop(), this.#applying.stop(), this.#reporter.stop()]);
    this.#daemon.detach();
  }

  async #apply(): Promise<void> {
    const router = this.#desired;
    if (router === undefined) return;
    if (router === null) return this.#remove();
    const problems = await this.#converge(router).catch((error) => {
      this.#verify = true;
      const failed = connectionsOf(router).map(
        (member) => [member.connection.id, whyDisabled(router, member) ?? down('daemon_failed')] as const,
      );
      this.#reporter.report({ router, status: this.#guarded ? 'ACTIVE' : 'ERROR', connections: new Map(failed) });
      throw error;
    });
    if (problems.length > 0) throw new Error(problems.join('; '));
  }

  async #converge(router: DesiredRouter): Promise<readonly string[]> {
    const verify = this.#verify;
    const guarded = this.#guarded;
    this.#verify = false;
    this.#guarded = undefined;
    // The folder comes first and goes last: it is how a restarted agent learns what it has to clean up.
    if (verify) await mkdir(this.#folder, { recursive: true, mode: 0o700 });
    const { site, problems } = await this.#home.build(router, verify);
    if (verify || guarded?.router !== router || guarded.site !== site) await this.#protect(router, site, verify);
    this.#guarded = { router, site };

    const { states, lookAgainInMs } = await runTunnels(router, site, this.#daemon, this.#names);
    this.#reporter.report({ router, status: problems.length > 0 ? 'ERROR' : 'ACTIVE', connections: states });
    if (Number.isFinite(lookAgainInMs)) this.#applying.wakeWithin(lookAgainInMs);
    if (verify) await this.#daemon.tidy();
    return problems;
  }

  /** The router forwards only while the guard for its present connections is in place. */
  async #protect(router: DesiredRouter, site: Site, verify: boolean): Promise<void> {
    const table = router.vpnservices.length > 0 ? guardTable(site, router.vpnservices) : null;
    const guard = JSON.stringify(table);
    if (guard === this.#guard && !verify) return;
    try {
      await (table ? applyTable(site.namespace, GUARD_TABLE, table) : deleteTable(site.namespace, GUARD_TABLE));
    } catch (error) {
      if (guard !== this.#guard) await this.#home.setForwarding(false);
      throw error;
    }
    this.#guard = guard;
    if (verify) await this.#home.setForwarding(true);
  }

  async #remove(): Promise<void> {
    await this.#daemon.stop();
    await this.#home.remove();
    await rm(this.#folder, { recursive: true, force: true });
    this.#verify = true;
    if (this.#desired === null && this.#unansweredHints === 0) this.#onGone();
  }
}
