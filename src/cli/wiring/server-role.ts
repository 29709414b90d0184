/** Wires a server together. */
import type { Bus } from '../../bus/bus.js';
import type { Config } from '../../config/options.js';
import type { SetupError } from '../../runtime/failure.js';
import type { Log } from '../../runtime/log.js';
import type { Gauges } from '../../runtime/metrics.js';
import { ServerRegistration } from '../../server/cluster/registration.js';
import { applyChange } from '../../server/core/change.js';
import { renameHosts } from '../../server/gateways/scheduler.js';
import { serverGauges } from '../../server/metrics.js';
import { createApi, startServer } from '../../server/server.js';
import { checkNetworkCore, checkProvider } from '../../server/store/facts.js';
import type { Store } from '../../server/store/store.js';
import { apiSecurityOf } from './api-security.js';
import { ApiWorkers } from './api-workers.js';
import { adoptDatabase, checkDatabaseIsOurs } from './cloud-state.js';
import { writeCloudsYaml } from './first-admin.js';
import { openForServer } from './open-database.js';
import { connectProvider, contextOf, retryWhileUnavailable } from './server-context.js';
import { makeStateDir } from './state-dir.js';

export interface RunningServer {
  readonly url: string;
  readonly gauges: Gauges;
  /** Starts answering agents and the background loops, and makes the server ready. See `startServer`. */
  begin(): void;
  stop(): Promise<void>;
}

/** The agent in the server's own process, if there is one. */
export interface InProcessAgent {
  readonly host: string;
  readonly isReady: () => boolean;
}

export async function startServerRole(
  config: Config,
  bus: Bus,
  log: Log,
  inProcessAgent?: InProcessAgent,
): Promise<RunningServer> {
  const { stateDir } = config;
  const security = apiSecurityOf(config);
  await makeStateDir(stateDir);
  const retrying = <T>(step: () => Promise<T>): Promise<T> => retryWhileUnavailable(step, config.startupTimeoutMs, log);
  await retrying(() => checkDatabaseIsOurs(config));
  const store = await retrying(() => openForServer(config, (message) => log.warn(message)));
  const { id, sealer } = await retrying(() => adoptDatabase(config, store, log));
  const parts = await connectProvider(config, security, id, log, 'server');
  // Only now, so that a start that fails because OVN is unreachable does not tie a new database to that provider.
  await retrying(() => checkProvider(store, config.provider));
  await retrying(() => checkNetworkCore(store, config.networkCore));
  const workers = config.apiWorkers > 1 ? new ApiWorkers(config, log) : undefined;
  const registration = registrationOf(config, store, log, (heartbeatAt) => workers?.update({ heartbeatAt }));
  const cloud = contextOf(config, { id, sealer, ...parts, store: registration.store, bus, log });
  await retrying(() => registration.start());
  try {
    if (inProcessAgent) await applyChange(cloud, (change) => renameHosts(change, inProcessAgent.host));

    let stopServer: (() => Promise<void>) | undefined;
    const isReady = (): boolean => stopServer !== undefined && (inProcessAgent?.isReady() ?? true);
    const api = workers ?? createApi(cloud, isReady, security);
    const stopProvider = cloud.provider.start(cloud);
    const url = urlOf(config, await api.listen({ host: config.bindHost, port: config.bindPort }));
    if (config.bindPort !== 0) await registration.forgetPredecessors();
    if (!security.keystone) await retrying(() => writeCloudsYaml(config, store, config.publicUrl ?? url));
    const gauges = serverGauges(cloud);
    return {
      url,
      gauges: { ...gauges, totals: async () => [...(await gauges.totals()), ...(workers?.families() ?? [])] },
      begin() {
        stopServer = startServer(cloud);
        workers?.update({ ready: true });
      },
      async stop() {
        await api.stop();
        await stopServer?.();
        await stopProvider();
        await cloud.notifier?.close();
        await registration.stop();
        await store.close();
      },
    };
  } catch (error) {
    await registration.stop();
    throw error;
  }
}

function registrationOf(
  { host, bindHost, bindPort }: Config,
  store: Store,
  log: Log,
  onHeartbeat: (at: number) => void,
): ServerRegistration {
  const address = hostAndPort(bindHost, bindPort);
  const onTooOld = (cause: SetupError): never => {
    log.fatal(cause.message);
    process.exit(1);
  };
  return new ServerRegistration({ store, host, address, now: Date.now, log, onTooOld, onHeartbeat });
}

export function urlOf({ bindHost, apiTls }: Config, port: number): string {
  const host = bindHost === '0.0.0.0' ? '127.0.0.1' : bindHost === '::' ? '::1' : bindHost;
  return `${apiTls.on ? 'https' : 'http'}://${hostAndPort(host, port)}`;
}

function hostAndPort(host: string, port: number): string {
  return `${host.includes(':') ? `[${host}]` : host}:${port}`;
}
