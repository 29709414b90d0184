/**
 * The agent's vici connection to one charon process: its events, its SAs, and the keys and configurations that it has.
 */
import { z } from 'zod';
import type { EspBackend } from '../../../linux/kernel.js';
import { ViciClient, ViciRefusal } from '../../../wire/vici/client.js';
import { credentialsOf } from '../credentials.js';
import type { CountSa, DaemonContext } from '../engine.js';
import { KeyChoice } from '../key-choice.js';
import { NotUnderstood } from '../versions.js';
import { type Action, Controller } from './controller.js';
import { countChildren } from './counters.js';
import { LoadedCredentials } from './credentials.js';
import { Loaded } from './loaded.js';
import { PeerCertificates, type RecordFile } from './peer-certificates.js';
import type { Plan } from './plan.js';
import { type IkeSa, parseSas } from './sas.js';
import { CERTIFICATE_PLUGINS } from './settings.js';

const ANSWER_TIMEOUT_MS = 15_000;
const SA_EVENTS = ['ike-updown', 'child-updown', 'ike-rekey', 'child-rekey'];

/**
 * After a rekey, the old SA accepts packets for five more seconds and is then dropped without an event. Its counters
 * are read once more before that.
 */
const AFTER_REKEY_MS = 3000;

const names = z.array(z.string());

export class Session {
  readonly controller = new Controller();
  readonly keyChoice = new KeyChoice();
  readonly peerCertificates: PeerCertificates;
  readonly #client: ViciClient;
  readonly #count: CountSa;
  #rekeyTimer: NodeJS.Timeout | undefined;
  readonly #keys: Loaded;
  readonly #connections: Loaded;
  readonly #credentials: LoadedCredentials;
  #takesCertificates = false;
  #esp: EspBackend = 'kernel';

  private constructor(client: ViciClient, count: CountSa, records: RecordFile) {
    this.#client = client;
    this.#count = count;
    this.#keys = new Loaded(
      (_, key) => client.command('load-shared', key),
      (id) => client.command('unload-shared', { id }),
    );
    this.#connections = new Loaded(
      (name, settings) => client.command('load-conn', { [name]: settings }),
      (name) => client.command('unload-conn', { name }),
    );
    this.#credentials = new LoadedCredentials(client);
    this.peerCertificates = new PeerCertificates(client, records);
  }

  static async open(
    socketPath: string,
    { onEvent, count }: DaemonContext,
    onLost: () => void,
    records: RecordFile,
  ): Promise<Session> {
    const client = await ViciClient.connect(socketPath, { timeoutMs: ANSWER_TIMEOUT_MS, onLost });
    const session = new Session(client, count, records);
    try {
      for (const event of SA_EVENTS) {
        await client.subscribe(event, (message) => {
          countChildren(message, count);
          if (event === 'ike-updown') session.peerCertificates.noteUpDown(message);
          if (event === 'child-rekey') session.#recheckAfterRekey(onEvent);
          onEvent();
        });
      }
      await client.subscribe('log', (line) => {
        session.peerCertificates.noteLogLine(line);
        if (session.controller.diagnosis.read(line, performance.now())) onEvent();
      });
      session.#keys.learn((await client.command('get-shared')).keys);
      session.#connections.learn((await client.command('get-conns')).conns);
      const plugins = names.parse((await client.command('stats')).plugins);
      if (plugins.includes('kernel-libipsec')) session.#esp = 'userspace';
      session.#takesCertificates = CERTIFICATE_PLUGINS.every((plugin) => plugins.includes(plugin));
      if (session.#takesCertificates) await session.#credentials.learn();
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

  /** False for an adopted daemon that was started without the plugins for certificates. */
  get takesCertificates(): boolean {
    return this.#takesCertificates;
  }

  get loaded(): ReadonlySet<string> {
    return new Set([...this.#keys.names, ...this.#connections.names]);
  }

  async reloadSettings(): Promise<void> {
    await this.#client.command('reload-settings');
  }

  /**
   * Unloads what the plan no longer has, and returns whether there was any. Configurations are unloaded before their
   * keys and loaded after them, so none is ever without its own key.
   */
  async unload(plan: Plan): Promise<boolean> {
    return [await this.#connections.drop(plan.connections), await this.#keys.drop(plan.keys)].includes(true);
  }

  /** Loads what is new or has changed. Returns the daemon's error message for each configuration that it refuses. */
  async load(plan: Plan): Promise<Map<string, string>> {
    if (this.#takesCertificates && (await this.#credentials.set(plan.credentials))) {
      this.#keys.learn([]);
      this.#connections.learn(this.#connections.names);
    }
    const [badKey] = (await this.#keys.add(plan.keys)).values();
    if (badKey) throw new Error(badKey);
    const refusals = new Map<string, string>();
    for (const { ike, connection } of plan.tunnels) {
      const own = plan.credentials.crls.filter((crl) => credentialsOf(connection)?.cas.some((ca) => crl.names(ca)));
      const [refusal] = own.flatMap(({ pem }) => this.#credentials.refusalOf(pem) ?? []);
      if (refusal) refusals.set(ike, `peer_crl: ${refusal}`);
    }
    // A configuration must not run without its CRLs.
    const usable = new Map([...plan.connections].filter(([name]) => !refusals.has(name)));
    await this.#connections.drop(usable);
    return new Map([...refusals, ...(await this.#connections.add(usable))]);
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
