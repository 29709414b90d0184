/**
 * strongSwan as an engine: one charon for each gateway, controlled over vici.
 *
 * Each step lists the SAs, plans the configuration, sets the kernel's routes and policies, loads what has changed, and
 * then closes and initiates SAs as the controller decides. No step waits for a peer: the daemon's events cause the
 * next.
 */
import { isDeepStrictEqual } from 'node:util';
import type { EspBackend } from '../../../linux/kernel.js';
import { probesPeer } from '../../../model/connection-rules.js';
import { down } from '../../../model/status.js';
import { waitFor, within } from '../../../runtime/wait.js';
import { isNotListening } from '../../../wire/unix-socket.js';
import type { NamespaceLayout } from '../../datapath/datapath.js';
import { EarlyPackets } from '../early-packets.js';
import type { AddressOwnership, DaemonContext, IkeDaemon, IkeResult, Requests, Tunnel } from '../engine.js';
import { settingsRefused } from '../failures.js';
import { KernelState } from '../kernel-state.js';
import { connectionIdOfChild } from '../sa-names.js';
import { activeSasAmong } from './active-sas.js';
import { AFTER_CLOSING_MS } from './controller.js';
import { planWithSas } from './planner.js';
import { CharonProcess } from './process.js';
import { installedSas, liveChildren, unmatchedMainModes } from './sas.js';
import { Session } from './session.js';
import { settingsFile } from './settings.js';
import { snapshotOf } from './snapshots.js';

const START_TIMEOUT_MS = 30_000;
const LAST_COUNT_MS = 1000;

/** What the agent holds for one daemon process. */
interface Run {
  readonly session: Session;
  /** The daemon of a device has none. */
  readonly kernel: KernelState | undefined;
  readonly early: EarlyPackets;
}

export class Charon implements IkeDaemon {
  readonly #esp: EspBackend;
  readonly #context: DaemonContext;
  readonly #process: CharonProcess;
  #run: Run | undefined;
  #settings: string | undefined;

  constructor(esp: EspBackend, context: DaemonContext) {
    this.#esp = esp;
    this.#context = context;
    this.#process = new CharonProcess(context);
  }

  async converge(
    layout: NamespaceLayout,
    tunnels: readonly Tunnel[],
    ownership: AddressOwnership,
    requests: Requests,
  ): Promise<IkeResult> {
    try {
      return await this.#step(await this.#connect(tunnels), layout, tunnels, ownership, requests);
    } catch (error) {
      this.detach();
      return this.#process.handleFailure(error, tunnels);
    }
  }

  async maintain(): Promise<void> {
    this.#run?.kernel?.noteCheck();
    await this.#process.trimLog();
    if (this.#run && !(await this.#process.isRunning())) {
      this.detach();
      this.#context.onEvent();
    }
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
    this.#run = undefined;
    this.#settings = undefined;
  }

