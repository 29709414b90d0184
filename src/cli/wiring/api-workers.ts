/**
 * Runs a server's API in several processes, which share its port.
 *
 * The main process is the server as the rest of the cloud sees it: it registers itself, answers agents, runs the loops
 * and holds the locks. A worker only answers requests. It gets the configuration that the server started with, and it
 * ends when the main process does. One that dies is replaced, and if that fails the server ends.
 */
import cluster, { type Worker } from 'node:cluster';
import { channel } from 'node:diagnostics_channel';
import { once } from 'node:events';
import type { Config } from '../../config/options.js';
import { messageOf, SetupError } from '../../runtime/failure.js';
import type { Log } from '../../runtime/log.js';
import { type Family, gauge } from '../../runtime/metrics.js';
import { packageFile } from '../../runtime/package-file.js';
import { closeUnacceptedOnExit } from './worker-handoff.js';
import { type FromWorker, RELEASE, type ServerState, type ToWorker } from './worker-messages.js';

/** The pause before a worker is replaced. systemd signals a whole unit, so the server may be about to stop too. */
const RESTART_MS = 500;

export class ApiWorkers {
  readonly #config: Config;
  readonly #log: Log;
  readonly #workers = new Set<Worker>();
  readonly #listening = new Set<Worker>();
  #state: ServerState;
  #replaced = 0;
  #stopped = false;

  constructor(config: Config, log: Log) {
    this.#config = config;
    this.#log = log;
    this.#state = { ready: false, heartbeatAt: Number.NEGATIVE_INFINITY, logLevel: log.level };
    log.on('level-change', (logLevel, _value, _before, _valueBefore, logger) => {
      if (logger === log) this.update({ logLevel });
    });
  }

  /** Resolves with the port once every worker listens. */
  async listen(): Promise<number> {
    cluster.setupPrimary({ exec: packageFile('dist/program/api-worker.js'), args: [], serialization: 'advanced' });
    try {
      const [port = 0] = await Promise.all(Array.from({ length: this.#config.apiWorkers }, () => this.#start()));
      return port;
    } catch (error) {
      // A worker that is still starting would crash when this process ends, and its stack would bury the cause.
      await this.#end('SIGKILL');
      throw error;
    }
  }

  update(changes: Partial<ServerState>): void {
    this.#state = { ...this.#state, ...changes };
    for (const worker of this.#workers) send(worker, { type: 'state', state: this.#state });
  }

  families(): Family[] {
    return [
      gauge('api_workers', 'The API workers that are listening.', this.#listening.size),
      {
        ...gauge('api_worker_restarts_total', 'API workers that have been replaced.', this.#replaced),
        type: 'counter',
      },
    ];
  }

  /** Each worker first finishes its open requests. */
  stop(): Promise<void> {
    return this.#end('SIGTERM');
  }

  async #end(signal: NodeJS.Signals): Promise<void> {
    this.#stopped = true;
    await Promise.all([...this.#workers].map((worker) => worker.process.kill(signal) && once(worker, 'exit')));
  }

  #start(): Promise<number> {
    const worker = cluster.fork();
    closeUnacceptedOnExit(worker.process);
    this.#workers.add(worker);
    return new Promise((resolve, reject) => {
      worker.on('error', reject).on('message', (message: FromWorker) => {
        if (message.type === 'failed') reject(new SetupError(message.message));
        else if (message.type === 'loaded' && message.release !== RELEASE)
          reject(new SetupError('Another release has been installed since this server started. Restart it.'));
        else if (message.type === 'listening') {
          this.#listening.add(worker);
          resolve(message.port);
        } else this.#handle(worker, message);
      });
      worker.once('exit', (status, signal) => {
        const how = signal ? `by ${signal}` : `with the status ${status}`;
        this.#workers.delete(worker);
        if (this.#listening.delete(worker)) setTimeout(() => this.#replace(worker, how), RESTART_MS);
        else reject(new SetupError(`An API worker ended ${how} before it listened.`));
      });
    });
  }

  #handle(worker: Worker, message: FromWorker): void {
    if (message.type === 'loaded') send(worker, { type: 'start', config: this.#config, state: this.#state });
    if (message.type === 'published') for (const [name, each] of message.messages) channel(name).publish(each);
    if (message.type === 'login') for (const other of this.#listening) if (other !== worker) send(other, message);
  }

  #replace(worker: Worker, how: string): void {
    if (this.#stopped) return;
    this.#log.error(`The API worker with process id ${worker.process.pid} has ended ${how}; starting another`);
    this.#replaced++;
    this.#start().catch((error) => {
      if (this.#stopped) return;
      this.#log.fatal(`Could not replace an API worker. ${messageOf(error)}`);
      process.exit(1);
    });
  }
}

/** Errors are ignored: a worker that cannot be reached has ended, and its `exit` event deals with that. */
function send(worker: Worker, message: ToWorker): void {
  worker.send(message, () => undefined);
}
