/** What lives where in the state directory. */
import { existsSync } from 'node:fs';
import { mkdir, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { listRouterFolders } from '../../agent/stage/gateway-files.js';
import type { Config } from '../../config/options.js';
import { tryLock } from '../../linux/lock.js';
import { uuid } from '../../model/fields.js';
import { codeOf, messageOf, SetupError, unlessMissing } from '../../runtime/failure.js';
import { replaceFile } from '../../runtime/replace-file.js';

const NAMES = {
  lock: 'lock',
  serverLock: 'server.lock',
  database: 'culvert.db',
  pskKey: 'psk.key',
  agentKey: 'agent.key',
  clouds: 'clouds.yaml',
  routers: 'routers',
  /** The cloud of the database, and that of the agent's routers. A server and an agent may share a directory. */
  cloudId: 'cloud.id',
  agentCloudId: 'agent-cloud.id',
} as const;

export function statePath(stateDir: string, what: keyof typeof NAMES): string {
  return join(stateDir, NAMES[what]);
}

/** Saved as the agent's cloud id under a stock server, which has no id. */
export const STOCK_CLOUD = 'neutron';

/** Undefined if the file is missing or holds no id. */
export async function readCloudId(stateDir: string, what: 'cloudId' | 'agentCloudId'): Promise<string | undefined> {
  return uuid.safeParse(await lineOf(statePath(stateDir, what))).data;
}

export async function saveCloudId(stateDir: string, what: 'cloudId' | 'agentCloudId', id: string): Promise<void> {
  await replaceFile(statePath(stateDir, what), `${id}\n`).catch((error) => {
    throw new Error(`Could not save the cloud's id: ${messageOf(error)}`);
  });
}

export async function ranUnderStockServer(stateDir: string): Promise<boolean> {
  return (await lineOf(statePath(stateDir, 'agentCloudId'))) === STOCK_CLOUD;
}

export async function routersIn(stateDir: string): Promise<string[]> {
  return (await listRouterFolders(statePath(stateDir, 'routers'))).filter((name) => uuid.safeParse(name).success);
}

async function lineOf(path: string): Promise<string | undefined> {
  return (await unlessMissing(readFile(path, 'utf8')))?.trim();
}

export function keyFileOf({ pskKeyFile, stateDir }: Config): string {
  return pskKeyFile ?? statePath(stateDir, 'pskKey');
}

/** Locks the key file for as long as this process runs. */
export function claimKeyFile(path: string): void {
  if (!tryLock(`${path}.lock`)) throw new SetupError(`Another rotation or restore of ${path} is running.`);
}

/** For commands that must not make a database where a directory was mistyped. */
export function existingDatabase(stateDir: string): string {
  const path = statePath(stateDir, 'database');
  if (existsSync(path)) return path;
  throw new SetupError(`Found no database at ${path}. Use sudo, or give the box's --state-dir.`);
}

export async function makeStateDir(stateDir: string): Promise<void> {
  try {
    await mkdir(stateDir, { recursive: true, mode: 0o700 });
  } catch (error) {
    const why = codeOf(error) === 'EEXIST' ? 'it is not a directory' : messageOf(error);
    throw new SetupError(`Cannot use the state directory ${stateDir}: ${why}. Use sudo, or another --state-dir.`);
  }
}

/** Takes the directory for as long as this process runs. */
export async function claimStateDir(stateDir: string): Promise<void> {
  await makeStateDir(stateDir);
  if (tryLock(statePath(stateDir, 'lock'))) return;
  throw new SetupError(
    `Another Culvert is already running on ${stateDir}. Stop it first, or give another --state-dir.`,
  );
}

/** Servers may share a directory with each other and with an agent. One that cannot write there takes no lock. */
export function markServerRunning(stateDir: string): void {
  try {
    tryLock(statePath(stateDir, 'serverLock'), 'shared');
  } catch (error) {
    if (!codeOf(error)) throw error;
  }
}

export function refuseRunningServer(stateDir: string): void {
  const path = statePath(stateDir, 'serverLock');
  if (existsSync(path) && !tryLock(path)) throw new SetupError(`A server is running on ${stateDir}. Stop it first.`);
}

export async function isInUse(stateDir: string): Promise<boolean> {
  if (!(await unlessMissing(stat(statePath(stateDir, 'lock'))))) return false;
  const release = tryLock(statePath(stateDir, 'lock'));
  release?.();
  return !release;
}
