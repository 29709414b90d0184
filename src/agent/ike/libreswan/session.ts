/** Talks to one pluto process. Its socket uses a private binary format, so every command runs whack or addconn. */
import { writeFile } from 'node:fs/promises';
import { CommandError, run } from '../../../linux/run.js';
import { type Tail, tail } from '../../../linux/tail.js';
import type { NamespaceLayout } from '../../datapath/datapath.js';
import type { DaemonContext } from '../engine.js';
import { KeyChoice } from '../key-choice.js';
import { type Action, Controller } from './controller.js';
import { NssDatabase } from './nss.js';
import type { Plan } from './plan.js';
import type { PlutoProcess } from './process.js';
import { type Algorithms, parseAlgorithms, parseSas, parseStatus, type Sa, type Status } from './sas.js';

const ANSWER_TIMEOUT_MS = 15_000;

export class Session {
  readonly controller: Controller;
  readonly version: string;
  readonly keyChoice = new KeyChoice();
  readonly nss: NssDatabase;
  readonly #process: PlutoProcess;
  readonly #socket: string;
  #log: Tail | undefined;
  #loaded: Set<string>;
  /** The conns that the daemon refused. They are tried again when the keys or the namespace's layout change. */
  readonly #refused = new Set<string>();
  #listening: { readonly secrets: string; readonly layout: NamespaceLayout } | undefined;

  private constructor(process: PlutoProcess, socket: string, { conns, version }: Status, nss: NssDatabase) {
    this.nss = nss;
    this.#process = process;
    this.#socket = socket;
    this.#loaded = conns;
    this.version = version;
    this.controller = new Controller(Number.parseInt(version, 10));
  }

  static async open(process: PlutoProcess, socket: string, { onEvent, log }: DaemonContext): Promise<Session> {
    const session = new Session(
      process,
      socket,
      parseStatus(await whack(socket, '--status')),
      await NssDatabase.open(process.nssFolder, log),
    );
    const read = (line: string): void => void (session.controller.diagnosis.read(line, performance.now()) && onEvent());
    session.#log = await tail(process.file('log'), read);
    return session;
  }

  get loaded(): ReadonlySet<string> {
    return this.#loaded;
  }

  /**
   * Adds the conns that are new. One that the daemon refuses is missing from `loaded` afterwards. A conn that is loaded
   * is never added again, because that would close its SAs.
   */
  async load(plan: Plan, layout: NamespaceLayout): Promise<void> {
    const change = await this.nss.set(plan.nss);
    if (change) this.#refused.clear();
    // This also fails for a conn that is only waiting to be removed.
    if (change === 'renewed')
      await refusalOf('whack', ['--ctlsocket', this.#socket, '--rereadcerts'], ANSWER_TIMEOUT_MS);
    if (this.#listening?.secrets !== plan.secrets || this.#listening.layout !== layout) {
      await this.#process.write('secrets', plan.secrets);
      // This also makes the daemon read the secrets file again.
      await whack(this.#socket, '--listen');
      this.#listening = { secrets: plan.secrets, layout };
      this.#refused.clear();
    }
    for (const name of this.#refused) if (!plan.conns.has(name)) this.#refused.delete(name);
    const names = [...plan.conns.keys()].filter((name) => !this.#loaded.has(name) && !this.#refused.has(name));
    if (names.length === 0) return;
    const file = await this.#process.withFile('conns', async (path) => {
      await writeFile(path, [...plan.conns.values()].join('\n'), { mode: 0o600 });
      return path;
    });
    // Failures are dated when they are read, and those logged so far must not count for the new conns.
    await this.#log?.catchUp();
    const refusal = await refusalOf(
      'addconn',
      ['--config', file, '--ctlsocket', this.#socket, ...names],
      ANSWER_TIMEOUT_MS + 100 * names.length,
    );
    // The exit status of addconn tells only of the last conn.
    if (refusal === undefined && names.length === 1) for (const name of names) this.#loaded.add(name);
    else this.#loaded = parseStatus(await whack(this.#socket, '--status')).conns;
    for (const name of names) if (!this.#loaded.has(name)) this.#refused.add(name);
  }

  /** The log is read afterwards, so that a failure is known no later than its effect. */
  async listSas(): Promise<Sa[]> {
    const sas = parseSas(await whack(this.#socket, '--showstates'), this.version);
    await this.#log?.catchUp();
    return sas;
  }

  async listAlgorithms(): Promise<Algorithms> {
    return parseAlgorithms(await whack(this.#socket, '--status'));
  }

  /** Does not wait for the peer. The daemon may refuse, as the SA may have gone by itself. */
  async perform(action: Action): Promise<void> {
    const args =
      action.kind === 'close'
        ? ['--deletestate', action.id, '--asynchronous']
        : [
            '--name',
            action.conn,
            `--${action.kind}`,
            ...(['initiate', 'down-child'].includes(action.kind) ? ['--asynchronous'] : []),
          ];
    const began = performance.now();
    const refusal = await refusalOf('whack', ['--ctlsocket', this.#socket, ...args], ANSWER_TIMEOUT_MS);
    if (action.kind === 'initiate' && refusal) this.controller.noteRefusal(action.conn, refusal, began);
    if (action.kind === 'delete') this.#loaded.delete(action.conn);
  }

  close(): void {
    this.#log?.close();
  }
}

export function whack(socket: string, command: string): Promise<string> {
  return run('whack', ['--ctlsocket', socket, command], { timeoutMs: ANSWER_TIMEOUT_MS });
}

/**
 * Returns the last line of the daemon's answer if it refuses, without the name of the conn. It throws if the daemon
 * does not answer, so that it is restarted at once.
 */
async function refusalOf(
  program: 'addconn' | 'whack',
  args: readonly string[],
  timeoutMs: number,
): Promise<string | undefined> {
  try {
    await run(program, args, { timeoutMs });
    return undefined;
  } catch (error) {
    if (!(error instanceof CommandError) || error.timedOut) throw error;
    return (
      /^(?:\d{3} )?(?:"[^"]+": )?(.+)$/.exec(error.stdout.trim().split('\n').at(-1) ?? '')?.[1] ?? 'it gives no reason'
    );
  }
}
