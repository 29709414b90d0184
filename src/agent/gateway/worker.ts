/**
 * Keeps one gateway on this host as the server wants it.
 *
 * The server, the disk and the IKE daemon can each hang, and none may hold up work that does not need it. So five loops
 * run apart: fetching the spec, setting the firewall, saving the spec, applying it through the pipeline, and reporting.
 * Tunnels then go on healing while the server is unreachable, and a change reaches the firewall while a disk hangs.
 *
 * Only an answer from the server removes a gateway; silence never does. A state is always reported together with the
 * spec that produced it, even if a newer one has arrived since.
 */
import { type GatewaySpec, headersOf, type Names } from '../../contract/gateway-spec.js';
import { INSPECT_TIMEOUT_MS, RESTART_TIMEOUT_MS } from '../../contract/methods.js';
import type { BgpRoutes } from '../../model/bgp.js';
import type { DaemonRestart } from '../../model/daemon-restart.js';
import type { Inspection } from '../../model/diagnostics.js';
import type { Log } from '../../runtime/log.js';
import { Loop } from '../../runtime/loop.js';
import type { Sealer } from '../../runtime/sealer.js';
import { within } from '../../runtime/wait.js';
import { failedResult, type IkeContext } from '../ike/stage.js';
import type { RoutingResult } from '../routing/stage.js';
import type { GatewayFiles } from '../stage/gateway-files.js';
import { gatewayLog } from '../stage/gateway-log.js';
import type { StageContext } from '../stage/stage.js';
import { Inspector } from '../telemetry/inspector.js';
import type { ServerLink } from '../upstream/server-link.js';
import type { GatewaySync } from './comparison.js';
import { Fetcher } from './fetcher.js';
import { Pipeline, type Stages } from './pipeline.js';
import { type GatewayState, Reporter } from './reporter.js';
import { PendingRequests } from './requests.js';
import { contentOf, SavedSpec } from './saved-spec.js';
import type { BuildTurns } from './turns.js';
import { Withdrawals } from './withdrawals.js';

export interface StagesContext extends StageContext, Pick<IkeContext, 'count'> {
  /** The `onEvent` of the links stage. It wakes the firewall too, whose rules depend on the links. */
  readonly onLinksEvent: () => void;
}

export interface WorkerContext {
  readonly hostName: string;
  readonly server: ServerLink;
  readonly sealer: Sealer;
  readonly log: Log;
  /** Whether the network itself stops two hosts from using a gateway's address at once. */
  readonly fenced: boolean;
  readonly turns: BuildTurns;
  readonly namespaceExists: (name: string) => Promise<boolean>;
  readonly filesOf: (routerId: string, log: Log) => GatewayFiles;
  readonly stagesOf: (context: StagesContext) => Stages;
}

/** A spec from the server, or one that an earlier agent saved, which serves until the server answers. */
type Wanted =
  { readonly kind: 'fetched'; readonly spec: GatewaySpec } | { readonly kind: 'saved'; readonly spec: GatewaySpec };

/** What the worker knows of what the host should have. */
type Desired =
  { readonly kind: 'unknown' } | { readonly kind: 'server unreachable' } | Wanted | { readonly kind: 'removed' };

/** What a gateway whose routing has failed says of its pair. */
const UNKNOWN_TWIN = { state: 'idle', linked: false };

export class GatewayWorker {
  readonly inspector: Inspector;
  readonly #context: WorkerContext;
  readonly #log: Log;
  readonly #files: GatewayFiles;
  readonly #savedSpec: SavedSpec;
  readonly #requests = new PendingRequests();
  readonly #withdrawals = new Withdrawals(() => this.#run());
  readonly #pipeline: Pipeline;
  readonly #fetcher: Fetcher;
  readonly #saving: Loop;
  readonly #applying: Loop;
  readonly #reporter: Reporter;
  readonly #onGone: () => void;
  #desired: Desired = { kind: 'unknown' };
  #names: Names | undefined;
  #stopped = false;
  #origin: 'built' | 'adopted' = 'built';

