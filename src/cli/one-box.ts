/** Wires a server and its agents together in one process. */
import { join } from 'node:path';
import { Agent } from '../agent/agent.js';
import type { Engine } from '../agent/engines/engine.js';
import { strongSwan } from '../agent/engines/strongswan/daemon.js';
import { l3Host } from '../agent/hosts/l3.js';
import { Bridges } from '../agent/router/bridges.js';
import type { Config } from '../config/options.js';
import { LocalBus } from '../contract/local-bus.js';
import type { Caller } from '../model/caller.js';
import type { Log } from '../runtime/log.js';
import { readOrCreatePrivateFile } from '../runtime/private-file.js';
import { systemResolver } from '../runtime/resolver.js';
import { waitFor } from '../runtime/wait.js';
import { applyChange, type Cloud } from '../server/cloud.js';
import { issueToken } from '../server/identity/tokens.js';
import { renameHosts } from '../server/scheduling/placement.js';
import { startServer } from '../server/server.js';
import { Sealer } from '../server/store/sealer.js';
import { Store } from '../server/store/store.js';
import { claimStateDir, statePath } from './state-dir.js';

export interface Box {
  readonly url: string;
  /** A token that does not expire. */
  tokenFor(caller: Caller): Promise<string>;
  /** Leaves routers and tunnels running. */
  stop(): Promise<void>;
}

/** `hosts` names the agents. There are several only in a lab, where they share the machine's bridges. */
export async function startBox(
  config: Config,
  hosts: readonly [string, ...string[]],
  esp: Engine['esp'],
  log: Log,
): Promise<Box> {
  const { stateDir } = config;
  const release = await claimStateDir(stateDir);
  const store = await Store.open(statePath(stateDir, 'database'));
  const sealer = await Sealer.open(statePath(stateDir, 'pskKey'), store);
  const bus = new LocalBus(log);
  const cloud: Cloud = { store, sealer, bus, log, settings: config, resolve: systemResolver, now: Date.now };
  await applyChange(cloud, (change) => renameHosts(change, hosts));

  let ready = false;
  const server = startServer(cloud, () => ready);
  const port = await server.listen({ host: config.bindHost, port: config.bindPort });
  const url = urlOf(config.bindHost, port);
  const tokenFor = (caller: Caller): Promise<string> => issueToken(store, caller, null);
  await readOrCreatePrivateFile(statePath(stateDir, 'clouds'), async () =>
    cloudsYaml(url, await tokenFor({ projectId: 'admin', role: 'admin' })),
  );

  const host = l3Host(new Bridges(config.bridgeMappings));
  // Agents must not outlast agent_down_time between two heartbeats, however that is set.
  const timers = {
    heartbeatMs: Math.min(config.reportIntervalMs, config.agentDownTimeMs / 2),
    checkMs: config.statusCheckIntervalMs,
  };
  const agents = hosts.map((hostName) => {
    const folder = statePath(hosts.length > 1 ? join(stateDir, hostName) : stateDir, 'routers');
    return new Agent({ hostName, folder, bus, host, engine: strongSwan(esp), resolve: systemResolver, log }, timers);
  });
  ready = await waitFor('the agent to register', () => agents.every((agent) => agent.registered), {
    timeoutMs: 60_000,
    everyMs: 2,
  });
  return {
    url,
    tokenFor,
    async stop() {
      await Promise.all(agents.map((agent) => agent.stop()));
      await server.stop();
      await store.close();
      release();
    },
  };
}

function urlOf(bindHost: string, port: number): string {
  const host = bindHost === '0.0.0.0' ? '127.0.0.1' : bindHost === '::' ? '::1' : bindHost;
  return `http://${host.includes(':') ? `[${host}]` : host}:${port}`;
}

function cloudsYaml(url: string, token: string): string {
  return `clouds:
  culvert:
    auth_type: admin_token
    auth:
      endpoint: "${url}"
      token: "${token}"
`;
}
