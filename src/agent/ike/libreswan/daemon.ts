/**
 * Libreswan as an engine: one pluto for each gateway, controlled with whack and addconn, and watched through its log.
 *
 * Each step lists the SAs, plans the conns, sets the kernel's routes and policies, removes the conns that are out of
 * date, adds the new ones, and then closes and initiates SAs as the controller decides. No step waits for a peer: a
 * line in the log causes the next.
 */
import { CommandError } from '../../../linux/run.js';
import { waitFor } from '../../../runtime/wait.js';
import type { NamespaceLayout } from '../../datapath/datapath.js';
import type { AddressOwnership, DaemonContext, IkeDaemon, IkeResult, Requests, Tunnel } from '../engine.js';
import { KernelState } from '../kernel-state.js';
import { KernelCounters } from './counters.js';
import { keyFacts } from './keys.js';
import { makePlan } from './plan.js';
import { PlutoProcess } from './process.js';
import { carryingConns, installedSas } from './sas.js';
import { Session } from './session.js';
import { snapshotOf } from './snapshots.js';

const START_TIMEOUT_MS = 30_000;
/** No socket to the daemon stays open, so its exit is noticed only by checking this often. */
const LIVENESS_INTERVAL_MS = 500;
/** The log is the only source of events, so a daemon that cannot write it is polled this often. */
const WITHOUT_LOG_MS = 3000;

/** What the agent holds for one daemon process. */
interface Run {
  readonly session: Session;
  readonly kernel: KernelState;
  readonly livenessTimer: NodeJS.Timeout;
}

export class Pluto implements IkeDaemon {
  readonly #context: DaemonContext;
  readonly #process: PlutoProcess;
  readonly #counters: KernelCounters;
  #run: Run | undefined;

  constructor(context: DaemonContext) {
    this.#context = context;
    this.#process = new PlutoProcess(context);
    this.#counters = new KernelCounters(context.namespace, context.count);
  }

  async converge(
    layout: NamespaceLayout,
    tunnels: readonly Tunnel[],
    ownership: AddressOwnership,
    requests: Requests,
  ): Promise<IkeResult> {
    try {
      this.#run ??= await this.#open();
      const { session, kernel } = this.#run;
      const { controller, version } = session;
      const salt = (await this.#process.salt()) + ownership.epoch;
      let sas = await session.listSas();
      const facts = keyFacts(salt, session.loaded, sas, controller.diagnosis);
      const keyed = session.keyChoice.choose(tunnels, facts, performance.now());
      const { loaded, nss } = session;
      const plan = makePlan(keyed, { salt, version, loaded, carrying: carryingConns(sas), roots: nss.roots });
      const hasStaleRoots = controller.diagnosis.hasFoundNoRoots && plan.nss.own.size > 0;
      // Version 4 crashes if it rereads its certificates while a `%any` peer has an SA.
      const canReread = !sas.some(({ caller }) => caller);
      if ((hasStaleRoots || nss.needsRestart(plan.nss, canReread)) && (await this.terminate()))
        return await this.converge(layout, tunnels, ownership, requests);
      const lost = await kernel.converge(layout, plan.tunnels, requests, {
        installed: installedSas(plan, sas),
        listAgain: async () => installedSas(plan, await session.listSas()),
      });
      this.#counters.learn(plan, sas);
      const resetting = plan.tunnels.filter(
        ({ connection }) => requests.resets.has(connection.id) || lost.has(connection.id),
      );
      const removals = [
        ...controller.removeOutdated(plan, session.loaded, sas, performance.now()),
        ...controller.reset(resetting, sas),
      ];
      for (const action of removals) await session.perform(action);
      await session.load(plan, layout);
      if (removals.length > 0) sas = await session.listSas();
      const { actions, ...seen } = controller.decide(plan, session.loaded, sas, performance.now(), ownership.connected);
      for (const action of actions) await session.perform(action);
      const [negotiated] = requests.detailed
        ? await Promise.all([session.listAlgorithms(), this.#counters.read()])
        : [];
      const started = new Set(actions.map((action) => action.kind === 'initiate' && action.conn));
      const snapshots = plan.tunnels.map((tunnel) => {
        const attempted = tunnel.pairs.some(({ conn }) => started.has(conn));
        const { id } = tunnel.connection;
        return [
          id,
          snapshotOf(tunnel, sas, { attempted, rekeyRefusal: seen.rekeyRefusals.get(id) }, negotiated),
        ] as const;
      });
      const logUnwritable = this.#context.files.failing && !this.#process.onSpare;
      const recheckInMs = logUnwritable ? Math.min(seen.recheckInMs, WITHOUT_LOG_MS) : seen.recheckInMs;
      return { states: seen.states, activeSas: seen.activeSas, recheckInMs, snapshots: new Map(snapshots) };
    } catch (error) {
      this.detach();
      return this.#process.handleFailure(error, tunnels);
    }
  }

  maintain(): Promise<void> {
    this.#run?.kernel.noteCheck();
    return this.#process.trimLog();
  }

  async terminate(): Promise<boolean> {
    await this.#countAndDetach();
    return this.#process.endForRestart();
  }

  async stop(): Promise<void> {
    await this.#countAndDetach();
    await this.#process.remove();
  }

  detach(): void {
    this.#run?.session.close();
    clearInterval(this.#run?.livenessTimer);
    this.#counters.stop();
    this.#run = undefined;
  }

  /** The counters end with the SAs, so they are read a last time. */
  async #countAndDetach(): Promise<void> {
    if (this.#run) await this.#counters.read().catch(() => undefined);
    this.detach();
  }

  /** Adopts the daemon or starts it. */
  async #open(): Promise<Run> {
    const running = await this.#process.isRunning();
    const checkAlive = running ? () => this.#process.checkAdopted() : await this.#process.start();
    const attempt = async (): Promise<Session | undefined> => {
      await checkAlive();
      const socket = await this.#process.socket();
      if (!socket) return undefined;
      return Session.open(this.#process, socket, this.#context).catch((error) => {
        // The socket is there a moment before the daemon listens on it.
        if (error instanceof CommandError && !error.timedOut) return undefined;
        throw error;
      });
    };
    const session = await waitFor('pluto to listen', attempt, { timeoutMs: START_TIMEOUT_MS, everyMs: 5 });
    const { log } = this.#context;
    log.info({ engine: 'libreswan' }, running ? 'Adopted the IKE daemon' : 'Started the IKE daemon');
    const kernel = new KernelState({ engine: 'libreswan', esp: 'kernel', adopted: running, log });
    return { session, kernel, livenessTimer: this.#watch() };
  }

  #watch(): NodeJS.Timeout {
    const livenessTimer: NodeJS.Timeout = setInterval(async () => {
      if ((await this.#process.isRunning().catch(() => true)) || this.#run?.livenessTimer !== livenessTimer) return;
      this.#context.log.warn('Lost the IKE daemon');
      this.detach();
      this.#context.onEvent();
    }, LIVENESS_INTERVAL_MS);
    return livenessTimer;
  }
}
