/**
 * The BIRD of one gateway. Like the IKE daemon it outlives the agent, and the next agent adopts it.
 *
 * One that is ended in order tells its peers and removes its routes. One that crashes does neither, so the next is
 * started in graceful restart (RFC 4724): the kernel keeps the routes meanwhile, and so does a peer that supports it.
 */
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { Detached } from '../../../linux/detached.js';
import { namespaceExists } from '../../../linux/namespaces.js';
import { flushBirdRoutes, hasBirdRoutes, tablesWithBirdRoutes } from '../../../linux/policy-routing.js';
import { readProc } from '../../../linux/processes.js';
import { run } from '../../../linux/run.js';
import { type Tail, tail } from '../../../linux/tail.js';
import { canonicalAddress } from '../../../model/addresses.js';
import { type BgpRoutes, MOST_REJECTED_LISTED } from '../../../model/bgp.js';
import { TimeoutError, waitFor } from '../../../runtime/wait.js';
import { BirdClient, unlessRefused } from '../../../wire/bird/client.js';
import { isNotListening } from '../../../wire/unix-socket.js';
import type { StageContext } from '../../stage/stage.js';
import type { Observation, PasswordFaults } from '../session-states.js';
import { rejectionsOf, type Session } from '../sessions.js';
import type { TwinPlan } from '../twin/plan.js';
import { birdConfig, memoryLimitOf, RECOVERY_SECONDS } from './config.js';
import { Limits } from './limits.js';
import { kernelTablesIn, protocolOf, tableOf } from './names.js';
import { parseBfd, parsePrefixes, parseSessions } from './replies.js';
import { twinProtocolOf } from './twin-config.js';

const FOLDER = 'bgp';
const TIMEOUT_MS = 20_000;
const GRACE_MS = 3000;

export interface BirdStatus {
  /** By connection id. */
  readonly sessions: ReadonlyMap<string, Observation>;
  /** Whether BGP with the router's other gateway is up. */
  readonly linked: boolean;
}

export class Bird {
  readonly #context: StageContext;
  readonly #process: Detached;
  readonly #limits = new Limits();
  readonly #lists = pLimit(1);
  readonly #waitingLists = new Map<string, Promise<BgpRoutes>>();
  #client: BirdClient | undefined;
  #log: Tail | undefined;
  /** The configuration that the daemon is known to run. */
  #config: string | undefined;
  /** Whether a session has been disabled since then. */
  #disabled = false;
  /** Until when a daemon that has crashed may be in graceful restart. */
  #recoversUntil = 0;

  constructor(context: StageContext, namespace: string) {
    const { files } = context;
    this.#context = context;
    this.#process = new Detached('bird', join(files.folder, FOLDER), namespace, files.spareFor(FOLDER));
  }

  get namespace(): string {
    return this.#process.namespace;
  }

