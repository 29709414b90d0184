/** The commands that run until they are stopped. Each loads only the roles that it has. */
import type { Agent } from '../../agent/agent.js';
import { agentGauges } from '../../agent/metrics.js';
import type { Bus } from '../../bus/bus.js';
import { LocalBus } from '../../bus/local-bus.js';
import { type Flags, loadAgentConfig, loadConfig } from '../../config/load.js';
import type { Config } from '../../config/options.js';
import { notifyReady } from '../../linux/systemd.js';
import { messageOf } from '../../runtime/failure.js';
import { createLog, type Log } from '../../runtime/log.js';
import type { Gauges } from '../../runtime/metrics.js';
import { waitFor, within } from '../../runtime/wait.js';
import { openBus } from './connections.js';
import { keepYoungGenerationSmall, limitHeapGrowth } from './heap.js';
import { checkProfile, checkServerKind, describeEsp, type Profile, refuseFailures } from './host-checks.js';
import { levelOf, Signals } from './signals.js';
import { claimStateDir, markServerRunning } from './state-dir.js';

const STOP_TIMEOUT_MS = 5000;

export function up(flags: Flags): Promise<number> {
  return runUntilStopped(flags, 'up', async (config, log) => {
    const [{ checkHost, startAgentRole }, { startServerRole }] = await Promise.all([
      import('./agent-role.js'),
      import('./server-role.js'),
    ]);
    const esp = await checkHost(config, log);
    await claimStateDir(config.stateDir);
    const bus = new LocalBus(log);
    let ready = false;
    const server = await startServerRole(config, bus, log, { host: config.host, isReady: () => ready });
    // The agent calls the server as it starts, so the server begins first.
    server.begin();
    const agent = await startAgentRole(config, esp, bus, log);
    const stopMetrics = await startMetrics(config, [server.gauges, agentGauges(agent)], bus, log);
    // No deadline: under `ovn` the agent waits for ovn-controller, and logs what is missing meanwhile.
    void waitFor('the agent', () => agent.ready, { timeoutMs: Number.POSITIVE_INFINITY }).then(() => {
      ready = true;
      log.info({ url: server.url, host: config.host, esp }, `Culvert is ready at ${server.url}. ${describeEsp(esp)}`);
    });
    return [stopMetrics, () => agent.stop(), () => server.stop()];
  });
}

export function server(flags: Flags): Promise<number> {
  return runUntilStopped(flags, 'server', async (config, log) => {
    const bus = openBus(config, 'server', log);
    const { url, gauges, begin, stop } = await (await import('./server-role.js')).startServerRole(config, bus, log);
    markServerRunning(config.stateDir);
    const stopMetrics = await startMetrics(config, [gauges], bus, log);
    begin();
    log.info({ url }, `The server is ready at ${url}`);
    return [stopMetrics, stop, () => bus.close()];
  });
}

export function agent(flags: Flags): Promise<number> {
  return runUntilStopped(flags, 'agent', async (config, log, signals) => {
    const { checkHost, openMembership, startAgentRole } = await import('./agent-role.js');
    refuseFailures(checkServerKind(config, flags.stockServer));
    const esp = await checkHost(config, log);
    await claimStateDir(config.stateDir);
    const bus = openBus(config, 'agent', log);
    const membership = flags.stockServer ? undefined : await openMembership(config, bus, log);
    const running = await startAgentRole(config, esp, bus, log, flags.stockServer, membership);
    const gauges = [agentGauges(running), ...(membership ? [membership.gauges] : [])];
    const stopMetrics = await startMetrics(config, gauges, bus, log);
    if (config.stockFolder) signals.onceOnUser2(() => void handBack(running, bus, log));
    log.info({ host: config.host, provider: config.provider, esp }, `The agent has started. ${describeEsp(esp)}`);
    return [stopMetrics, () => running.stop(), () => bus.close()];
  });
}

async function startMetrics(
  { metrics }: Config,
  roles: readonly Gauges[],
  bus: Bus,
  log: Log,
): Promise<() => Promise<void>> {
  return metrics.listen ? (await import('./metrics.js')).serveMetrics(metrics, roles, bus, log) : async () => undefined;
}

/** Ends the process, with the host ready for a stock agent. */
async function handBack(running: Agent, bus: Bus, log: Log): Promise<never> {
  log.info('Handing back; tunnels are down until a stock agent starts');
  try {
    await running.handBack();
    await bus.close();
    log.info('Handed back');
    process.exit(0);
  } catch (error) {
    log.error(`Could not hand back: ${messageOf(error)}. Start the agent and try again.`);
    process.exit(1);
  }
}

/** `start` gives the steps of stopping, in order. */
async function runUntilStopped(
  flags: Flags,
  profile: Profile,
  start: (config: Config, log: Log, signals: Signals) => Promise<(() => Promise<void>)[]>,
): Promise<number> {
  limitHeapGrowth();
  if (profile === 'agent') keepYoungGenerationSmall();
  const readConfig = (): Config => (profile === 'agent' ? loadAgentConfig : loadConfig)(flags, process.env);
  const log = createLog('info');
  const signals = new Signals(log, readConfig);
  const config = readConfig();
  refuseFailures([checkProfile(config, profile)]);
  log.level = levelOf(config);
  const starting = start(config, log, signals).then((steps) => {
    // The broker and ovn-controller are not waited for: they may come later, and must not hold up a boot or an upgrade.
    notifyReady().catch((error) => log.warn(`Could not tell systemd that the start is complete: ${messageOf(error)}`));
    return steps;
  });
  const steps = await Promise.race([starting, signals.stopped.then(() => [])]);
  await signals.stopped;
  log.info('Stopping; routers and tunnels stay up');
  const stopping = async (): Promise<void> => {
    for (const step of steps) await step();
  };
  // Every step can be cut off safely, so a slow one is not waited for.
  await within('work in progress to end', STOP_TIMEOUT_MS, stopping()).catch((error) => log.warn(error.message));
  return 0;
}
