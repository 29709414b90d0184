/** Wires an agent together. */
import { Agent } from '../agent/agent.js';
import type { EspPlace } from '../agent/engines/engine.js';
import { openEngines } from '../agent/engines/engines.js';
import { l3Host } from '../agent/hosts/l3.js';
import { ovnHost } from '../agent/hosts/ovn/host.js';
import { Bridges } from '../agent/router/bridges.js';
import type { Config } from '../config/options.js';
import type { Bus } from '../contract/bus.js';
import type { Log } from '../runtime/log.js';
import { readOrCreatePrivateFile } from '../runtime/private-file.js';
import { systemResolver } from '../runtime/resolver.js';
import { newKey, Sealer } from '../runtime/sealer.js';
import {
  agentPrograms,
  checkBridges,
  checkDataPlane,
  checkPrivilege,
  checkPrograms,
  refuseFailures,
} from './checks.js';
import { ovnEndpoint, switchEndpoint } from './connections.js';
import { statePath } from './state-dir.js';

/** Refuses a host that cannot run tunnels, and gives the kind of ESP that it has. */
export async function checkHost(config: Config, log: Log): Promise<EspPlace> {
  refuseFailures([checkPrograms(agentPrograms(config))]);
  refuseFailures([await checkPrivilege()]);
  const { esp, findings } = await checkDataPlane(config.esp, config.engines);
  refuseFailures(findings);
  for (const { level, text } of [...findings, ...(await checkBridges(config))]) if (level === 'warn') log.warn(text);
  return esp;
}

/** The caller has claimed the state directory. */
export async function startAgentRole(config: Config, esp: EspPlace, bus: Bus, log: Log): Promise<Agent> {
  const keyFile = statePath(config.stateDir, 'agentKey');
  const sealer = new Sealer(await readOrCreatePrivateFile(keyFile, newKey), keyFile);
  // Agents must not outlast agent_down_time when one heartbeat is lost, however that is set.
  const heartbeatMs = Math.min(config.reportIntervalMs, config.agentDownTimeMs * 0.4);
  const host =
    config.provider === 'ovn'
      ? ovnHost(switchEndpoint(config), ovnEndpoint(config, 'southbound'), esp, log)
      : l3Host(new Bridges(config.bridgeMappings), { heartbeatMs, advertMs: config.advertMs });
  const engines = await openEngines(config.engines, esp);
  const folder = statePath(config.stateDir, 'routers');
  return new Agent(
    { hostName: config.host, folder, bus, host, engines, resolve: systemResolver, sealer, log },
    config.statusCheckIntervalMs,
  );
}
