import { z } from 'zod';
import type { EspBackend } from '../../../linux/kernel.js';
import { ViciClient, ViciRefusal } from '../../../wire/vici/client.js';
import type { Message } from '../../../wire/vici/message.js';
import type { CountSa } from '../../telemetry/traffic.js';
import type { DaemonContext } from '../engine.js';
import type { Plan } from './plan.js';
import { type IkeSa, parseSas } from './sas.js';
import { countChildren } from './snapshots.js';
import { type Action, Steering } from './steering.js';

const ANSWER_TIMEOUT_MS = 15_000;
const SA_EVENTS = ['ike-updown', 'child-updown', 'ike-rekey', 'child-rekey'];

/** The daemon lets a replaced SA take in packets for five more seconds, and then forgets it without an event. */
const AFTER_REKEY_MS = 3000;

const names = z.array(z.string());

/** What the daemon has, by name: the text of the message that it was given, or nothing if an earlier agent gave it. */
type Loaded = Map<string, string | undefined>;

/** The agent's connection to one run of a daemon. */
export class Session {
  readonly steering = new Steering();
  readonly #client: ViciClient;
  readonly #count: CountSa;
  #lastLook: NodeJS.Timeout | undefined;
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
          if (event === 'child-rekey') session.#lookAfterRekey(onEvent);
          onEvent();
        });
      }
      await client.subscribe('log', (line) => session.steering.diagnosis.read(line, performance.now()) && onEvent());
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

  /** Gives the daemon what has changed. Returns its words on each configuration that it would not take. */
  async load(plan: Plan): Promise<Map<string, string>> {
    const client = this.#client;
    // Configurations go before their keys and come after them, so none is ever without its own key.
    await drop(this.#connections, plan.connections, (name) => client.command('unload-conn', { name }));
    await drop(this.#keys, plan.keys, (id) => client.command('unload-shared', { id }));
    const [badKey] = (await add(this.#keys, plan.keys, (_, key) => client.command('load-shared', key))).values();
    if (badKey) throw new Error(badKey);
    return add(this.#connections, plan.connections, (name, settings) =>
      client.command('load-conn', { [name]: settings }),
    );
  }

  async listSas(): Promise<IkeSa[]> {
    const listing = await this.#client.list('list-sas', 'list-sa');
    for (const message of listing) countChildren(message, this.#count);
    return parseSas(listing);
  }

  /** Does not wait for the outcome, which the next look at the SAs shows. */
  async perform(action: Action): Promise<void> {
    const timeout = '-1';
    try {
      if (action.kind === 'initiate')
        await this.#client.command('initiate', { ike: action.ike, child: action.child, timeout });
      // Without force, closing waits for a peer that may be dead.
      else if (action.kind === 'close-ike')
        await this.#client.command('terminate', { 'ike-id': action.id, force: 'yes', timeout });
      else await this.#client.command('terminate', { 'child-id': action.id, timeout });
    } catch (error) {
      // The SA may have gone by itself.
      if (!(error instanceof ViciRefusal)) throw error;
    }
  }

  close(): void {
    clearTimeout(this.#lastLook);
    this.#client.close();
  }

  #lookAfterRekey(onEvent: () => void): void {
    clearTimeout(this.#lastLook);
    this.#lastLook = setTimeout(onEvent, AFTER_REKEY_MS);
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