  /** Adopts or starts the daemon, gives it exactly these sessions, and returns what it has of them. */
  async converge(sessions: readonly Session[], twin: TwinPlan | undefined, verify: boolean): Promise<BirdStatus> {
    if (verify && !(await this.#process.isRunning())) this.detach();
    try {
      const config = birdConfig(this.#context.routerId, sessions, twin);
      const changed = config !== this.#config;
      const client = await this.#configure(config);
      const limit = memoryLimitOf(sessions, twin);
      if (changed) await run('prlimit', [`--pid=${await this.#process.pid()}`, `--data=${limit}:`]);
      if (changed && performance.now() < this.#recoversUntil) await this.#flushUnusedTables(config);
      const seen = await observe(client, sessions);
      return { ...seen, sessions: await this.#limits.repair(client, sessions, seen.sessions, changed) };
    } catch (error) {
      this.detach();
      if (error instanceof TimeoutError) await this.#process.terminate(0);
      throw error;
    }
  }

  /** What a daemon that is running has of these sessions. It starts none, and changes nothing. */
  async peek(sessions: readonly Session[]): Promise<BirdStatus | undefined> {
    return (await this.#process.isRunning()) ? this.#apart((client) => observe(client, sessions)) : undefined;
  }

  /** Closes the session, which drops its routes at both ends, and begins it again. */
  async restart(session: Session): Promise<void> {
    await this.#client?.command(`restart ${protocolOf(session)}`);
  }

  /** Closes the session until the next `converge`. This may overlap any other call, and needs no disk. */
  async disable(session: Session): Promise<void> {
    this.#disabled = true;
    await this.#client?.command(`disable ${protocolOf(session)}`).catch(unlessRefused);
  }

  /** This may overlap any other call. Long lists are costly, so one is made at a time, and callers that wait share it. */
  routesOf(session: Session): Promise<BgpRoutes> {
    const waiting = this.#waitingLists.get(session.connectionId);
    if (waiting) return waiting;
    const listing = this.#lists(() => {
      this.#waitingLists.delete(session.connectionId);
      return this.#list(session);
    });
    this.#waitingLists.set(session.connectionId, listing);
    return listing;
  }

  #list(session: Session): Promise<BgpRoutes> {
    return this.#apart(async (client) => {
      const list = async (which: string): Promise<string[]> =>
        parsePrefixes(await client.command(`show route table ${tableOf(session)} ${which}`));
      const established =
        (await observe(client, [session])).sessions.get(session.connectionId)?.state === 'established';
      const rejected = (await list('filtered')).slice(0, MOST_REJECTED_LISTED);
      return {
        learned: await list(`protocol ${protocolOf(session)}`),
        rejected,
        advertised: established ? await list(`export ${protocolOf(session)}`) : [],
        rejection_reasons: rejectionsOf(session, rejected),
      };
    });
  }

  /** The kernel drops a segment with a wrong signature before BIRD sees it, and counts that for the whole namespace. */
  async passwordFaults(): Promise<PasswordFaults> {
    const pid = await this.#process.pid();
    const text = (pid && readProc(pid, 'net/netstat')) || '';
    const [names = [], values = []] = (text.match(/^TcpExt:.*/gm) ?? []).map((line) => line.split(' '));
    const count = (name: string): number => Number(values[names.indexOf(name)] ?? 0);
    return { wrong: count('TCPMD5Failure'), missing: count('TCPMD5NotFound'), unexpected: count('TCPMD5Unexpected') };
  }

  maintain(): Promise<void> {
    return this.#process.trim('out');
  }

  /** Ends the daemon and removes all that it made. Stopping nothing succeeds. */
  async stop(): Promise<void> {
    this.detach();
    const ended = await this.#process.terminate(GRACE_MS);
    if (!ended && !(await this.#process.hasFiles())) return;
    if (await namespaceExists(this.namespace)) await flushBirdRoutes(this.namespace);
    await this.#process.removeFiles();
  }

  /** Stops watching the daemon, and leaves it running. */
  detach(): void {
    this.#client?.close();
    this.#log?.close();
    [this.#client, this.#log, this.#config] = [undefined, undefined, undefined];
  }

  async #configure(config: string): Promise<BirdClient> {
    const client = this.#client ?? (await this.#open(config));
    if (config !== this.#config || this.#disabled) {
      await this.#process.configure(config);
      // BIRD enables again what only a command has disabled.
      this.#disabled = false;
      await client.command('configure');
      this.#config = config;
    }
    return client;
  }

  /** In graceful restart BIRD leaves the kernel's routes alone, also in a table that it no longer has. */
  async #flushUnusedTables(config: string): Promise<void> {
    const used = kernelTablesIn(config);
    for (const table of await tablesWithBirdRoutes(this.namespace))
      if (!used.includes(table)) await flushBirdRoutes(this.namespace, table);
  }

  async #open(config: string): Promise<BirdClient> {
    const { log, onEvent } = this.#context;
    const running = await this.#process.isRunning();
    const checkAlive = running ? () => this.#process.checkAdopted() : await this.#start(config);
    const onLost = (): void => {
      log.warn('Lost the BGP daemon');
      this.detach();
      onEvent();
    };
    const attempt = (): Promise<BirdClient | undefined> =>
      BirdClient.connect(this.#process.file('ctl'), { timeoutMs: TIMEOUT_MS, onLog: onEvent, onLost }).catch(
        async (error) => {
          await checkAlive();
          if (!isNotListening(error)) throw error;
          return undefined;
        },
      );
    const client = await waitFor('BIRD to listen', attempt, { timeoutMs: TIMEOUT_MS, everyMs: 3 });
    this.#client = client;
    // The sessions trace their changes of state and nothing else, so a route that flaps wakes nobody.
    await client.command('echo { trace }').catch(async (error) => {
      unlessRefused(error);
      // BIRD 3 has no such command. Its output has the same lines, unless the disk is full.
      this.#log = await tail(this.#process.file('out'), onEvent);
    });
    log.info(running ? 'Adopted the BGP daemon' : 'Started the BGP daemon');
    if (!running) this.#config = config;
    return client;
  }

  async #start(config: string): Promise<() => Promise<void>> {
    const stale = await this.#process.terminate(0);
    const crashed = (stale || (await this.#process.hasFiles())) && (await hasBirdRoutes(this.namespace));
    if (crashed) this.#recoversUntil = performance.now() + 1000 * RECOVERY_SECONDS + TIMEOUT_MS;
    await this.#process.configure(config);
    await rm(this.#process.file('ctl'), { force: true });
    const files = ['-c', this.#process.settingsPath, '-s', '/run/bird.ctl'];
    return this.#process.launch(['-f', ...files, ...(crashed ? ['-R'] : [])], {});
  }

  /** Uses a connection of its own, so that a long reply holds up nothing. */
  async #apart<T>(use: (client: BirdClient) => Promise<T>): Promise<T> {
    const client = await BirdClient.connect(this.#process.file('ctl'), { timeoutMs: TIMEOUT_MS });
    return use(client).finally(() => client.close());
  }
}

async function observe(client: BirdClient, sessions: readonly Session[]): Promise<BirdStatus> {
  const seen = parseSessions(await client.command('show protocols all'));
  const watched = sessions.some((session) => session.bfd && seen.get(protocolOf(session))?.state === 'established');
  const addresses = watched ? parseBfd(await client.command('show bfd sessions')).map(canonicalAddress) : [];
  const observations = new Map(
    sessions.flatMap((session) => {
      const each = seen.get(protocolOf(session));
      return each ? [[session.connectionId, { ...each, bfdUp: addresses.includes(session.peerAddress) }] as const] : [];
    }),
  );
  return { sessions: observations, linked: seen.get(twinProtocolOf(4))?.state === 'established' };
}