  /** The counters end with the SAs, so they are read a last time. */
  async #countAndDetach(): Promise<void> {
    await this.#run?.early.set({ peers: [], spis: [] });
    if (this.#run)
      await within('the final counters', LAST_COUNT_MS, this.#run.session.listSas()).catch(() => undefined);
    this.detach();
  }

  async #step(
    { session, kernel, early }: Run,
    layout: NamespaceLayout,
    tunnels: readonly Tunnel[],
    ownership: AddressOwnership,
    requests: Requests,
  ): Promise<IkeResult> {
    const { loaded, controller } = session;
    const salt = (await this.#process.salt()) + ownership.epoch;
    let sas = await session.listSas();
    const { plan, shadowed } = planWithSas(tunnels, salt, session, sas, performance.now());
    await this.#context.device?.prepare(await this.#process.pid());
    const lost = await kernel?.converge(layout, plan.tunnels, requests, {
      installed: installedSas(plan, sas),
      listAgain: async () => installedSas(plan, await session.listSas()),
      live: liveChildren(sas),
    });
    if (await session.unload(plan)) {
      const changed = plan.tunnels.filter(({ ike }) => !loaded.has(ike));
      // The list is read while neither the old settings nor the new are loaded, so it has just the old negotiations.
      const halfOpen = changed.length > 0 ? unmatchedMainModes(changed, await session.listSas()) : [];
      for (const { id } of halfOpen) await session.perform({ kind: 'close-ike', id });
    }
    const refusals = await session.load(plan);
    // Loading and unloading can start and end SAs.
    if (!isDeepStrictEqual(session.loaded, loaded)) sas = await session.listSas();
    // A listing is not a snapshot: children that move to a rekeyed IKE SA meanwhile can be missed once.
    if (controller.seemsDown(plan, sas)) sas = await session.listSas();
    const resetting = plan.tunnels.filter(
      ({ connection }) => requests.resets.has(connection.id) || lost?.has(connection.id),
    );
    const closures = controller.reset(resetting, sas);
    // An SA that is being closed is still listed, so nothing is initiated until the next step.
    const mayInitiate = ownership.connected && closures.length === 0;
    const certificates = await session.peerCertificates.judge(plan, sas, Date.now());
    const decision = controller.decide(plan, sas, performance.now(), mayInitiate, certificates.bySa);
    const { states, actions, rekeyRefusals, recheckInMs } = decision;
    const spis = sas.flatMap(({ children }) => children.flatMap((child) => child['spi-in'] ?? []));
    await early.set({ peers: decision.replacing, spis });
    for (const action of [...closures, ...actions]) await session.perform(action);
    const attempted = new Set(actions.map((action) => action.kind === 'initiate' && connectionIdOfChild(action.child)));
    const snapshots = plan.tunnels.map((tunnel) => {
      const { id } = tunnel.connection;
      return [
        id,
        snapshotOf(
          tunnel,
          sas,
          { attempted: attempted.has(id), rekeyRefusal: rekeyRefusals.get(id) },
          certificates.bySa,
        ),
      ] as const;
    });

    const refused = plan.tunnels
      .filter(({ ike, connection }) => refusals.has(ike) && states.get(connection.id)?.status !== 'ACTIVE')
      .map(({ ike, connection }) => [connection.id, settingsRefused(refusals.get(ike) ?? '')] as const);
    const shadowedStates = shadowed
      .filter((id) => states.get(id)?.status !== 'DOWN')
      .map((id) => [id, down('shadowed')] as const);
    return {
      states: new Map([...states, ...refused, ...shadowedStates]),
      snapshots: new Map(snapshots),
      activeSas: activeSasAmong(sas),
      recheckInMs: closures.length > 0 ? AFTER_CLOSING_MS : Math.min(recheckInMs, certificates.recheckInMs),
    };
  }

  /** Adopts the daemon or starts it, with the settings that `tunnels` need. */
  async #connect(tunnels: readonly Tunnel[]): Promise<Run> {
    const timeouts = tunnels.map(({ connection }) => (probesPeer(connection.dpd) ? connection.dpd.timeout : 0));
    const settings = settingsFile(this.#esp, Math.max(...timeouts), this.#context.device?.number);
    if (this.#run && settings === this.#settings) return this.#run;
    const running = await this.#process.isRunning();
    if (!running) this.detach();
    const run = this.#run ?? (await this.#open(running, settings));
    this.#run = run;
    if (running && (await this.#process.configure(settings))) await run.session.reloadSettings();
    this.#settings = settings;
    return run;
  }

  async #open(running: boolean, settings: string): Promise<Run> {
    const { log, onEvent } = this.#context;
    const checkAlive = running ? () => this.#process.checkAdopted() : await this.#process.start(settings);
    const onLost = (): void => {
      log.warn('Lost the IKE daemon');
      this.detach();
      onEvent();
    };
    const attempt = async (): Promise<Session | undefined> => {
      try {
        return await Session.open(this.#process.file('vici'), this.#context, onLost, this.#process.peerRecords);
      } catch (error) {
        await checkAlive();
        if (isNotListening(error)) return undefined;
        throw error;
      }
    };
    const session = await waitFor('charon to listen', attempt, { timeoutMs: START_TIMEOUT_MS, everyMs: 3 });
    log.info({ esp: session.esp }, running ? 'Adopted the IKE daemon' : 'Started the IKE daemon');
    const { namespace, device } = this.#context;
    const kernel = device
      ? undefined
      : new KernelState({ engine: 'strongswan', esp: session.esp, adopted: running, log });
    const early = new EarlyPackets(namespace, device?.number ?? 0, log);
    early.adopt(await this.#process.pid());
    return { session, kernel, early };
  }
}
