/** Gives up the cloud of a state directory: removes its routers from this machine, and sets its files aside. */
import { existsSync } from 'node:fs';
import { mkdtemp, readFile, rename } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { workerContextOf } from '../../agent/gateway/context.js';
import { GatewayWorker } from '../../agent/gateway/worker.js';
import { LocalBus } from '../../bus/local-bus.js';
import { type Flags, hasStockFiles, loadAgentConfig } from '../../config/load.js';
import type { Config } from '../../config/options.js';
import { namespaceExists } from '../../linux/namespaces.js';
import { messageOf, SetupError, unlessMissing } from '../../runtime/failure.js';
import { createLog, type Log } from '../../runtime/log.js';
import { parseKeys } from '../../runtime/sealer.js';
import { removeCloudRows } from '../../server/providers/ovn/remove-cloud.js';
import { peekIdentity } from '../../server/store/peek.js';
import { print } from '../terminal/output.js';
import { agentContextOf, checkHost, routersOnHost } from '../wiring/agent-role.js';
import { ovnEndpoint } from '../wiring/connections.js';
import {
  claimKeyFile,
  claimStateDir,
  keyFileOf,
  ranUnderStockServer,
  readCloudId,
  refuseRunningServer,
  routersIn,
  statePath,
} from '../wiring/state-dir.js';

export async function startAfresh(flags: Flags & { readonly yes?: boolean }): Promise<number> {
  const config = loadAgentConfig(flags, process.env);
  const { stateDir } = config;
  if (!existsSync(stateDir)) throw new SetupError(`There is no ${stateDir}. Give the right --state-dir.`);
  await claimStateDir(stateDir);
  refuseRunningServer(stateDir);
  const stock = hasStockFiles(flags, process.env);
  const underStock = await ranUnderStockServer(stateDir);
  if (!stock && underStock) {
    throw new SetupError(
      "This agent ran with --stock-server. Give that and its files here too, so that Neutron's routers stay.",
    );
  }
  // After a hand-back, the routers in the stock agent's folder belong to that agent and are running.
  const routerIds = await (underStock ? routersIn(stateDir) : routersOnHost(config));
  const database = statePath(stateDir, 'database');
  // The database may be the thing that is broken.
  const identity = await peekIdentity(database).catch(() => undefined);
  await checkProviderOf(routerIds, identity?.provider, config);
  const others = (['pskKey', 'clouds', 'agentKey', 'agentCloudId', 'cloudId'] as const).map((what) =>
    statePath(stateDir, what),
  );
  const files = [database, `${database}-wal`, `${database}-shm`, ...others].filter(existsSync);
  if (routerIds.length + files.length === 0) {
    print(`${stateDir} holds nothing of a cloud.`);
    return 0;
  }
  if (!flags.yes) {
    const names = files.map((path) => basename(path)).join(', ') || 'no file';
    throw new SetupError(
      `This would remove ${routerIds.length} router(s) with their tunnels from this machine, and set aside ${names} in ${stateDir}. Add --yes to do it.`,
    );
  }

  const log = createLog('warn');
  if (existsSync(statePath(stateDir, 'pskKey'))) claimKeyFile(statePath(stateDir, 'pskKey'));
  // The files go last, so that a run that is cut off can be repeated.
  if (routerIds.length > 0) await removeRouters(config, routerIds, stock, log);
  await removeOvnRows(config, (await readCloudId(stateDir, 'cloudId')) ?? (await idIfOurs(config, identity)), log);
  print(`Removed ${routerIds.length} router(s).`);
  if (files.length === 0) return 0;
  const aside = await mkdtemp(join(stateDir, 'replaced-'));
  for (const path of files.filter(existsSync)) await rename(path, join(aside, basename(path)));
  print(`The old state is in ${aside}. It holds keys; delete it when you are sure.`);
  return 0;
}

/** A directory from before clouds had ids is recognised by its key. Its database may be another cloud's. */
async function idIfOurs(
  config: Config,
  identity: { readonly cloudId?: string | undefined; readonly keyId?: string | undefined } | undefined,
): Promise<string | undefined> {
  const keyFile = keyFileOf(config);
  const keys = await unlessMissing(readFile(keyFile, 'utf8'));
  return identity?.keyId && keys && parseKeys(keys, keyFile).has(identity.keyId) ? identity.cloudId : undefined;
}

/** With the wrong provider, the routers' files would go and their namespaces stay. */
async function checkProviderOf(
  routerIds: readonly string[],
  stored: string | undefined,
  { provider }: Config,
): Promise<void> {
  const [other, prefix] = provider === 'l3' ? ['ovn', 'qvpn'] : ['l3', 'qrouter'];
  const existing = await Promise.all(routerIds.map((id) => namespaceExists(`${prefix}-${id}`)));
  if (stored !== other && !existing.includes(true)) return;
  throw new SetupError(`This cloud has the provider ${other}. Give the options that Culvert runs with.`);
}

async function removeRouters(config: Config, ids: readonly string[], stock: boolean, log: Log): Promise<void> {
  const context = await agentContextOf(config, await checkHost(config, log), new LocalBus(log), log, stock);
  for (const id of ids) {
    const worker = new GatewayWorker(id, workerContextOf(context), () => undefined);
    await worker.stop();
    await worker.evict().catch((error) => {
      throw new SetupError(`Cannot remove the router ${id}: ${messageOf(error)}. Put that right, and run this again.`);
    });
  }
}

/** A box's routers are in OVN too. A cluster's are left there, as its other servers may be running. */
async function removeOvnRows(config: Config, cloudId: string | undefined, log: Log): Promise<void> {
  const { provider, databaseUrl, transportUrl, networkCore } = config;
  if (!cloudId || provider !== 'ovn' || databaseUrl || transportUrl || networkCore !== 'builtin') return;
  await removeCloudRows(ovnEndpoint(config, 'northbound'), cloudId, log).catch((error) => {
    throw new SetupError(`Cannot remove the cloud from OVN: ${messageOf(error)} Check ${config.northbound.option}.`);
  });
}