  /** `onGone` is called once the gateway is no longer this host's and nothing of it remains. */
  constructor(routerId: string, context: WorkerContext, onGone: () => void) {
    const { hostName, server, sealer } = context;
    const log = gatewayLog(context.log, hostName, routerId, () => this.#names);
    const files = context.filesOf(routerId, log);
    this.#context = context;
    this.#log = log;
    this.#files = files;
    this.#onGone = onGone;
    this.#savedSpec = new SavedSpec(routerId, files, sealer);
    this.inspector = new Inspector(files, log);
    const stages = context.stagesOf({
      routerId,
      files,
      log,
      count: this.inspector.counters.count,
      onEvent: () => this.#applying.wake(),
      onLinksEvent: () => {
        this.#pipeline.firewall.wake();
        this.#applying.wake();
      },
    });
    this.#pipeline = new Pipeline(stages, { files, log, saved: () => this.#saving.runAgain() });
    this.#fetcher = new Fetcher({
      log,
      fetch: (turn) => server.fetch(routerId, turn),
      saved: () => this.#savedSpec.load(),
      onAnswer: (spec) => this.#onAnswer(spec),
      onFailure: () => this.noteServerUnreachable(),
    });
    // The tasks' names are labels of the loop metrics.
    this.#saving = new Loop({ task: 'save the router', log, run: () => this.#save() });
    this.#applying = new Loop({ task: 'apply the router', log, run: () => this.#apply() });
    this.#reporter = new Reporter(server, hostName, log);
    this.#applying.wake();
  }

  get sync(): GatewaySync {
    return { fetcher: this.#fetcher, reporter: this.#reporter };
  }

  get namespace(): string {
    return this.#pipeline.namespace;
  }

  /** Whether its folder in the state directory cannot be written. */
  get diskFailing(): boolean {
    return this.#files.failing;
  }

  /**
   * Whether a fingerprint of the namespace shows all that was built. It does not if Neutron, or an HA router's
   * keepalived, changes it too.
   */
  get fingerprintable(): boolean {
    const { applied } = this.#pipeline;
    return applied !== undefined && !applied.spec.routing.ha && !applied.foreign;
  }

  /** The spec may have changed. A hint with a revision that has been fetched already is ignored. */
  hint(revision?: number): void {
    this.#fetcher.hint(revision);
  }

  /** Waits for a pass, and says whether the gateway was adopted from an earlier agent without a rebuild. */
  async wasAdopted(): Promise<boolean> {
    await this.#applying.runAgain();
    return this.#origin === 'adopted';
  }

  /**
   * The periodic check. It observes the daemon. With `rebuild`, it first sets everything in the namespace again.
   * Returns true if that succeeded. It takes as long as the pass does.
   */
  async check(rebuild: boolean): Promise<boolean> {
    if (rebuild) this.#requests.verify();
    this.#requests.maintain();
    await this.#requests.withDetails(() => this.#applying.runAgain());
    return !this.#requests.verifying;
  }

  /** Runs a pass that brings the inspector up to date, and then `after`. Returns false if that takes too long to wait for. */
  refresh(after?: () => Promise<void>): Promise<boolean> {
    const pass = this.#requests.withDetails(() => this.#applying.runAgain()).then(after);
    return within('a pass over the gateway', INSPECT_TIMEOUT_MS, pass).then(
      () => true,
      () => false,
    );
  }

  /** The inspection is null for a connection that does not run here. Unless it is `fresh`, it is what was last seen. */
  async inspect(connectionId: string): Promise<{ fresh: boolean; inspection: Inspection | null }> {
    const fresh = await this.refresh(() => this.inspector.readBandwidth(connectionId, this.#pipeline.namespace));
    return { fresh, inspection: this.inspector.inspect(connectionId) };
  }

  /** Closes a connection's SAs and starts it again. Returns false for a connection that does not run here. */
  async reset(connectionId: string): Promise<boolean> {
    if (!this.inspector.noteReset(connectionId)) return false;
    this.#requests.reset(connectionId);
    await this.refresh();
    return true;
  }

  /** Null for a connection that does not run here. */
  async routesOf(connectionId: string): Promise<BgpRoutes | null> {
    return this.inspector.states.has(connectionId) ? this.#pipeline.routing.routesOf(connectionId) : null;
  }

  /** Ends the IKE daemon and starts a new one. It does not wait for the tunnels to come up again. */
  async restartDaemon(): Promise<DaemonRestart> {
    let outcome: DaemonRestart | undefined;
    const withdraw = this.#requests.restart((restarted) => {
      // The inspector has not yet recorded this pass, so it still has the old daemon's SAs.
      outcome = { restarted, connections: restarted ? this.inspector.connectionsUp : [] };
    });
    await within('the restart', RESTART_TIMEOUT_MS, this.#applying.runAgain()).finally(withdraw);
    if (!outcome) throw new Error("The gateway or its new IKE daemon failed; the agent's log says why.");
    return outcome;
  }

  /** For as long as the server has never answered, the gateway may then be started from its saved spec. */
  noteServerUnreachable(): void {
    if (this.#desired.kind === 'unknown') this.#desire({ kind: 'server unreachable' });
  }

  /** Leaves the gateway and its tunnels running. */
  async stop(): Promise<void> {
    this.#stopped = true;
    const loops = [this.#fetcher, this.#pipeline.firewall, this.#saving, this.#applying, this.#reporter];
    await Promise.all(loops.map((loop) => loop.stop()));
    this.#withdrawals.stop();
    this.#pipeline.detach();
  }

  /** Call `stop` first. Takes the gateway off the host, although the server has not asked for that. */
  async evict(): Promise<void> {
    this.#desire({ kind: 'removed' });
    await this.#save();
    await this.#remove();
    this.#pipeline.detach();
  }

  #onAnswer(spec: GatewaySpec | null): void {
    const before = this.#desired;
    if (spec) this.#names = spec.names;
    // A new name is no reason for a pass.
    if (
      spec &&
      before.kind === 'fetched' &&
      contentOf({ ...spec, names: before.spec.names }) === contentOf(before.spec)
    )
      return;
    this.#desire(spec ? { kind: 'fetched', spec } : { kind: 'removed' });
  }

  #desire(desired: Desired): void {
    this.#desired = desired;
    this.#withdrawals.update('spec' in desired ? desired.spec : undefined, this.#pipeline.routing);
    this.#saving.wake();
    this.#run();
  }

  #run(): void {
    this.#pipeline.routing.closeWithdrawn(this.#withdrawals.steps);
    this.#pipeline.firewall.setSpec(this.#withdrawals.running);
    this.#applying.wake();
  }

  /** This must not wait for the pipeline, because the next agent would take the firewall back to whatever is saved. */
  async #save(): Promise<void> {
    const desired = this.#desired;
    if (desired.kind === 'removed') return this.#savedSpec.remove();
    if (desired.kind !== 'fetched') return;
    await this.#files.create();
    await this.#savedSpec.save(desired.spec);
  }

  async #apply(): Promise<void> {
    if (!isKnown(this.#desired)) await this.#resume();
    const desired = this.#desired;
    if (!('spec' in desired && this.#requests.verifying)) return this.#applyNewest();
    const project = this.#names?.router?.project_id ?? '';
    return this.#context.turns.take(project, async () => {
      if (!this.#stopped) await this.#applyNewest();
    });
  }

  async #applyNewest(): Promise<void> {
    const desired = this.#desired;
    if (desired.kind === 'removed') await this.#remove();
    else if ('spec' in desired) await this.#set({ ...desired, spec: this.#withdrawals.running ?? desired.spec });
  }

  /**
   * Until the server answers, a running gateway is adopted from its saved spec. After a reboot, one is started from it
   * only once the server has proved unreachable, and only where the network stops two hosts from sharing its address.
   */
  async #resume(): Promise<void> {
    const running = await this.#context.namespaceExists(this.namespace);
    const mayStart = this.#desired.kind === 'server unreachable' && this.#context.fenced;
    const spec = running || mayStart ? await this.#savedSpec.load() : undefined;
    if (!spec) return;
    this.#names ??= spec.names;
    if (running && (await this.#pipeline.adopt(spec))) {
      this.#requests.skipVerification();
      this.#origin = 'adopted';
      this.#log.debug('Adopted the gateway without a rebuild');
    }
    // The server may have answered meanwhile.
    if (isKnown(this.#desired)) return;
    this.#desired = { kind: 'saved', spec };
    this.#withdrawals.update(spec, this.#pipeline.routing);
    this.#pipeline.firewall.setSpec(spec);
  }

  async #set(wanted: Wanted): Promise<void> {
    const { spec } = wanted;
    const [requests, withdrawals] = [this.#requests.take(), this.#withdrawals.steps];
    await this.inspector.countFor(headersOf(spec).map(({ id }) => id));
    const observed = await this.#pipeline.set(spec, requests, withdrawals).catch((error) => {
      this.#requests.putBack(requests);
      this.#publish(wanted, this.#pipeline.applied ? 'ACTIVE' : 'ERROR', failedResult(spec));
      throw error;
    });
    if (!observed) return this.#requests.putBack(requests);
    this.#withdrawals.noteApplied(withdrawals);

    const { links, tunnels } = observed;
    const problems = links?.problems ?? [];
    this.#publish(wanted, problems.length > 0 ? 'ERROR' : 'ACTIVE', tunnels);
    if (Number.isFinite(tunnels.recheckInMs)) this.#applying.wakeWithin(tunnels.recheckInMs);
    if (links) await this.inspector.saveCounters(requests.detailed);
    // The loop then retries with back-off.
    if (problems.length > 0) throw new Error(problems.join('; '));
  }

  #publish({ kind, spec }: Wanted, status: GatewayState['status'], result: RoutingResult): void {
    this.inspector.record(spec, result);
    // A saved spec lacks the current sequence number, so the server would ignore its reports.
    if (kind === 'saved') return;
    const haState = this.#pipeline.haState ?? (spec.routing.ha ? 'backup' : undefined);
    this.#reporter.report({
      spec,
      status,
      haState,
      twin: result.twin ?? (spec.twin && UNKNOWN_TWIN),
      connections: result.states,
    });
  }

  async #remove(): Promise<void> {
    const hasComeBack = (): boolean => this.#desired.kind !== 'removed';
    this.#requests.verify();
    await this.#pipeline.remove(hasComeBack);
    if (!hasComeBack() && this.#fetcher.idle) this.#onGone();
  }
}

function isKnown({ kind }: Desired): boolean {
  return kind !== 'unknown' && kind !== 'server unreachable';
}
