/**
 * `culvert doctor`: runs the checks for `up`, `server` or `agent`, and prints every finding.
 *
 * A check is skipped when what it needs has failed: the kernel and the daemons are tried only if the programs are
 * installed, and the database and the servers are asked only if the configuration and its services passed.
 */
import { access, constants, readFile, stat } from 'node:fs/promises';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { configWarnings, type Flags, hasStockFiles, loadAgentConfig, loadConfig } from '../../config/load.js';
import type { Config } from '../../config/options.js';
import { codeOf, messageOf, SetupError, unlessMissing } from '../../runtime/failure.js';
import { print } from '../terminal/output.js';
import { apiSecurityOf } from '../wiring/api-security.js';
import {
  agentPrograms,
  checkBridges,
  checkDataPlane,
  checkPrivilege,
  checkProfile,
  checkPrograms,
  type Finding,
  finding,
  type Profile,
} from '../wiring/host-checks.js';
import { isInUse } from '../wiring/state-dir.js';
import { checkServices } from './reachability.js';
import { checkRouting } from './routing-checks.js';
import { checkAppArmor, checkSystemd } from './service-checks.js';
import { checkDatabase, checkServersCloud } from './state-checks.js';
import { checkTwinGateways } from './twin-check.js';
import { checkVlans } from './vlan-check.js';

export async function doctor(flags: Flags & { readonly for?: Profile }): Promise<number> {
  const findings: Finding[] = [];
  let config = loadConfig({});
  let profile = flags.for ?? 'up';
  let reachable = false;
  try {
    const stock = (flags.for ?? 'agent') === 'agent' && hasStockFiles(flags, process.env);
    config = (stock ? loadAgentConfig : loadConfig)(flags, process.env);
    for (const text of stock ? [] : configWarnings(flags, process.env)) findings.push({ level: 'warn', text });
    profile = flags.for ?? (config.databaseUrl ? 'server' : stock || config.transportUrl ? 'agent' : 'up');
    findings.push(checkProfile(config, profile), ...(await checkServices(config, profile)));
    reachable = findings.every(({ level }) => level !== 'fail');
    // It refuses TLS files and Keystone options that a server could not start with.
    if (profile !== 'agent') apiSecurityOf(config);
  } catch (error) {
    if (!(error instanceof SetupError)) throw error;
    findings.push({ level: 'fail', text: error.message });
  }
  const programs = checkPrograms(profile === 'server' ? ['flock'] : agentPrograms(config));
  findings.push(programs);
  if (programs.level === 'ok' && profile !== 'server') {
    const dataPlane = await checkDataPlane(config.esp, config.engines, { thorough: true });
    findings.push(
      await checkPrivilege(),
      ...dataPlane.findings,
      ...(await checkRouting(dataPlane.esp)),
      ...(await checkSystemd()),
      ...(await checkAppArmor()),
      ...(await checkBridges(config)),
      ...(await checkVlans(config)),
      ...checkTwinGateways(config),
    );
    if (config.bridgeMappings.size > 0) findings.push(await checkBridgeFilter());
  }
  if (programs.level === 'ok') findings.push(...(await checkState(config, profile)));
  if (reachable) {
    const found = (profile === 'agent' ? checkServersCloud : checkDatabase)(config);
    findings.push(...(await found.catch(asFindings)));
  }
  for (const { level, text } of findings) print(`${level.padEnd(4)}  ${text}`);
  return findings.some(({ level }) => level === 'fail') ? 1 : 0;
}

function asFindings(error: unknown): Finding[] {
  // `checkState` has already reported a directory that cannot be used.
  return ['EACCES', 'ENOTDIR'].includes(codeOf(error) ?? '') ? [] : [{ level: 'fail', text: messageOf(error) }];
}

async function checkState(config: Config, profile: Profile): Promise<Finding[]> {
  const listening = async (): Promise<Finding[]> => (profile === 'agent' ? [] : [await checkListen(config)]);
  const { stateDir } = config;
  try {
    const info = await unlessMissing(stat(stateDir));
    if (!info) return [{ level: 'ok', text: `${stateDir} will be made at the first start.` }, ...(await listening())];
    await access(join(stateDir, '/.'), constants.W_OK);
    if (!info.isDirectory()) throw new Error('it is not a directory');
    if (await isInUse(stateDir)) return [{ level: 'ok', text: `Culvert is running on ${stateDir}.` }];
    return [{ level: 'ok', text: `${stateDir} is writable.` }, ...(await listening())];
  } catch (error) {
    return [{ level: 'fail', text: `Cannot use ${stateDir}: ${messageOf(error)}. Use sudo, or another --state-dir.` }];
  }
}

function checkListen({ bindHost, bindPort }: Config): Promise<Finding> {
  const address = `${bindHost}:${bindPort}`;
  return new Promise((resolve) => {
    const server = createServer()
      .on('error', (error) =>
        resolve({
          level: 'fail',
          text: `Cannot listen on ${address}: ${error.message}. Choose another with --listen.`,
        }),
      )
      .listen(bindPort, bindHost, () => server.close(() => resolve({ level: 'ok', text: `${address} is free.` })));
  });
}

async function checkBridgeFilter(): Promise<Finding> {
  const setting = await unlessMissing(readFile('/proc/sys/net/bridge/bridge-nf-call-iptables', 'utf8'));
  return finding(
    setting?.trim() !== '1',
    "The host's firewall does not see bridged packets.",
    "The host's firewall sees bridged packets, and Docker's drops them. If routers cannot reach a mapped bridge, run: sudo iptables -I FORWARD -i BRIDGE -o BRIDGE -j ACCEPT",
    'warn',
  );
}
