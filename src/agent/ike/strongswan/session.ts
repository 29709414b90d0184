/**
 * The agent's vici connection to one charon process: its events, its SAs, and the keys and configurations that it has.
 */
import { z } from 'zod';
import type { EspBackend } from '../../../linux/kernel.js';
import { ViciClient, ViciRefusal } from '../../../wire/vici/client.js';
import type { Message } from '../../../wire/vici/message.js';
import type { CountSa, DaemonContext } from '../engine.js';
import { KeyChoice } from '../key-choice.js';
import { NotUnderstood } from '../versions.js';
import { type Action, Controller } from './controller.js';
import type { Plan } from './plan.js';
import { type IkeSa, parseSas } from './sas.js';
import { countChildren } from './snapshots.js';

const ANSWER_TIMEOUT_MS = 15_000;
const SA_EVENTS = ['ike-updown', 'child-updown', 'ike-rekey', 'child-rekey'];

/**
 * After a rekey, the old SA accepts packets for five more seconds and is then dropped without an event. Its counters
 * are read once more before that.
 */
const AFTER_REKEY_MS = 3000;

const names = z.array(z.string());

/**
 * What the daemon has loaded, by name, with the text of the message that loaded it. The text is undefined if an earlier
 * agent loaded it, so it is loaded again; that closes no SA.
 */
type Loaded = Map<string, string | undefined>;

export class Session {
  readonly controller = new Controller();
  readonly keyChoice = new KeyChoice();
  readonly #client: ViciClient;
  readonly #count: CountSa;
  #rekeyTimer: NodeJS.Timeout | undefined;
  #keys: Loaded = new Map();
  #connections: Loaded = new Map();
  #esp: EspBackend = 'kernel';

  private constructor(client: ViciClient, count: CountSa) {
    this.#client = client;
    this.#count = count;
  }

  static async open(socketPath: string, { onEvent, count }: DaemonContext, onLost: () => void): Promise<Session> {
    const client = await ViciClient.connect(socketPath, { timeoutMs: ANSWER_TIMEOUT_MS, onLost });
    const session = new Session(client, count);
    try {
      for (const event of SA_EVENTS) {
        await client.subscribe(event, (message) => {
          countChildren(message, count);
          if (event === 'child-rekey') session.#recheckAfterRekey(onEvent);
          onEvent();
        });
      }
      await client.subscribe('log', (line) => session.controller.diagnosis.read(line, performance.now()) && onEvent());
      const unknown = (list: unknown): Loaded => new Map(names.parse(list).map((name) => [name, undefined]));
      session.#keys = unknown((await client.command('get-shared')).keys);
      session.#connections = unknown((await client.command('get-conns')).conns);
      if (names.parse((await client.command('stats')).plugins).includes('kernel-libipsec')) session.#esp = 'userspace';
      return session;
    } catch (error) {
      client.close();
      throw error;
    }
  }

  /** An adopted daemon keeps the kind of ESP that it was started with. */
  get esp(): EspBackend {
    return this.#esp;
  }

  get loaded(): ReadonlySet<string> {
    return new Set([...this.#keys.keys(), ...this.#connections.keys()]);
  }

  async reloadSettings(): Promise<void> {
    await this.#client.command('reload-settings');
  }

  /**
   * Unloads what the plan no longer has, and returns whether there was any. Configurations are unloaded before their
   * keys and loaded after them, so none is ever without its own key.
   */
  async unload(plan: Plan): Promise<boolean> {
    const before = this.#connections.size + this.#keys.size;
    await drop(this.#connections, plan.connections, (name) => this.#client.command('unload-conn', { name }));
    await drop(this.#keys, plan.keys, (id) => this.#client.command('unload-shared', { id }));
    return this.#connections.size + this.#keys.size < before;
  }

  /** Loads what is new or has changed. Returns the daemon's error message for each configuration that it refuses. */
  async load(plan: Plan): Promise<Map<string, string>> {
    const client = this.#client;
    const [badKey] = (await add(this.#keys, plan.keys, (_, key) => client.command('load-shared', key))).values();
    if (badKey) throw new Error(badKey);
    return add(this.#connections, plan.connections, (name, settings) =>
      client.command('load-conn', { [name]: settings }),
    );
  }

  async listSas(): Promise<IkeSa[]> {
    const listing = await this.#client.list('list-sas', 'list-sa');
    for (const message of listing) countChildren(message, this.#count);
    try {
      return parseSas(listing);
    } catch (error) {
      if (!(error instanceof z.ZodError)) throw error;
      const { version } = await this.#client.command('version');
      throw new NotUnderstood('strongswan', `${version}`, 'its list of SAs', z.prettifyError(error));
    }
  }

  /** Does not wait for the outcome, which the next list of SAs shows. */
  async perform(action: Action): Promise<void> {
    const timeout = '-1';
    const began = performance.now();
    try {
      if (action.kind === 'initiate')
        await this.#client.command('initiate', { ike: action.ike, child: action.child, timeout });
      // Without force, closing waits for a peer that may be dead.
      else if (action.kind === 'close-ike')
        await this.#client.command('terminate', { 'ike-id': action.id, force: 'yes', timeout });
      else await this.#client.command('terminate', { 'child-id': action.id, timeout });
    } catch (error) {
      if (!(error instanceof ViciRefusal)) throw error;
      // An SA that cannot be closed has gone by itself.
      if (action.kind === 'initiate') this.controller.noteRefusal(action.child, error.message, began);
    }
  }

  close(): void {
    clearTimeout(this.#rekeyTimer);
    this.#client.close();
  }

  #recheckAfterRekey(onEvent: () => void): void {
    clearTimeout(this.#rekeyTimer);
    this.#rekeyTimer = setTimeout(onEvent, AFTER_REKEY_MS);
  }
}

async function drop(
  loaded: Loaded,
  wanted: ReadonlyMap<string, Message>,
  unload: (name: string) => Promise<unknown>,
): Promise<void> {
  for (const name of [...loaded.keys()].filter((each) => !wanted.has(each))) {
    await unload(name);
    loaded.delete(name);
  }
}

async function add(
  loaded: Loaded,
  wanted: ReadonlyMap<string, Message>,
  load: (name: string, message: Message) => Promise<unknown>,
): Promise<Map<string, string>> {
  const refusals = new Map<string, string>();
  for (const [name, message] of wanted) {
    const text = JSON.stringify(message);
    if (loaded.get(name) === text) continue;
    try {
      await load(name, message);
      loaded.set(name, text);
    } catch (error) {
      if (!(error instanceof ViciRefusal)) throw error;
      refusals.set(name, error.message);
    }
  }
  return refusals;
}
