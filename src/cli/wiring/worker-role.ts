/** Wires an API worker together. */
import { once } from 'node:events';
import type { Config } from '../../config/options.js';
import { messageOf, SetupError } from '../../runtime/failure.js';
import { createLog, type Log } from '../../runtime/log.js';
import { loopRuns } from '../../runtime/loop.js';
import { answeredRequests, limitedRequests } from '../../runtime/metrics.js';
import { gatedByHeartbeat } from '../../server/cluster/registration.js';
import { type Attempt, Throttle } from '../../server/identity/throttle.js';
import { createApi } from '../../server/server.js';
import { Store } from '../../server/store/store.js';
import { apiSecurityOf } from './api-security.js';
import { adoptDatabase } from './cloud-state.js';
import { openBus } from './connections.js';
import { limitHeapGrowth } from './heap.js';
import { connectProvider, contextOf, retryWhileUnavailable } from './server-context.js';
import { type FromWorker, type LoginMessage, RELEASE, type ServerState, type ToWorker } from './worker-messages.js';

const PUBLISH_MS = 100;

/** Tells the other workers of each login, so that a server allows no more guesses for having several. */
class SharedThrottle extends Throttle {
  override failed(attempt: Attempt): void {
    this.#share({ type: 'login', outcome: 'failed', attempt });
  }

  override succeeded(attempt: Attempt): void {
    this.#share({ type: 'login', outcome: 'succeeded', attempt });
  }

  count({ outcome, attempt }: LoginMessage): void {
    super[outcome](attempt);
  }

  #share(message: LoginMessage): void {
    this.count(message);
    void send(message);
  }
}

export async function runApiWorker(): Promise<number> {
  limitHeapGrowth();
  const stopped = Promise.race([once(process, 'SIGTERM'), once(process, 'SIGINT')]);
  // No signal may kill a worker outright. The main process handles the first three, and under systemd a worker gets
  // SIGTERM twice: from systemd, and from the main process.
  for (const name of ['SIGHUP', 'SIGUSR1', 'SIGUSR2', 'SIGTERM', 'SIGINT']) process.on(name, () => undefined);
  const log = createLog('info');
  const throttle = new SharedThrottle(Date.now);
  let state: ServerState;
  const config = await new Promise<Config>((resolve) => {
    process.on('message', (message: ToWorker) => {
      if (message.type === 'login') return throttle.count(message);
      state = message.state;
      log.level = state.logLevel;
      if (message.type === 'start') resolve(message.config);
    });
    void send({ type: 'loaded', release: RELEASE });
  });
  try {
    const stop = await Promise.race([start(config, log, throttle, () => state), stopped.then(() => undefined)]);
    await stopped;
    await stop?.();
    return 0;
  } catch (error) {
    if (!(error instanceof SetupError)) throw error;
    await send({ type: 'failed', message: messageOf(error) });
    return 1;
  }
}

async function start(
  config: Config,
  log: Log,
  throttle: Throttle,
  state: () => ServerState,
): Promise<() => Promise<void>> {
  const { databaseUrl, bindHost: host, bindPort: port } = config;
  if (!databaseUrl) throw new SetupError('An API worker needs [database] connection.');
  const security = apiSecurityOf(config);
  const bus = openBus(config, 'server', log);
  const store = await retryWhileUnavailable(() => Store.open(databaseUrl), config.startupTimeoutMs, log);
  const cloud = await retryWhileUnavailable(() => adoptDatabase(config, store, log), config.startupTimeoutMs, log);
  const parts = await connectProvider(config, security, cloud.id, log, 'worker');
  const gated = gatedByHeartbeat(store, Date.now, () => state().heartbeatAt);
  const context = contextOf(config, { ...cloud, ...parts, store: gated, bus, log });
  const api = createApi(context, () => state().ready, { ...security, throttle });
  const stopProvider = context.provider.start(context);
  if (config.metrics.listen) forwardMetrics();
  await send({ type: 'listening', port: await api.listen({ host, port }) });
  return async () => {
    await api.stop();
    await stopProvider();
    await Promise.all([context.notifier?.close(), bus.close(), store.close()]);
  };
}

/** The main process serves the metrics of all. */
function forwardMetrics(): void {
  const messages: [string, unknown][] = [];
  const flush = (): void => void send({ type: 'published', messages: messages.splice(0) });
  for (const each of [answeredRequests, limitedRequests, loopRuns]) {
    each.subscribe((message, name) => {
      if (messages.push([String(name), message]) === 1) setTimeout(flush, PUBLISH_MS);
    });
  }
}

/** Errors are ignored: sending fails only once the main process is gone, and Node then ends the worker. */
function send(message: FromWorker): Promise<void> {
  return new Promise((resolve) => process.send?.(message, undefined, undefined, () => resolve()));
}
